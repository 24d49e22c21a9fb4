#include "platform/sim/host_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "platform/sim/host_limits.h"

namespace strata::detail::sim {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kReadAndWrite = PROT_READ | PROT_WRITE;

std::size_t host_page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

/// mmap gives the same errno for both.
Status limit_that_refused() {
  return is_short_of_mappings() ? Status::kHostMappingLimit : Status::kHostMemoryLimit;
}

}  // namespace

Status map_anonymous(std::size_t bytes, std::size_t alignment, bool writable, Address* address) {
  if (!claim_mapping()) return Status::kHostMappingLimit;
  const std::size_t page = host_page_bytes();
  bytes = round_up(bytes, page);
  alignment = std::max(alignment, page);
  const std::size_t padded = bytes + alignment - page;
  void* mapped = mmap(nullptr, padded, writable ? kReadAndWrite : PROT_NONE, kAnonymous, -1, 0);
  if (mapped == MAP_FAILED) return limit_that_refused();

  const Range whole{address_of(mapped), padded};
  const Range kept{round_up(whole.address, alignment), bytes};
  unmap({whole.address, kept.address - whole.address});
  unmap({kept.end(), whole.end() - kept.end()});
  *address = kept.address;
  return Status::kSuccess;
}

bool unmap(Range range) {
  if (range.empty()) return true;
  note_split_mapping();
  return munmap(pointer_to(range.address), range.bytes) == 0;
}

void close_range(Range range) {
  note_split_mapping();
  // mprotect makes the cuts, because mmap would take the process past the limit to make them.
  void* const start = pointer_to(range.address);
  if (mprotect(start, range.bytes, PROT_NONE) != 0) return;
  static_cast<void>(mmap(start, range.bytes, PROT_NONE, kAnonymous | MAP_FIXED, -1, 0));
}

Status PageFile::add_extent(Range range, std::uint64_t* offset) {
  if (!file_) file_ = Descriptor(memfd_create("strata-sim", MFD_CLOEXEC));
  if (!file_) return Status::kHostFileLimit;
  *offset = range.address;
  if (obstacle(range.address, range.bytes) || !grow_to(range.end())) {
    while (const auto end = obstacle(next_spare_, range.bytes)) next_spare_ = *end;
    if (!grow_to(next_spare_ + range.bytes)) return Status::kHostFileLimit;
    *offset = next_spare_;
  }
  extents_.emplace(*offset, range.bytes);
  return Status::kSuccess;
}

void PageFile::remove_extent(std::uint64_t offset) {
  // If this fails, the host memory stays committed until the file is closed.
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(extents_.at(offset)));
  extents_.erase(offset);
}

bool PageFile::is_untouched(std::uint64_t offset) const {
  const off_t data = lseek(file_.get(), static_cast<off_t>(offset), SEEK_DATA);
  if (data < 0) return errno == ENXIO;
  return static_cast<std::uint64_t>(data) >= offset + extents_.at(offset);
}

Status PageFile::map(Range range, std::uint64_t offset) const {
  if (!claim_mapping()) return Status::kHostMappingLimit;
  const void* mapped = mmap(pointer_to(range.address), range.bytes, kReadAndWrite,
                            MAP_SHARED | MAP_FIXED, file_.get(), static_cast<off_t>(offset));
  return mapped != MAP_FAILED ? Status::kSuccess : limit_that_refused();
}

std::optional<std::uint64_t> PageFile::obstacle(std::uint64_t offset, std::size_t bytes) const {
  const auto next = extents_.lower_bound(offset + bytes);
  if (next == extents_.begin()) return std::nullopt;
  const auto [start, length] = *std::prev(next);
  return start + length > offset ? std::optional(start + length) : std::nullopt;
}

bool PageFile::grow_to(std::uint64_t size) {
  if (size <= size_) return true;
  // Past `ulimit -f`, ftruncate would raise a fatal signal.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return false;
  if (ftruncate(file_.get(), static_cast<off_t>(size)) != 0) return false;
  size_ = size;
  return true;
}

}  // namespace strata::detail::sim
