// The NCCL transport's own logic, over a stand-in that serves one rank on the simulator.
#include <optional>
#include <set>

#include "collective/communicator/communicator_impl.h"
#include "collective/reducer_checks.h"
#include "engine/engine_fixture.h"
#include "strata/collective/gradient_reducer.h"

#ifdef STRATA_TEST_HAS_NCCL_HEADER
#include <nccl.h>
#endif

namespace strata::test {
namespace {

using detail::nccl::Handle;
using detail::nccl::Op;
using detail::nccl::Result;
using detail::nccl::Type;

#ifdef STRATA_TEST_HAS_NCCL_HEADER
template <typename Own, typename Real>
constexpr bool same(Own own, Real real) {
  return sizeof(own) == sizeof(real) && static_cast<int>(own) == static_cast<int>(real);
}
static_assert(sizeof(detail::nccl::UniqueId) == sizeof(ncclUniqueId));
static_assert(same(Result::kSuccess, ncclSuccess) && same(Result::kInProgress, ncclInProgress));
static_assert(same(Type::kF16, ncclFloat16) && same(Type::kBf16, ncclBfloat16) &&
              same(Type::kF32, ncclFloat32) && same(Type::kF64, ncclFloat64) &&
              same(Type::kI32, ncclInt32) && same(Type::kI64, ncclInt64));
static_assert(same(Op::kSum, ncclSum) && same(Op::kProduct, ncclProd) && same(Op::kMin, ncclMin) &&
              same(Op::kMax, ncclMax) && same(Op::kAverage, ncclAvg));
#endif

/// What the stand-in has been told, and what it is to do.
struct FakeNccl {
  Rig* rig = nullptr;
  std::atomic<bool> peer_is_gone = false;  ///< Work then stops its stream until the abort.
  std::atomic<HoldId> hold = 0;
  std::shared_future<void> peer_leaves;  ///< If it is set, a destroy or an abort waits for it.
  std::atomic<Result> async_error = Result::kSuccess;
  std::atomic<int> registrations = 0;
  std::atomic<int> destroyed = 0;
  std::atomic<int> aborted = 0;
};
FakeNccl* fake = nullptr;

void await_peer() {
  if (fake->peer_leaves.valid()) fake->peer_leaves.wait();
}

Result fake_all_reduce(const void* in, void* out, std::size_t count, Type type, Op /*op*/,
                       Handle /*handle*/, StreamHandle stream) {
  if (fake->peer_is_gone && fake->hold == 0) fake->hold = fake->rig->hold(stream);
  const std::size_t element = type == Type::kF16 ? 2 : (type == Type::kI64 ? 8 : 4);
  if (in != out) fake->rig->copy(stream, out, in, count * element);
  return Result::kSuccess;
}

detail::nccl::Library fake_library() {
  detail::nccl::Library library{};
  const auto succeed = [](auto... /*arguments*/) { return Result::kSuccess; };
  library.get_unique_id = succeed;
  library.comm_init_rank = succeed;
  library.broadcast = succeed;
  library.all_reduce = fake_all_reduce;
  library.get_error_string = [](Result) { return "remote process exited"; };
  library.comm_get_async_error = [](Handle, Result* state) {
    *state = fake->async_error;
    return Result::kSuccess;
  };
  library.comm_register = [](Handle, void* buffer, std::size_t, void** registration) {
    *registration = buffer;
    ++fake->registrations;
    return Result::kSuccess;
  };
  library.comm_deregister = [](Handle, void*) {
    --fake->registrations;
    return Result::kSuccess;
  };
  library.comm_destroy = [](Handle) {
    await_peer();
    ++fake->destroyed;
    return Result::kSuccess;
  };
  library.comm_abort = [](Handle) {
    await_peer();
    ++fake->aborted;
    if (fake->hold != 0) fake->rig->release(fake->hold);
    return Result::kSuccess;
  };
  return library;
}

class NcclOnSim : public EngineFixture {
 protected:
  Communicator join() {
    fake = &nccl;
    nccl.rig = &rig();
    options.collective_transport = Transport::kNccl;
    return detail::CommunicatorImpl::wrap(std::make_unique<detail::CommunicatorImpl>(
        CommunicatorConfig{0, 1, 0, 0, {}, {}}, allocator(), &library));
  }

  static Future sum(Communicator& communicator, const Buffer& input, const Buffer& output,
                    StreamRef stream) {
    return communicator.all_reduce({input.data(), kMiB / 4, DataType::kI32, input.place()},
                                   {output.data(), kMiB / 4, DataType::kI32, output.place()},
                                   ReduceOp::kSum, stream);
  }

  FakeNccl nccl;
  detail::nccl::Library library = fake_library();
};
STRATA_ON_SIM(NcclOnSim, one_variant());

TEST_P(NcclOnSim, QueuesOnTheCallersStreamAndCompletesAtOnce) {
  Communicator communicator = join();
  const Buffer input = make_buffer(kGpu);
  const Buffer output = make_buffer(kGpu);
  StreamHandle stream = rig().create_stream();
  const HoldId hold = rig().hold(stream);
  rig().write(stream, input.data(), kMiB, 1);
  const Future future = sum(communicator, input, output, stream);
  EXPECT_TRUE(future.completed());
  rig().release_soon(hold);
  future.synchronize();
  EXPECT_TRUE(rig().has_pattern(output.data(), kMiB, 1));
}

TEST_P(NcclOnSim, KeepsAGpuOperationBehindAnEarlierHostOne) {
  Communicator communicator = join();
  const Buffer host = make_buffer(Place::pinned());
  const Buffer device = make_buffer(kGpu);
  StreamHandle stream = rig().create_stream();
  const HoldId hold = rig().hold(stream);
  const Future first = sum(communicator, host, host, stream);
  const Future second = sum(communicator, device, device, rig().create_stream());
  EXPECT_FALSE(second.completed());
  rig().release(hold);
  Future::all({first, second}).synchronize();
}

TEST_P(NcclOnSim, StagesHostArraysAndServesTheReducer) {
  sim().set_lazy(3);
  {
    Communicator communicator = join();
    Checks{communicator, allocator(), Place::cpu()}.all_reduce(1001);
    communicator.barrier().wait();
    check_reducer({communicator, allocator(), kGpu});
  }
  EXPECT_EQ(nccl.destroyed, 1);
  EXPECT_EQ(nccl.aborted, 0);
}

TEST_P(NcclOnSim, RegistersBucketsAndBuffersForAsLongAsTheyAreHeld) {
  std::optional<Communicator> communicator = join();
  const Buffer buffer = make_buffer(kGpu);
  auto registration = communicator->register_buffer(buffer);
  {
    const GradientReducer reducer(*communicator, {{nullptr, 100, DataType::kF32, kGpu}});
    EXPECT_EQ(nccl.registrations, 2);
  }
  EXPECT_EQ(nccl.registrations, 1);
  communicator.reset();
  EXPECT_EQ(nccl.destroyed, 1);
  registration.reset();
  EXPECT_EQ(nccl.registrations, 1) << "NCCL was called after its communicator had gone";
}

TEST_P(NcclOnSim, AStallFailsTheResultsFromThereOnAndTheirChildren) {
  options.collective_timeout_ms = 300;
  Communicator communicator = join();
  const Buffer buffer = make_buffer(kGpu);
  StreamHandle stream = rig().create_stream();
  const Future earlier = sum(communicator, buffer, buffer, stream);
  nccl.peer_is_gone = true;
  const Future stalled = sum(communicator, buffer, buffer, stream);
  const Future child = stalled.then([](const Buffers& value, StreamHandle) { return value; });
  EXPECT_NO_THROW(stalled.wait());
  EXPECT_MENTIONS(error_of([&] { stalled.synchronize(); }), "did not finish within 300 ms");
  EXPECT_MENTIONS(error_of([&] { child.synchronize(); }), "did not finish");
  EXPECT_MENTIONS(error_of([&] { communicator.barrier().wait(); }), "did not finish");
  EXPECT_NO_THROW(earlier.synchronize());
  EXPECT_EQ(nccl.aborted, 1);
}

TEST_P(NcclOnSim, ReportsNcclsOwnErrorAndLeavesHostArraysAlone) {
  Communicator communicator = join();
  const TestArray input(allocator(), Place::cpu(), DataType::kF32, {1});
  const TestArray output(allocator(), Place::cpu(), DataType::kF32, {2});
  nccl.peer_is_gone = true;
  nccl.async_error = Result{6};
  EXPECT_MENTIONS(error_of([&] { communicator.all_reduce(input, output, ReduceOp::kSum).wait(); }),
                  "remote process exited");
  EXPECT_EQ(output.values(), Values{2});
}

TEST_P(NcclOnSim, LeavesBehindADestroyOrAnAbortThatWaitsForAnotherRank) {
  options.collective_timeout_ms = 300;
  for (const bool aborts : {false, true}) {
    const std::atomic<int>& finished = aborts ? nccl.aborted : nccl.destroyed;
    Gate peer;
    nccl.peer_leaves = peer.opened();
    {
      Communicator communicator = join();
      if (aborts) communicator.abort();
    }
    EXPECT_EQ(finished, 0);
    const std::weak_ptr<detail::Device> device = detail::Device::open(allocator(), 0);
    EXPECT_FALSE(device.expired()) << "the thread that was left behind needs the device";
    peer.open();
    EXPECT_TRUE(eventually([&] { return finished == 1 && device.expired(); }));
  }
}

TEST_P(NcclOnSim, NamesNothingThatAResetHasTaken) {
  {
    Communicator communicator = join();
    const GradientReducer reducer(communicator, {{nullptr, 100, DataType::kF32, kGpu}});
    rig().reset_device();
    rig().use_device(0);
    EXPECT_MENTIONS(error_of([&] { communicator.barrier().wait(); }), "was reset");
  }
  EXPECT_EQ(nccl.registrations, 1);
  EXPECT_EQ(nccl.destroyed + nccl.aborted, 0);
}

/// An NCCL that has every entry point but the `missing` ones.
detail::nccl::Library bind_release(int version, const std::set<std::string>& missing = {}) {
  static int code = 0;
  code = version;
  const auto get_version = +[](int* out) {
    *out = code;
    return Result::kSuccess;
  };
  return detail::nccl::bind_library([&](const char* symbol) {
    return missing.contains(symbol) ? nullptr : reinterpret_cast<void*>(get_version);
  });
}

TEST(NcclLibrary, ExplainsWhatItCannotUse) {
  EXPECT_MENTIONS(error_of([] { bind_release(2708); }), "version 2.7.8. Put NCCL 2.10 or later");
  EXPECT_MENTIONS(error_of([] { bind_release(20909); }), "version 2.9.9. Put NCCL 2.10 or later");
  EXPECT_MENTIONS(error_of([] { bind_release(21003, {"ncclSend"}); }), "lacks ncclSend");
  const auto oldest =
      bind_release(21003, {"ncclGetLastError", "ncclCommRegister", "ncclCommDeregister"});
  EXPECT_EQ(oldest.comm_register, nullptr);
  EXPECT_MENTIONS(error_of([&] { oldest.check(Result::kInProgress, "Joining"); }),
                  "Unset NCCL_COMM_BLOCKING");
}

TEST(NcclLibrary, RegistersOnlyWithAReleaseThatCanSpanHandles) {
  for (const int version : {21903, 22304, 22707, 22809}) {
    EXPECT_EQ(bind_release(version).comm_register, nullptr) << version;
  }
  for (const int version : {22902, 23007}) {
    EXPECT_NE(bind_release(version).comm_register, nullptr) << version;
  }
}

TEST_P(NcclOnSim, ServesBuffersAndTheReducerWithoutRegistration) {
  library.comm_register = nullptr;
  library.comm_deregister = nullptr;
  Communicator communicator = join();
  EXPECT_EQ(communicator.register_buffer(make_buffer(kGpu)), nullptr);
  check_reducer({communicator, allocator(), kGpu});
}

TEST_P(NcclOnSim, IsNeverLoadedForTheSimulator) {
  options.collective_transport = Transport::kNccl;
  EXPECT_MENTIONS(error_of([&] { Communicator({0, 1, 0, 0, {}, {}}, allocator()); }), "simulated");
}

}  // namespace
}  // namespace strata::test
