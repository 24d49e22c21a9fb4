// What a compiled program has built in, and so can never change: the sizes of the public types,
// where their fields lie, and the values of their constants. These are for 64-bit libstdc++.
//
// A new field goes just before `spare_`, and takes its room from there.
#include <cstddef>

#include "flags/command_line.h"
#include "strata/collective/gradient_reducer.h"
#include "strata/engine.h"
#include "strata/log.h"
#include "strata/resource.h"
#include "strata/strata.h"

#if defined(__LP64__) && _GLIBCXX_USE_CXX11_ABI
namespace strata {
namespace {

static_assert(sizeof(Options) == 568 && offsetof(Options, sim_device_count) == 304);
static_assert(sizeof(Stats) == 128 && offsetof(Stats, fences) == 64);
static_assert(offsetof(Stats, spills) == 96 && offsetof(Options, spill_to_host_mb) == 320);
static_assert(sizeof(TagStats) == 96 && offsetof(TagStats, host_bytes) == 56);
static_assert(sizeof(Attributes) == 32 && offsetof(Attributes, unpooled) == 12);
static_assert(sizeof(Schedule) == 64 && offsetof(Schedule, priority) == 24);
static_assert(sizeof(CommunicatorConfig) == 312 && offsetof(CommunicatorConfig, rendezvous) == 216);
static_assert(sizeof(ReducerOptions) == 56 && offsetof(ReducerOptions, op) == 16);

// These have no room to grow.
static_assert(sizeof(Place) == 8 && sizeof(PlaceSet) == 3 && sizeof(BlockInfo) == 24);
static_assert(sizeof(Array) == 32 && sizeof(CommunicatorId) == 192);
static_assert(sizeof(StreamRef) == 16 && sizeof(Stream) == 16 && sizeof(Buffer) == 48);
static_assert(sizeof(Allocator) == 8 && sizeof(Resource) == 8 && sizeof(Error) == 24);
static_assert(sizeof(Future) == 16 && sizeof(Promise) == 16 && sizeof(Engine) == 16);
static_assert(sizeof(Communicator) == 8 && sizeof(GradientReducer) == 8 && sizeof(TagScope) == 8);
static_assert(sizeof(detail::CommandLineFlag) == 136);  // Applications link the flags library in.

template <typename... Enumerators>
constexpr bool count_from_zero(Enumerators... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}

static_assert(count_from_zero(Place::Kind::kCpu, Place::Kind::kPinned, Place::Kind::kGpu));
static_assert(count_from_zero(LogLevel::kWarning, LogLevel::kVerbose));
static_assert(count_from_zero(Strategy::kAutoGrowth, Strategy::kNaiveBestFit));
static_assert(count_from_zero(SleepBytes::kKeep, SleepBytes::kDrop));
static_assert(count_from_zero(HostCopy::kRelease, HostCopy::kKeep));
static_assert(count_from_zero(Backend::kCuda, Backend::kSim));
static_assert(count_from_zero(Transport::kAuto, Transport::kSharedMemory, Transport::kNccl));
static_assert(count_from_zero(Algorithm::kAuto, Algorithm::kDirect, Algorithm::kRing,
                              Algorithm::kTree));
static_assert(count_from_zero(DataType::kF16, DataType::kBf16, DataType::kF32, DataType::kF64,
                              DataType::kI32, DataType::kI64));
static_assert(count_from_zero(ReduceOp::kSum, ReduceOp::kProduct, ReduceOp::kMin, ReduceOp::kMax,
                              ReduceOp::kAverage));
static_assert(count_from_zero(GradientReducer::Pass::kReduce, GradientReducer::Pass::kAccumulate));
static_assert(count_from_zero(-1 - STRATA_PLACE_CPU, -1 - STRATA_PLACE_PINNED));

}  // namespace
}  // namespace strata
#endif
