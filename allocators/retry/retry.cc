#include "allocators/retry/retry.h"

#include <utility>

#include "base/backoff.h"

namespace strata::detail {
namespace {

/// One request's climb. Each step returns null if the request still does not fit.
class Ladder {
 public:
  Ladder(Pool& pool, const Request& request, Surroundings* surroundings, Pools place_pools)
      : pool_(pool),
        request_(request),
        caller_(request.caller),
        surroundings_(surroundings),
        place_pools_(std::move(place_pools)) {}

  void* climb() {
    for (const auto step : {&Ladder::collect, &Ladder::wait_on_gpu, &Ladder::release_idle_memory,
                            &Ladder::last_resort_for_pages, &Ladder::wait_for_fences,
                            &Ladder::wait_for_device, &Ladder::last_resort}) {
      if (void* pointer = (this->*step)()) return pointer;
    }
    return nullptr;
  }

  /// All that can be done without waiting for memory.
  void* without_waiting() {
    if (void* pointer = release_idle_memory()) return pointer;
    return last_resort();
  }

  /// After climb() has failed past a stalled thread, whose memory may yet come. It polls, since a
  /// free by any other thread may help as well. Later tickets do not prolong the wait, or two slow
  /// requests that both fail would keep each other going.
  void* outlast_stalls() {
    if (!passed_a_stall_) return nullptr;
    GrowthQueue& growths = pool_.account().growths();
    const GrowthQueue::Number first_later = growths.next_number();
    for (Backoff backoff; !is_hopeless(); backoff.sleep()) {
      const bool is_last_try = !growths.has_ticket_before(first_later);
      if (void* pointer = climb()) return pointer;
      if (is_last_try) break;
    }
    return nullptr;
  }

  /// After all else has failed. Every idle page is released first, so that the block gets them and
  /// only the rest of it goes to the host.
  void* spill_to(Spill& spill) {
    const Place place = pool_.account().place();
    if (request_.bytes > obtainable_bytes(pool_) + spill.host_pages().limit()) return nullptr;
    if (surroundings_->free_frameworks_spares(place) && request_.bytes <= pool_.capacity()) {
      if (void* pointer = climb()) return pointer;
    }
    release_quarantine(caller_.captures() ? Waiting::kForFences : Waiting::kForDevice);
    for (const auto& pool : place_pools_) pool->trim(Waiting::kForDevice, caller_);
    Spill::Spilled spilled;
    alone([&] { return (spilled = spill.allocate(request_)).pointer; });
    if (spilled.host_bytes > 0)
      surroundings_->note_spill(place, request_.bytes, spilled.host_bytes);
    return spilled.pointer;
  }

  [[nodiscard]] const Pools& place_pools() const { return place_pools_; }

 private:
  // 1. Drain every cache, collect every finished free, and stitch free pages.
  void* collect() {
    release_quarantine(Waiting::kNever);
    if (void* pointer = reuse({Way::kAnyFreeBlock})) return pointer;
    return attempt(Way::kExactGrowth);
  }

  // 2. Take memory that other streams have freed, and wait for them on the GPU.
  void* wait_on_gpu() { return reuse({Way::kAnyFreeBlock, Way::kAfterOtherStreams}); }

  // 3. Release the idle memory of the place's other pools, and this one's idle segments.
  void* release_idle_memory() {
    return alone([&] {
      trim_other_pools(Waiting::kNever, request_.bytes);
      return reuse_or_replace();
    });
  }

  // 4. Block the host on fences. Any pool's may be the one that helps, so none is waited for alone.
  void* wait_for_fences() {
    release_quarantine(Waiting::kForFences);
    if (is_hopeless()) return nullptr;
    std::vector<Wait> waits;
    for (const auto& pool : place_pools_) {
      for (Wait& wait : pool->pending_fences()) waits.push_back(std::move(wait));
    }
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + tuning::kLongestOptionalWait;
    while (reclaim::wait_for_any(waits)) {
      if (void* pointer = release_idle_memory()) return pointer;
      // The work may be waiting for this thread. A call with no stream would have met that at its
      // free.
      if (caller_.stream == nullptr || Clock::now() < deadline) continue;
      if (void* pointer = last_resort()) return pointer;
    }
    return nullptr;
  }

  // 5. Wait for the whole device, for streams that could not be fenced: on the GPU if that will do.
  void* wait_for_device() {
    release_quarantine(caller_.captures() ? Waiting::kForFences : Waiting::kForDevice);
    if (is_hopeless()) return nullptr;
    trim_other_pools(Waiting::kForDevice, SIZE_MAX);
    if (void* pointer = release_idle_memory()) return pointer;
    if (void* pointer = attempt(Way::kAfterDevice)) return pointer;
    return pool_.wait_for_devices(caller_) ? release_idle_memory() : nullptr;
  }

  // 6. Cut any free block, though the rest of its segment or handle may then be stranded.
  void* last_resort() { return reuse({Way::kLastResort}); }

  // A small block on a large handle breaks no guarantee, so it comes before any wait of the host.
  void* last_resort_for_pages() {
    return pool_.grows_in_place() ? reuse({Way::kOnLargeHandle}) : nullptr;
  }

  /// Waiting would stall the host, and perhaps spoil a capture, for nothing.
  [[nodiscard]] bool is_hopeless() const { return request_.bytes > obtainable_bytes(pool_); }

  void* reuse_or_replace() {
    if (void* pointer = reuse({Way::kAnyFreeBlock, Way::kAfterOtherStreams})) return pointer;
    if (!pool_.grows_in_place()) pool_.release_idle();
    return attempt(Way::kExactGrowth);
  }

  void* reuse(std::initializer_list<Way> ways) {
    return alone([&]() -> void* {
      pool_.collect(caller_);
      for (const Way way : ways) {
        if (void* pointer = attempt(way)) return pointer;
      }
      return nullptr;
    });
  }

  void* attempt(Way way) {
    return alone([&] {
      return pool_.allocate({request_.bytes, request_.alignment, caller_, way});
    });
  }

  /// Runs `step` while only a stalled thread can have any of the place's memory in its hands.
  /// Other threads' misses wait meanwhile, so `step` must not wait for a stream.
  void* alone(const std::function<void*()>& step) {
    const GrowthQueue::Ticket ticket(pool_.account().growths());
    if (ticket.wait_for_turn() == GrowthQueue::Turn::kPastStall) passed_a_stall_ = true;
    return step();
  }

  void trim_other_pools(Waiting waiting, std::size_t bytes) {
    for (const auto& other : place_pools_) {
      if (other.get() != &pool_) other->trim(waiting, caller_, bytes);
    }
  }

  void release_quarantine(Waiting waiting) {
    surroundings_->release_quarantine(pool_.account().place(), waiting);
  }

  Pool& pool_;
  const Request& request_;
  const Caller& caller_;
  Surroundings* const surroundings_;  // Null if only without_waiting() is called.
  const Pools place_pools_;
  bool passed_a_stall_ = false;
};

}  // namespace

void* Retry::recover(const Request& request) {
  if (request.way == Way::kGrowable) {
    return request.at == 0 ? allocate({request.bytes, request.alignment, request.caller}) : nullptr;
  }
  const bool may_fit = request.bytes <= pool_->capacity();
  if (surroundings_ == nullptr) {
    Ladder ladder(*pool_, request, nullptr, {});
    void* pointer = may_fit ? ladder.without_waiting() : nullptr;
    if (pointer == nullptr) fail_out_of_memory(request.bytes);
    return pointer;
  }
  const Place place = pool_->account().place();
  Ladder ladder(*pool_, request, surroundings_, surroundings_->pools_of(place));
  if (may_fit) {
    const Persistence persistence = surroundings_->persistence_for(place, request.bytes);
    if (void* pointer = persist([&] { return ladder.climb(); }, persistence)) return pointer;
    if (void* pointer = ladder.outlast_stalls()) return pointer;
  }
  if (spill_ != nullptr && this_thread().spill_bans == 0) {
    if (void* pointer = ladder.spill_to(*spill_)) return pointer;
  }
  fail_with_report(*pool_, ladder.place_pools(), request,
                   spill_ != nullptr ? &spill_->host_pages() : nullptr);
}

void* Retry::persist(const std::function<void*()>& attempt, const Persistence& persistence) {
  assert_no_lock_held();
  do {
    if (void* pointer = attempt()) return pointer;
  } while (persistence.on_out_of_memory && persistence.on_out_of_memory());

  // Polling keeps any signalling out of the free path, and also sees other processes' frees.
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const auto waited = [&] {
    return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start);
  };
  for (Backoff backoff; waited() < persistence.patience;) {
    backoff.sleep();
    if (void* pointer = attempt()) return pointer;
  }
  return nullptr;
}

void fail_out_of_memory(std::size_t bytes) {
  throw OutOfMemory("Out of memory: requested " + format_bytes(bytes) + " (" +
                    std::to_string(bytes) + " bytes).");
}

}  // namespace strata::detail
