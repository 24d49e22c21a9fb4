// What the unit tests of the allocator's core share.
#pragma once

#include <gtest/gtest.h>

#include <iterator>
#include <map>
#include <random>
#include <set>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "allocators/stream_safe/stream_safe.h"
#include "platform/sim/sim_driver.h"
#include "support/messages.h"

namespace strata::detail::unit {

inline constexpr std::size_t kUnit = kMinAlignment;
inline constexpr std::size_t kPage = 2 * kMiB;
inline constexpr std::size_t kDeviceBytes = 256 * kMiB;
/// Where made-up addresses start. Nothing reads or writes there.
inline constexpr Address kBase = Address{1} << 40;

/// The invariant that `subject` finds broken, or nothing. It has check_invariants(), or is a call.
template <typename Subject>
std::string complaint(Subject& subject) {
  try {
    if constexpr (std::is_invocable_v<Subject&>) {
      subject();
    } else {
      subject.check_invariants();
    }
  } catch (const std::logic_error& error) {
    return error.what();
  }
  return "";
}

/// The same while `field` is `wrong`. The field is put back before a periodic check can see it.
template <typename Subject, typename Field>
std::string complaint_if(Subject& subject, Field& field, const std::type_identity_t<Field>& wrong) {
  EXPECT_EQ(complaint(subject), "");
  const Field right = std::exchange(field, wrong);
  std::string found = complaint(subject);
  field = right;
  return found;
}

/// The same while `block` is in the wrong state.
template <typename Subject>
std::string complaint_if_set(Subject& subject, Block* block, BlockState state,
                             std::uint64_t requested_or_epoch = 0) {
  Block wrong = *block;
  wrong.set(state, requested_or_epoch);
  return complaint_if(subject, *block, wrong);
}

/// The standard distributions differ between libraries, and a seed should mean one sequence.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t bound) { return engine_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  /// From 1 to 2^`bits`, with small sizes as likely as large ones.
  std::size_t size(unsigned bits) { return 1 + below(std::size_t{2} << below(bits)); }

 private:
  std::mt19937_64 engine_;
};

/// The reference for what a test has been handed and has not yet freed.
class LiveRanges {
 public:
  testing::AssertionResult add(Range range) {
    const auto above = ranges_.lower_bound(range.address);
    if (range.address == 0) return testing::AssertionFailure() << "the block is null";
    if ((above != ranges_.end() && above->first < range.end()) ||
        (above != ranges_.begin() && std::prev(above)->second.contains(range.address))) {
      return testing::AssertionFailure() << format_address(range.address) << " overlaps a block";
    }
    ranges_[range.address] = range;
    bytes_ += range.bytes;
    return testing::AssertionSuccess();
  }
  Range take_any(Dice& dice) {
    const Range range =
        ranges_.extract(std::next(ranges_.begin(), dice.below(ranges_.size()))).mapped();
    bytes_ -= range.bytes;
    return range;
  }

  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  /// Keeps the number of blocks at around half of `most`.
  bool should_free(Dice& dice, std::size_t most) const { return dice.below(most) < ranges_.size(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::map<Address, Range> ranges_;
  std::size_t bytes_ = 0;
};

/// Made-up memory. Its segments are adjacent, so a heap that merged across them would show.
struct FakeMemory {
  std::unique_ptr<Source> source() { return std::make_unique<Tap>(*this); }

  std::map<Address, std::size_t> segments;
  std::vector<std::size_t> requests;
  std::size_t largest = SIZE_MAX;  ///< A larger request finds memory out.
  std::function<void()> on_acquire;

 private:
  class Tap final : public Source {
   public:
    explicit Tap(FakeMemory& memory) : memory_(memory) {}

    Address acquire(std::size_t bytes) override {
      memory_.requests.push_back(bytes);
      if (memory_.on_acquire) memory_.on_acquire();
      if (bytes > memory_.largest) return 0;
      memory_.segments[memory_.next_] = bytes;
      return std::exchange(memory_.next_, memory_.next_ + round_up(bytes, kUnit));
    }
    void release(Address segment) noexcept override {
      EXPECT_EQ(memory_.segments.erase(segment), 1U);
    }

   private:
    FakeMemory& memory_;
  };

  Address next_ = kBase;
};

/// A simulated machine. The test fails if it ends with a violation or a leak.
class OnSimulator : public testing::Test {
 public:
  OnSimulator() { ok(sim->set_current_context(context->handle())); }
  // A derived fixture's members have gone by now, and should have given everything back.
  ~OnSimulator() override {
    for (StreamHandle stream : streams_) sim->destroy_stream(stream);
    EXPECT_EQ(sim->take_violations(), std::vector<std::string>());
    EXPECT_EQ(sim->leaks(), std::vector<std::string>());
    EXPECT_EQ(account.reserved(), 0U);
  }

 protected:
  void TearDown() override {
    calls().stop_failing();
    finish_all_work();
  }

  static void ok(Status status) { EXPECT_EQ(status, Status::kSuccess); }
  CallMonitor& calls() { return sim->calls(); }

  StreamHandle new_stream() {
    ok(sim->create_stream(&streams_.emplace_back()));
    return streams_.back();
  }
  std::shared_ptr<Timeline> new_timeline() {
    return std::make_shared<Timeline>(Timeline::Kind::kStream, context);
  }

  /// Stops the stream's work at this point.
  std::uint64_t hold(StreamHandle stream) { return *holds_.insert(sim->hold(stream)).first; }
  void release(std::uint64_t held) { sim->release(holds_.extract(held).value()); }
  void finish_all_work() {
    while (!holds_.empty()) release(*holds_.begin());
    if (context->alive()) context->synchronize();
  }
  /// The simulator reports a violation if this races with another stream's work.
  void write_on(StreamHandle stream, Range range) { ok(sim->launch(stream, {.writes = {range}})); }

  void begin_capture(StreamHandle stream) { ok(sim->begin_capture(stream, CaptureMode::kGlobal)); }
  GraphHandle end_capture(StreamHandle stream) {
    GraphHandle graph = nullptr;
    ok(sim->end_capture(stream, &graph));
    return graph;
  }

  const std::shared_ptr<SimDriver> sim =
      std::make_shared<SimDriver>(SimConfig{.device_count = 2, .device_bytes = kDeviceBytes});
  const std::shared_ptr<Context> context = std::make_shared<Context>(sim, primary_context(*sim, 0));
  Account account{Place::gpu(0)};

 private:
  std::vector<StreamHandle> streams_;
  std::set<std::uint64_t> holds_;
};

/// For the structures that need a stream's state, which only a pool can make.
class WithPool : public OnSimulator {
 protected:
  std::unique_ptr<StreamSafe> new_pool() {
    return std::make_unique<StreamSafe>(
        BestFit::over_segments(make_device_source(context), account, {kPage}), context,
        PoolPolicy{});
  }
  /// It is not marked raw, so its frees are fenced only when the test says so.
  Caller caller_on(StreamHandle stream) {
    std::uint64_t id = 0;
    ok(sim->stream_id(stream, &id));
    return {.stream = streams.for_stream(id, stream), .handle = stream};
  }

  const std::unique_ptr<StreamSafe> device_pool = new_pool();
  StreamTable& streams = device_pool->streams();
};

inline std::shared_ptr<Timeline> new_graph_timeline() {
  return std::make_shared<Timeline>(Timeline::Kind::kGraph);
}

inline Address allocate_in(Pool& pool, std::size_t bytes, const Caller& caller) {
  return address_of(pool.allocate({bytes, kUnit, caller}));
}

/// The word at a simulated address, which the host can reach.
inline std::uint64_t& word_at(Address address) {
  return *static_cast<std::uint64_t*>(pointer_to(address));
}

}  // namespace strata::detail::unit
