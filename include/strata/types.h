// The vocabulary of the C++ API: places, stream handles, errors and statistics.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <stdexcept>
#include <string>

#include "strata/detail/export.h"
#include "strata/detail/spare.h"

struct CUstream_st;

namespace strata {

/// The same type as cudaStream_t and CUstream.
using StreamHandle = CUstream_st*;

/// Every block is aligned to at least this many bytes, as cudaMalloc's are and as textures need.
inline constexpr std::size_t kMinAlignment = 512;

/// Where memory lives.
struct Place {
  enum class Kind : std::uint8_t { kCpu, kPinned, kGpu };

  Kind kind = Kind::kCpu;
  int device = 0;  ///< The device's ordinal for a GPU, otherwise 0.

  static constexpr Place cpu() { return {Kind::kCpu, 0}; }
  static constexpr Place pinned() { return {Kind::kPinned, 0}; }
  static constexpr Place gpu(int device) { return {Kind::kGpu, device}; }

  friend constexpr bool operator==(Place left, Place right) {
    return left.kind == right.kind && left.device == right.device;
  }
  friend constexpr bool operator!=(Place left, Place right) { return !(left == right); }
};

/// "cpu", "pinned" or "gpu:N".
STRATA_API std::string to_string(Place place);

/// What the C++ API throws.
class STRATA_API Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  /// The cudaError_t value that the C API returns for this error.
  [[nodiscard]] int code() const noexcept { return code_; }

 private:
  int code_;
};

/// A request did not fit. The message says what holds the memory and what to try.
class STRATA_API OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(kCode, message) {}

 private:
  static constexpr int kCode = 2;  // cudaErrorMemoryAllocation
};

/// What the adapters throw in place of OutOfMemory, since their callers expect std::bad_alloc.
class BadAlloc : public std::bad_alloc {
 public:
  // NOLINTNEXTLINE(*-pass-by-value, bugprone-throw-keyword-missing)
  explicit BadAlloc(const OutOfMemory& cause) : cause_(cause) {}

  [[nodiscard]] const char* what() const noexcept override { return cause_.what(); }

 private:
  OutOfMemory cause_;
};

/// A live block.
struct BlockInfo {
  void* address = nullptr;
  std::size_t bytes = 0;  ///< As requested.
  Place place;
};

/// The statistics of one place.
struct Stats {
  std::uint64_t live_bytes = 0;  ///< Requested and not yet freed.
  /// Exact while one thread uses the place, and within 2 MiB for each further thread.
  std::uint64_t peak_live_bytes = 0;
  std::uint64_t reserved_bytes = 0;  ///< All physical memory held, caches included.
  std::uint64_t peak_reserved_bytes = 0;
  std::uint64_t allocations = 0;
  std::uint64_t frees = 0;
  std::uint64_t cache_hits = 0;    ///< Allocations served without new memory from the system.
  std::uint64_t driver_calls = 0;  ///< Calls that allocate, map, unmap or release memory.
  std::uint64_t fences = 0;        ///< Events recorded on the device's streams.

  // Live blocks may also lie in these two kinds of memory, which are not reserved.
  std::uint64_t sleeping_bytes = 0;  ///< What sleeping tags have given back, and need to wake.
  std::uint64_t spilled_bytes = 0;   ///< Host memory that is mapped in place of the device's.
  std::uint64_t peak_spilled_bytes = 0;
  std::uint64_t spills = 0;  ///< Allocations that got any.

  detail::Spare<3> spare_{};
};

/// The statistics of one tag, over all devices.
struct TagStats {
  std::string name;
  std::uint64_t live_bytes = 0;
  std::uint64_t resident_bytes = 0;  ///< Device memory that it holds.
  std::uint64_t sleeping_bytes = 0;  ///< Device memory that it has given back, and needs to wake.
  std::uint64_t host_bytes = 0;      ///< Pinned memory that holds its copy.

  detail::Spare<4> spare_{};
};

}  // namespace strata
