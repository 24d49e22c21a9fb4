// Strata's layers, for composing a stack of your own:
//
//   auto stack = retry(stream_safe(device_memory(0), 0), std::chrono::milliseconds(100));
//
// These are the classes that an Allocator is made of, but a stack keeps no statistics. The layers
// that call CUDA use the backend that Options::from_process() names.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "strata/allocator.h"
#include "strata/detail/export.h"
#include "strata/types.h"

namespace strata {

namespace detail {
/// All that a layer has to offer. It may refuse to align further.
inline constexpr std::size_t kLayerAlignment = 256;
}  // namespace detail

/// One layer. Derive from it to add your own. Strata's are all thread-safe. best_fit(),
/// stream_safe() and pinned_pool() let one thread at a time allocate from or free to their
/// upstream, unless one makes no progress for a second: it may be waiting for the next.
class STRATA_API Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  /// Returns null for 0 bytes. Throws OutOfMemory if the request does not fit. `alignment` is a
  /// power of two. Strata's sources, and pools whose upstream does, align to kMinAlignment anyway.
  [[nodiscard]] void* allocate(std::size_t bytes, StreamRef stream = {},
                               std::size_t alignment = detail::kLayerAlignment);

  /// Ignores null. Throws Error if `pointer` is not a live block of this layer.
  void deallocate(void* pointer, StreamRef stream = {});

  /// Releases the idle memory of this layer and those under it. Returns the bytes given up.
  virtual std::size_t trim() { return 0; }

  /// No request above this can ever succeed.
  [[nodiscard]] virtual std::size_t capacity() const { return SIZE_MAX; }

 protected:
  /// `bytes` is not 0, and `alignment` is a power of two no less than 256.
  virtual void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) = 0;
  virtual void do_deallocate(void* pointer, StreamRef stream) = 0;
};

// Memory sources. Each call goes to the system, and streams are ignored.
STRATA_API std::unique_ptr<Resource> cpu_memory();
STRATA_API std::unique_ptr<Resource> pinned_memory(unsigned host_flags = 0);
STRATA_API std::unique_ptr<Resource> device_memory(int device);
/// Whole pages mapped into one reserved address range. A layer over it grows in place.
STRATA_API std::unique_ptr<Resource> virtual_memory(int device);

/// Splits and merges segments of at least `chunk_bytes` from `upstream`. With 0 it splits only as
/// much as docs/memory.md guarantees. It ignores streams, so a freed block is reused at once.
STRATA_API std::unique_ptr<Resource> best_fit(std::unique_ptr<Resource> upstream,
                                              std::size_t chunk_bytes = 0);

/// Best fit for the streams of `device`. A freed block is reused at once on its own stream, and on
/// another once that stream's work is done. A free with no stream waits for the device.
STRATA_API std::unique_ptr<Resource> stream_safe(std::unique_ptr<Resource> upstream, int device);

/// Best fit for memory that the host writes, holding at most `cap_bytes` of `upstream`. A freed
/// block is reused only once its stream's work is done.
STRATA_API std::unique_ptr<Resource> pinned_pool(std::unique_ptr<Resource> upstream,
                                                 std::size_t cap_bytes);

/// On out-of-memory, trims `upstream`, calls `on_out_of_memory` for as long as it returns true, and
/// then waits up to `patience` for a free.
STRATA_API std::unique_ptr<Resource> retry(std::unique_ptr<Resource> upstream,
                                           std::chrono::milliseconds patience,
                                           std::function<bool(std::size_t)> on_out_of_memory = {});

/// After each allocation, runs what an Allocator would: the sync and the fill that `options` ask
/// for, and then `hooks`. `place` says what kind of memory `upstream` gives.
STRATA_API std::unique_ptr<Resource> with_hooks(std::unique_ptr<Resource> upstream, Place place,
                                                const Options& options = Options::from_process(),
                                                std::vector<Hook> hooks = {});

}  // namespace strata
