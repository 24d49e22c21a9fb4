// The facade: one thread-safe allocator for CPU, pinned and GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "strata/detail/export.h"
#include "strata/detail/spare.h"
#include "strata/options.h"
#include "strata/types.h"

namespace strata {

namespace detail {
class Facade;
class Registration;
struct Access;
}  // namespace detail

class Stream;

/// The stream that orders a call: a raw handle, a registered Stream, or none at all.
///
/// A raw handle needs no promises. Strata asks the driver about it on each call, and never uses it
/// after the call returns.
class StreamRef {
 public:
  /// No stream. Such calls behave like cudaMalloc and cudaFree.
  constexpr StreamRef() = default;

  /// The second argument records how the caller was compiled. Leave it out.
  StreamRef(StreamHandle handle, bool zero_is_per_thread = STRATA_PER_THREAD_DEFAULT_STREAM)
      : handle_(handle != nullptr ? handle : default_stream(zero_is_per_thread)) {}

  StreamRef(const Stream& stream);

  /// Null for no stream. Stream 0 reads as cudaStreamLegacy or cudaStreamPerThread.
  [[nodiscard]] StreamHandle handle() const { return handle_; }

 private:
  friend struct detail::Access;

  static StreamHandle default_stream(bool per_thread) {
    return reinterpret_cast<StreamHandle>(std::uintptr_t{per_thread ? 2U : 1U});
  }

  StreamHandle handle_ = nullptr;
  detail::Registration* registration_ = nullptr;
};

/// What an allocation may ask for beyond its size.
struct Attributes {
  std::size_t alignment = kMinAlignment;  ///< A power of two.
  unsigned host_flags = 0;                ///< cudaHostAlloc's flags, for pinned memory.
  /// The block is a whole driver allocation, released when it is freed. Legacy IPC needs this.
  bool unpooled = false;

  detail::Spare<2> spare_{};
};

/// What a post-allocation hook is told.
struct Allocation {
  BlockInfo block;
  StreamHandle stream = nullptr;  ///< Null if the call had no stream.
};

/// Runs on the allocating thread, outside every lock, after the fill. If it throws, the block is
/// freed and the exception reaches the caller.
using Hook = std::function<void(const Allocation&)>;

/// Runs when a request does not fit. It may free memory, and returns true to have the request tried
/// again, after which it may be called again.
using OutOfMemoryCallback = std::function<bool(Place place, std::size_t bytes)>;

/// Gives a tag to the GPU memory that this thread allocates while the scope lives, from any
/// Allocator. Tags share no page, so each can sleep on its own. Scopes nest, and the latest wins.
class STRATA_API TagScope {
 public:
  /// The name has from 1 to 255 bytes.
  explicit TagScope(std::string_view name);
  /// No tag.
  TagScope();
  TagScope(const TagScope&) = delete;
  TagScope& operator=(const TagScope&) = delete;
  ~TagScope();

 private:
  const std::string* outer_;
};

/// What a sleep does with the bytes of a tag's blocks.
enum class SleepBytes : std::uint8_t { kKeep, kDrop };
/// What a wake does with the host memory that held them. Keeping it makes both calls faster.
enum class HostCopy : std::uint8_t { kRelease, kKeep };

/// Calls throw Error, and leave the thread's current device as they found it.
class STRATA_API Allocator {
 public:
  explicit Allocator(const Options& options = {});
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  /// Waits for the devices in use and releases everything, live blocks included. Its Streams,
  /// Buffers and graphs must be gone.
  ~Allocator();

  /// The allocator behind the C API, made from Options::from_process() at first use. It is never
  /// destroyed, so it can be used while the process exits.
  static Allocator& global();

  /// Returns null for 0 bytes. A GPU block is usable in `stream`'s order. With no stream, and for
  /// host memory, the block is usable anywhere at once.
  [[nodiscard]] void* allocate(Place place, std::size_t bytes, StreamRef stream = {});
  [[nodiscard]] void* allocate(Place place, std::size_t bytes, StreamRef stream,
                               const Attributes& attributes);

  /// Frees in `stream`'s order: every other use must be ordered before this point or recorded. With
  /// no stream it waits for the device first, as cudaFree does. CPU memory is freed at once.
  void deallocate(void* pointer, StreamRef stream = {});
  /// The same for destructors. A failure goes to the log sink.
  void deallocate(void* pointer, StreamRef stream, std::nothrow_t /*tag*/) noexcept;

  /// Keeps the block that holds `pointer` from being reused until the work that `stream` is given
  /// before the block's free has finished.
  void record_stream(const void* pointer, StreamRef stream);

  /// Returns idle memory to the system, after waiting for queued work that may still touch it.
  /// Returns the number of bytes released.
  std::size_t trim();
  std::size_t trim(Place place);

  /// Waits for the devices, and gives the tag's device memory back to the driver. Nothing may touch
  /// its blocks until wake(), though they may be freed. With no tag, it means all that are awake.
  /// If it throws, no tag has gone to sleep.
  void sleep(std::optional<std::string_view> tag = std::nullopt,
             SleepBytes bytes = SleepBytes::kKeep);
  /// Brings the blocks back at the same addresses. If it throws, no tag has woken.
  void wake(std::optional<std::string_view> tag = std::nullopt, HostCopy copy = HostCopy::kRelease);
  /// Of each tag that has been allocated in, from the oldest.
  [[nodiscard]] std::vector<TagStats> tag_stats() const;

  /// The live block that holds `pointer`, if there is one.
  [[nodiscard]] std::optional<BlockInfo> find(const void* pointer) const;

  [[nodiscard]] Stats stats(Place place) const;
  void reset_peaks(Place place);

  /// Waits for the devices, as cudaDeviceSynchronize does, and verifies every red zone and every
  /// block in quarantine. Returns how many findings the checks have reported so far.
  std::uint64_t check();

  /// Caps what the place may reserve from now on, within the limit that the options set. SIZE_MAX
  /// lifts the cap. Memory that is already held stays until it is trimmed.
  void set_limit(Place place, std::size_t bytes);

  /// For a pool of your own inside a live block: gives the part that it is about to hand out the
  /// debug fill that a new block would get. It costs one branch while the fill is off.
  void refill(const BlockInfo& part, StreamRef stream = {});

  /// Lets kernels on `peer` use all of this allocator's present and future memory on `device`.
  void enable_peer_access(int device, int peer);

  /// Makes the graph that `stream` is capturing share its memory with the other graphs given the
  /// same `pool`. Call it before the capture's first allocation. The graphs must not run at once.
  void share_graph_pool(StreamRef stream, std::uint64_t pool);

  /// Returns an id for remove_hook().
  std::uint64_t add_hook(Hook hook);
  void remove_hook(std::uint64_t id);

  void set_out_of_memory_callback(OutOfMemoryCallback callback);

  [[nodiscard]] Options options() const;

  /// Changes a debug option. Any other option is an error, unless the value is the one in effect.
  void set_option(std::string_view name, std::string_view value);

 private:
  friend struct detail::Access;
  STRATA_HIDDEN explicit Allocator(std::unique_ptr<detail::Facade> facade);

  std::unique_ptr<detail::Facade> facade_;
};

/// A registered stream: the fastest path, on which a cache hit makes no driver call.
///
/// Its owner promises to destroy this object before the CUDA stream, and to declare graph captures.
/// In return Strata may record events on the stream at any time, from any thread.
class STRATA_API Stream {
 public:
  /// `handle` must be a stream that was created, since the default streams have no single owner.
  explicit Stream(StreamHandle handle, Allocator& allocator = Allocator::global());
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// GPU memory on the stream's device.
  [[nodiscard]] void* allocate(std::size_t bytes);
  void deallocate(void* pointer);

  /// Call before the stream begins or joins a capture, and after that capture has ended.
  void begin_capture();
  void end_capture();

  [[nodiscard]] StreamHandle handle() const { return handle_; }
  [[nodiscard]] Place place() const;

 private:
  friend class StreamRef;

  StreamHandle handle_;
  std::unique_ptr<detail::Registration> registration_;
};

inline StreamRef::StreamRef(const Stream& stream)
    : handle_(stream.handle_), registration_(stream.registration_.get()) {}

/// Owns one block, and frees it on the stream that it was allocated on. That stream must outlive
/// it.
class STRATA_API Buffer {
 public:
  Buffer() = default;
  Buffer(Place place, std::size_t bytes, StreamRef stream = {},
         Allocator& allocator = Allocator::global())
      : allocator_(&allocator),
        stream_(stream),
        block_{allocator.allocate(place, bytes, stream), bytes, place} {}
  Buffer(Buffer&& other) noexcept
      : allocator_(other.allocator_),
        stream_(other.stream_),
        block_(std::exchange(other.block_, {})) {}
  Buffer& operator=(Buffer&& other) noexcept {
    if (this != &other) {
      reset();
      allocator_ = other.allocator_;
      stream_ = other.stream_;
      block_ = std::exchange(other.block_, {});
    }
    return *this;
  }
  ~Buffer() { reset(); }

  template <typename T = void>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(block_.address);
  }
  [[nodiscard]] std::size_t size() const { return block_.bytes; }
  [[nodiscard]] Place place() const { return block_.place; }

  /// Gives the block to the caller, who frees it with Allocator::deallocate().
  [[nodiscard]] void* release() noexcept { return std::exchange(block_, {}).address; }

  /// Frees the block. A failure goes to the log sink.
  void reset() noexcept;

 private:
  Allocator* allocator_ = nullptr;
  StreamRef stream_;
  BlockInfo block_;
};

}  // namespace strata
