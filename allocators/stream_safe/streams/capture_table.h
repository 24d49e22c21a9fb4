// The streams of graph captures, and the graph pools that keep their memory while they can run.
//
// A graph pool is a timeline that finishes when the last of its graphs dies. Within a capture each
// stream has a state of its own, and later captures that share the graph pool take those over.
// Thread-safe.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "allocators/stream_safe/streams/stream_table.h"

namespace strata::detail {

/// Whether work added to a graph after `later` is ordered behind all of `earlier`.
bool follows(Driver& driver, const std::vector<NodeHandle>& later,
             const std::vector<NodeHandle>& earlier);

class CaptureTable {
 public:
  /// `stream` is capturing, and `streams` is its context's.
  Caller caller_for(Driver& driver, StreamHandle stream, StreamTable& streams);

  /// Throws Error unless `stream` is capturing and its capture has no other graph pool yet.
  void share(Driver& driver, StreamHandle stream, std::uint64_t pool_name);

 private:
  // A graph's user object owns its Capture, and so a share of its GraphPool. They die in a driver
  // callback, where CUDA must not be called, so they own nothing that has a context.
  struct GraphPool;
  struct Capture;

  /// One stream's part in a capture.
  struct Branch {
    StreamHold state{};
    std::vector<NodeHandle> frontier{};  // At the stream's latest call.
    std::weak_ptr<Timeline> before_capture{};
    Epoch before_capture_epoch = 0;
  };

  std::shared_ptr<Capture> capture_for(Driver& driver, const CaptureInfo& info,
                                       std::optional<std::uint64_t> pool_name);
  Branch open_branch(Capture& capture, StreamHandle stream, StreamTable& streams);

  Mutex mutex_;  // Also protects what the captures and graph pools hold.
  std::map<std::uint64_t, std::weak_ptr<Capture>> captures_;
  std::map<std::uint64_t, std::weak_ptr<GraphPool>> named_pools_;
};

}  // namespace strata::detail
