// The host memory behind simulated memory. Nothing is committed until it is written. A failure is
// the status that names the host's limit, and never kOutOfMemory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "base/bytes.h"
#include "base/descriptor.h"
#include "base/status.h"

namespace strata::detail::sim {

/// Fresh addresses, zeroed if `writable` and faulting otherwise.
Status map_anonymous(std::size_t bytes, std::size_t alignment, bool writable, Address* address);

/// False if that would cut a mapping in two and the host allows no more.
bool unmap(Range range);

/// Drops what `range` maps and keeps its addresses, which then fault. If the host allows no more
/// mappings, the range stays as it is until it is next mapped or unmapped.
void close_range(Range range);

/// Physical pages are extents of one sparse file, so they keep their bytes wherever they are
/// mapped.
class PageFile {
 public:
  PageFile() = default;
  /// Another machine's, which is only for mapping.
  explicit PageFile(Descriptor file) : file_(std::move(file)) {}

  [[nodiscard]] int descriptor() const { return file_.get(); }

  /// Finds an extent for pages that are about to be mapped at `range`. Where it can, it takes the
  /// address as the offset: the kernel then makes one mapping of any number of neighbours.
  Status add_extent(Range range, std::uint64_t* offset);
  void remove_extent(std::uint64_t offset);
  [[nodiscard]] bool is_untouched(std::uint64_t offset) const;

  /// For reading and writing.
  [[nodiscard]] Status map(Range range, std::uint64_t offset) const;

 private:
  /// The end of the last extent that is in the way of a new one.
  [[nodiscard]] std::optional<std::uint64_t> obstacle(std::uint64_t offset,
                                                      std::size_t bytes) const;
  bool grow_to(std::uint64_t size);

  Descriptor file_;
  std::uint64_t size_ = 0;
  std::map<std::uint64_t, std::size_t> extents_;  ///< The size at each offset.
  std::uint64_t next_spare_ = 0;                  ///< For extents that cannot have their address.
};

}  // namespace strata::detail::sim
