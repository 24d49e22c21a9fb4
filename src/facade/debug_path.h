// Where an allocation goes while any hook or check is on: through the inspector, to the stack, and
// then to the hooks. Thread-safe.
#pragma once

#include <functional>
#include <memory>

#include "facade/routing/router.h"
#include "facade/settings.h"

namespace strata::detail {

class Inspector;
class Watch;
struct TrackedBlock;

class DebugPath {
 public:
  DebugPath(const Options& options, Router& router, LiveSettings& settings);
  DebugPath(const DebugPath&) = delete;
  DebugPath& operator=(const DebugPath&) = delete;
  /// Reports the leaks.
  ~DebugPath();

  /// `undo` frees the block if a hook throws.
  void* allocate(Stack& stack, std::size_t bytes, const Route& route, StreamRef stream,
                 const Attributes& attributes, const std::function<void(void*)>& undo);
  /// The arena fills its own blocks, and graphs use them, so this has no fill and no red zones.
  void* allocate_growable(Stack& stack, const Request& request, const Route& route,
                          const std::function<void(void*)>& undo);
  void refill(const BlockInfo& part, StreamRef stream);

  /// For a tag whose bytes were dropped, once its pages are back: each block gets what a new one
  /// from its site would.
  void refill(const TagHeap& heap);
  void warn_of_spill(Place place, std::size_t bytes, std::size_t host_bytes);

  // Memory that the driver owns gets the fill, a site, leak reports and a trace through these. The
  // block's context must be current.
  /// After the driver has made it. Managed memory has no stream.
  void note_allocation(void* pointer, std::size_t bytes, StreamRef stream, bool managed);
  /// Before the driver frees any pointer.
  void note_free(void* pointer, StreamRef stream);

  /// Allocator::check().
  std::uint64_t verify();
  /// Null unless the options ask for a check, a trace or a list of sites.
  [[nodiscard]] Inspector* inspector() const { return inspector_.get(); }
  /// Null without --watch.
  [[nodiscard]] Watch* watch() const { return watch_.get(); }

 private:
  void allocate_inspected(Stack& usual, TrackedBlock& block, const Settings& now,
                          const Route& route, const Attributes& attributes);
  void fill(const Settings& now, const TrackedBlock& block, Site* site, StreamHandle stream);
  Site* site_if_needed(const Settings& now);
  TrackedBlock block_outside_pools(const BlockInfo& info, StreamRef stream);

  std::unique_ptr<Inspector> inspector_;
  Router& router_;
  LiveSettings& settings_;
  /// On the simulator each allocator has its own. The process's is never destroyed.
  std::shared_ptr<Watch> watch_;
  SiteTable own_sites_;
  SiteTable& sites_;  // The watch's, if there is one.
};

}  // namespace strata::detail
