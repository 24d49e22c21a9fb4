// All that a pool keeps for one stream, or for one stream's part in a graph capture.
#pragma once

#include <memory>

#include "allocators/stream_safe/heaps/stream_cache.h"
#include "allocators/stream_safe/streams/followed_streams.h"
#include "base/growing_list.h"

namespace strata::detail {

class StreamSafe;

/// It belongs to the stream-ordered pool of the stream's context. A tag's pool has a *twin* of it,
/// on the same timeline. Other pools use only the timeline.
class StreamState : public std::enable_shared_from_this<StreamState> {
 public:
  StreamState(StreamSafe& owner, StreamHeap& heap, const std::shared_ptr<Timeline>& stream,
              bool tight, std::int64_t frees_while_new)
      : pool(owner),
        free_list(stream),
        cache(*stream, heap, &free_list, tight),
        pace(frees_while_new),
        heap_(heap) {}

  [[nodiscard]] const std::shared_ptr<Timeline>& timeline() const { return free_list.timeline; }
  [[nodiscard]] bool captures() const { return timeline()->kind() == Timeline::Kind::kGraph; }
  std::shared_ptr<StreamCache> shared_cache() { return {shared_from_this(), &cache}; }

  [[gnu::noinline]] void fence(StreamHandle stream) {
    pace.note_fence();
    timeline()->fence(stream);
    note_fence();
  }
  void fence_if_wanted(StreamHandle stream) {
    if (timeline()->fence_wanted()) [[unlikely]] {
      fence(stream);
    }
  }
  /// Lets other streams look for this one's finished blocks again.
  void note_fence() {
    if (free_list.awaits_fence) heap_.note_fence(free_list);
    twins.for_each([](const std::shared_ptr<StreamState>& twin) { twin->note_fence(); });
  }

  // A raw handle's calls are the only chances to fence it, so each reports here.

  void on_raw_allocation(StreamHandle stream) {
    pace.note_allocation();
    fence_if_wanted(stream);
  }
  void on_raw_free(StreamHandle stream) {
    if (pace.note_free() || timeline()->fence_wanted()) [[unlikely]] {
      fence(stream);
    }
  }

  StreamSafe& pool;
  StreamFreeList free_list;
  StreamCache cache;
  LastCallPace pace;
  GrowingList<std::shared_ptr<StreamState>> twins;  ///< Each is a hold.

  // Only injection sees the program's events, and fills these in.
  FollowedStreams followed;
  std::atomic<bool> has_freed_since_event{false};

 private:
  StreamHeap& heap_;
};

/// A pointer that StreamTable has given out. While any copy of it lives, the table keeps the state
/// in service. Other pointers to a state keep only its memory valid.
using StreamHold = std::shared_ptr<StreamState>;

/// The stream of one call, on a slow path.
struct Caller {
  StreamHold stream{};            ///< Null for a call with no stream.
  StreamHandle handle = nullptr;  ///< Valid until the call returns.
  bool raw = false;               ///< Neither registered nor capturing.
  bool missed = false;            ///< The fast path of the stream's own pool has just failed.

  /// Optional. Work that may use a freed block and that the stream's timeline does not cover, such
  /// as what a capturing stream was given before its capture.
  Wait earlier_work{};
  /// Optional, for a free with no stream: a context that the call has just waited for.
  const Context* idle_context = nullptr;

  /// In a capture: finishes when this one graph dies, which may be before its graph pool does.
  std::shared_ptr<Timeline> graph{};
  /// In a capture: the stream's memory goes to nobody else while this is held.
  std::shared_ptr<void> graph_pool{};

  [[nodiscard]] bool captures() const { return stream != nullptr && stream->captures(); }
  [[nodiscard]] bool can_fence() const { return stream != nullptr && !stream->captures(); }
};

}  // namespace strata::detail
