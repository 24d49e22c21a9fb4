// The stream-safe layer, for device memory.
//
// Adds: streams, over the best-fit layer. Small blocks come from the stream's own cache, and large
// ones from a heap that all streams share.
// Guarantees: no block is handed out while queued work of another stream may still touch it. The
// stream that freed a block may have it again at once, since its own work runs in order.
// Locks: one for each cache and one for each heap. A hit takes one of them.
#pragma once

#include "allocators/stream_safe/pool.h"
#include "allocators/stream_safe/streams/stream_resolver.h"

namespace strata::detail {

class StreamSafe final : public Pool {
 public:
  StreamSafe(std::unique_ptr<Backing> backing, const std::shared_ptr<Context>& context,
             const PoolPolicy& policy);

  /// The fast paths, for a stream of this pool's that is not capturing. They return null or false
  /// for whatever they cannot do at once, bad arguments included. Frees of blocks from other
  /// streams' caches fence the stream now and then.
  void* try_allocate(std::size_t bytes, StreamState& stream, ThreadRecord& me) {
    return Pool::try_allocate(bytes, stream.cache, &stream.free_list, me);
  }
  bool try_free(Address address, StreamState& stream, ThreadRecord& me) {
    return Pool::try_free(address, stream.cache, &stream.free_list, me) ||
           try_free_from_other_cache(address, stream, me);
  }

  /// The same for a raw stream, which they fence now and then.
  void* try_allocate(std::size_t bytes, StreamState& stream, StreamHandle raw, ThreadRecord& me) {
    void* pointer = try_allocate(bytes, stream, me);
    if (pointer != nullptr) stream.on_raw_allocation(raw);
    return pointer;
  }
  bool try_free(Address address, StreamState& stream, StreamHandle raw, ThreadRecord& me) {
    if (!try_free(address, stream, me)) return false;
    stream.on_raw_free(raw);
    return true;
  }

  StreamTable& streams() { return streams_; }
  void share_with(int peer);

 private:
  void* do_allocate(const Request& request) override;
  void do_deallocate(Address address, const Caller& caller) override;

  /// Null for a call with no stream, or with one whose memory is in another pool.
  [[nodiscard]] StreamState* own_stream(const Caller& caller) const {
    return caller.stream != nullptr && &caller.stream->pool == this ? caller.stream.get() : nullptr;
  }
  [[nodiscard]] bool needs_twin(const Caller& caller);
  Caller with_twin(Caller caller);
  [[gnu::noinline]] bool try_free_from_other_cache(Address address, StreamState& stream,
                                                   ThreadRecord& me);
  bool is_reusable_at_once(const Freed& freed, const StreamState& own);

  StreamTable streams_;
  /// The other stream's cache that each thread last freed a block of. It spares a search.
  PerThread<std::shared_ptr<BlockOwner>> last_other_cache_;
  std::atomic<bool> has_grown_{false};  // Since surplus segments were last released.
};

}  // namespace strata::detail
