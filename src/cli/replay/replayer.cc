#include "cli/replay/replayer.h"

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

#include "cli/replay/tag_player.h"
#include "facade/access.h"
#include "strata/allocator.h"
#include "trace/awake_bytes.h"
#include "trace/places.h"

namespace strata::detail {
namespace {

constexpr int kDevice = 0;

/// Follows the driver's own count of free memory, as a check on the allocator's statistics.
class DeviceWatcher {
 public:
  explicit DeviceWatcher(Driver& driver) : driver_(driver), at_start_(free_bytes()) {}

  /// Reading statistics costs far more than a small allocation, so most of those are passed over.
  void after_allocation(const Allocator& allocator, std::uint64_t bytes) {
    constexpr std::uint64_t kSmallPerSample = 256;
    if (bytes < kMiB && ++small_allocations_ % kSmallPerSample != 0) return;
    const std::uint64_t reserved = allocator.stats(Place::gpu(kDevice)).reserved_bytes;
    if (reserved <= most_reserved_) return;
    most_reserved_ = reserved;
    sample();
  }

  void sample() { least_ = std::min(least_, free_bytes()); }
  [[nodiscard]] std::uint64_t peak_bytes() const { return at_start_ - least_; }

 private:
  std::size_t free_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    check(driver_.memory_info(&free, &total), "reading the device's free memory");
    return free;
  }

  Driver& driver_;
  std::size_t at_start_;
  std::size_t least_ = at_start_;
  std::uint64_t most_reserved_ = 0;
  std::uint64_t small_allocations_ = 0;
};

/// Any place, and a raw handle or no stream at all, with the calls of a registered Stream.
class AnyStream {
 public:
  AnyStream(StreamHandle handle, Allocator& allocator, Place place, bool registers)
      : handle_(handle), allocator_(&allocator), place_(place) {
    if (registers && handle != nullptr) registration_.emplace(handle, allocator);
  }

  operator StreamRef() const {
    if (registration_) return *registration_;
    return handle_ != nullptr ? StreamRef(handle_) : StreamRef();
  }
  [[nodiscard]] void* allocate(std::size_t bytes) const {
    return allocator_->allocate(place_, bytes, *this);
  }
  void deallocate(void* pointer) const { allocator_->deallocate(pointer, *this); }

 private:
  StreamHandle handle_;
  Allocator* allocator_;
  Place place_;
  std::optional<Stream> registration_;
};

template <typename StreamType>
class Player {
 public:
  /// `more` goes to the constructor of each stream.
  template <typename... More>
  Player(const Trace& trace, std::span<const StreamHandle> handles, Allocator& allocator,
         More... more)
      : trace_(trace), allocator_(allocator), blocks_(trace.slot_count) {
    streams_.reserve(handles.size());
    for (StreamHandle handle : handles) streams_.emplace_back(handle, allocator, more...);
  }

  /// Plays the trace and frees what it leaves. `observe` follows each allocation, sleep and wake.
  /// OutOfMemory gains the event's number.
  template <typename Observer>
  void play(const char* pass, TagPlayer& tags, Observer observe) {
    for (const TraceEvent& event : trace_.events) {
      if (event.action == TraceAction::kFree) {
        streams_[event.stream].deallocate(blocks_[event.slot]);
        continue;
      }
      if (event.action == TraceAction::kRecordStream) [[unlikely]] {
        allocator_.record_stream(blocks_[event.slot], streams_[event.stream]);
        continue;
      }
      try {
        if (event.action == TraceAction::kAllocate) [[likely]] {
          tags.before_allocation(event);
          blocks_[event.slot] = streams_[event.stream].allocate(event.bytes);
        } else {
          tags.sleep_or_wake(event);
        }
      } catch (const OutOfMemory& error) {
        throw OutOfMemory("event " + std::to_string(&event - trace_.events.data() + 1) + " of " +
                          std::to_string(trace_.events.size()) + " failed in the " + pass +
                          " replay:\n" + error.what());
      }
      observe(event);
    }
    for (const TraceEvent& event : trace_.leftovers) {
      streams_[event.stream].deallocate(blocks_[event.slot]);
    }
    tags.wake_all();
  }

 private:
  const Trace& trace_;
  Allocator& allocator_;
  std::vector<void*> blocks_;
  std::vector<StreamType> streams_;
};

template <typename StreamType>
void play_cold_and_warm(const Trace& trace, Player<StreamType> player, Allocator& allocator,
                        TagPlayer& tags, DeviceWatcher& watcher, ReplayResult& result) {
  const Place place = replay_place(trace.places.front());
  player.play("cold", tags, [&](const TraceEvent& event) {
    if (event.action == TraceAction::kAllocate) watcher.after_allocation(allocator, event.bytes);
    if (event.action == TraceAction::kWake) watcher.sample();
    if (event.tag != kNoTraceTag) raise_tag_peaks(allocator, result.tags);
  });
  tags.restart_timing();
  watcher.sample();
  result.cold = allocator.stats(place);

  const auto start = std::chrono::steady_clock::now();
  player.play("warm", tags, [](const TraceEvent& /*event*/) {});
  const std::chrono::duration<double, std::nano> elapsed =
      std::chrono::steady_clock::now() - start - tags.time_in_sleeps_and_wakes();

  // The streams are still registered, so these figures hold nothing but the two replays.
  watcher.sample();
  result.total = allocator.stats(place);
  if (trace.allocations != 0) {
    result.ns_per_pair = elapsed.count() / static_cast<double>(trace.allocations);
  }
}

}  // namespace

Replayer::Replayer(const Trace& trace, std::shared_ptr<Driver> driver, bool raw_handles)
    : trace_(trace), driver_(std::move(driver)), raw_handles_(raw_handles) {
  ContextHandle context = nullptr;
  check(driver_->current_context(&previous_context_), "reading the current context");
  check(driver_->retain_primary_context(kDevice, &context), "opening the device");
  try {
    check(driver_->set_current_context(context), "making the device current");
    for (const std::uint64_t recorded : trace.streams) {
      StreamHandle& stream = streams_.emplace_back(nullptr);
      if (trace.version == 0 || recorded != 0)
        check(driver_->create_stream(&stream), "creating a stream");
    }
  } catch (...) {
    release();
    throw;
  }
}

Replayer::~Replayer() { release(); }

void Replayer::release() noexcept {
  for (StreamHandle stream : streams_) {
    if (stream != nullptr) driver_->destroy_stream(stream);
  }
  driver_->set_current_context(previous_context_);
  driver_->release_primary_context(kDevice);
}

ReplayResult Replayer::replay(const Options& options) const {
  ReplayResult result;
  result.limit_mb = options.gpu_memory_limit_mb;
  DeviceWatcher watcher(*driver_);
  const auto allocator = Access::make_allocator(options, driver_);
  const Place place = replay_place(trace_.places.front());
  // Copies would take the host's memory for a simulated card of any size, and change no figure.
  TagPlayer tags(trace_, *allocator, options.backend != Backend::kSim);
  const auto play = [&](auto player) {
    play_cold_and_warm(trace_, std::move(player), *allocator, tags, watcher, result);
  };
  try {
    if (trace_.version == 0 && !raw_handles_) {
      play(Player<Stream>(trace_, streams_, *allocator));
    } else {
      play(Player<AnyStream>(trace_, streams_, *allocator, place, !raw_handles_));
    }
  } catch (const OutOfMemory& error) {
    result.failure = error.what();
    result.total = allocator->stats(place);
  }
  result.peak_device_bytes = watcher.peak_bytes();
  return result;
}

ReplayResult Replayer::find_min_memory(Options options) const {
  DeviceInfo device;
  check(driver_->device_info(kDevice, &device), "querying the device");
  std::uint64_t ceiling = device.total_bytes / kMiB;
  if (options.gpu_memory_limit_mb != 0) ceiling = std::min(ceiling, options.gpu_memory_limit_mb);
  options.gpu_allocator_retry_time = 0;  // No other thread will free anything.
  const auto replay_under = [&](std::uint64_t limit_mb) {
    options.gpu_memory_limit_mb = limit_mb;
    return replay(options);
  };

  // The answer is usually just above the bytes that must be on the device, so climb from there in
  // doubling steps.
  const std::uint64_t awake_bytes = peak_awake_bytes(trace_);
  std::uint64_t too_small = awake_bytes == 0 ? 0 : (awake_bytes - 1) / kMiB;
  too_small -= std::min<std::uint64_t>(too_small, options.spill_to_host_mb);
  ReplayResult best;
  for (std::uint64_t step = 1;; step *= 2) {
    best = replay_under(std::min(too_small + step, ceiling));
    if (!best.failure) break;
    if (best.limit_mb == ceiling) return best;
    too_small = best.limit_mb;
  }
  while (best.limit_mb > too_small + 1) {
    ReplayResult attempt = replay_under((too_small + best.limit_mb) / 2);
    if (attempt.failure) {
      too_small = attempt.limit_mb;
    } else {
      best = std::move(attempt);
    }
  }
  return best;
}

}  // namespace strata::detail
