// How a pool finds memory for one request after the fast path has missed, from the cheapest way to
// the dearest.
#pragma once

#include "allocators/stream_safe/pool_parts.h"

namespace strata::detail {

class HeapSearch;

class MissPath {
 public:
  /// `own` is the stream whose freed memory the request may have at once, or null.
  MissPath(PoolParts& pool, const Request& request, StreamState* own)
      : pool_(pool), request_(request), caller_(request.caller), own_(own) {}

  /// Null if the request's way does not meet it.
  void* allocate();

 private:
  void* from_cache();
  void* from_new_chunk(StreamCache& cache);
  Taken from_heap(const Need& need, Way way);
  Taken in_usual_way(const Need& need);
  Taken as_growable(const Need& need);
  Taken from_ready_memory(HeapSearch& search);
  Taken wait_rather_than_grow(const Need& need, std::size_t target);
  [[nodiscard]] bool would_hoard(HeapSearch& search) const;
  void make_room_for_growth(HeapSearch& search, std::size_t bytes);
  void finish_own_pages(HeapSearch& search);
  void finish_own_blocks_apart(HeapSearch& search, std::size_t bytes);
  void sweep_streams() const;

  [[nodiscard]] StreamFreeList* own_list() const {
    return own_ != nullptr ? &own_->free_list : nullptr;
  }
  [[nodiscard]] bool is_last_resort() const {
    return request_.way == Way::kOnLargeHandle || request_.way == Way::kLastResort;
  }
  [[nodiscard]] Apart reach_apart() const;
  [[nodiscard]] bool can_wait_on_gpu() const {
    return pool_.policy.reuses() && own_ != nullptr && caller_.can_fence();
  }

  PoolParts& pool_;
  const Request& request_;
  const Caller& caller_;
  StreamState* const own_;
};

}  // namespace strata::detail
