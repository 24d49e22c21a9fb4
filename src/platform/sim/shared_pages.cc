// Simulated pages that another machine maps, in this process or in another.
//
// A descriptor is a small file that says where the pages lie in the exporter's PageFile. So neither
// side keeps a descriptor for each handle, just as with the real driver.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "platform/sim/memory.h"

namespace strata::detail::sim {
namespace {

struct Whereabouts {
  std::uint64_t inode;
  std::uint64_t offset;
  std::uint64_t bytes;
  std::int64_t device;
  pid_t process;
  int file;
};

}  // namespace

std::optional<Range> Memory::mapping_at(Address address) const {
  const auto above = mappings_.upper_bound(address);
  if (above == mappings_.begin()) return std::nullopt;
  const Range range = std::prev(above)->second.range;
  return range.contains(address) ? std::optional(range) : std::nullopt;
}

Status Memory::retain_pages(Address address, PagesHandle* handle) {
  const std::optional<Range> range = mapping_at(address);
  if (!range) return Status::kInvalidValue;
  *handle = mappings_.at(range->address).pages;
  ++pages_.at(*handle).references;
  return Status::kSuccess;
}

Status Memory::export_pages(PagesHandle handle, int* descriptor) {
  const auto found = pages_.find(handle);
  if (found == pages_.end() || found->second.references == 0 ||
      found->second.exporters_file != nullptr) {
    return Status::kInvalidValue;
  }
  Pages& pages = found->second;
  std::uint64_t offset = pages.offset.value_or(0);
  const Status status =
      pages.offset ? Status::kSuccess : file_.add_extent({0, pages.bytes}, &offset);
  if (status != Status::kSuccess) return status;
  pages.offset = offset;
  pages.exported = true;

  struct stat file {};
  Descriptor note(memfd_create("strata-sim-pages", MFD_CLOEXEC));
  if (!note || fstat(file_.descriptor(), &file) != 0) return Status::kHostFileLimit;
  const Whereabouts where{file.st_ino,  offset,   pages.bytes,
                          pages.device, getpid(), file_.descriptor()};
  if (write(note.get(), &where, sizeof where) != sizeof where) return Status::kHostFileLimit;
  *descriptor = note.get();
  note.abandon();
  return Status::kSuccess;
}

Status Memory::import_pages(int descriptor, PagesHandle* handle) {
  if (config_.page_bytes == 0) return Status::kNotSupported;
  Whereabouts where{};
  if (pread(descriptor, &where, sizeof where, 0) != sizeof where) return Status::kInvalidValue;
  if (where.device >= config_.device_count) return Status::kInvalidDevice;
  std::shared_ptr<const PageFile> file = exporters_files_[where.inode].lock();
  if (file == nullptr) {
    const std::string path =
        "/proc/" + std::to_string(where.process) + "/fd/" + std::to_string(where.file);
    Descriptor opened(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!opened) return Status::kOperatingSystem;
    exporters_files_[where.inode] = file = std::make_shared<PageFile>(std::move(opened));
  }
  *handle = ++last_handle_;
  pages_.emplace(*handle, Pages{.device = static_cast<int>(where.device),
                                .bytes = where.bytes,
                                .offset = where.offset,
                                .exporters_file = std::move(file)});
  return Status::kSuccess;
}

}  // namespace strata::detail::sim
