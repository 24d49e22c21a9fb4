#include "facade/sharing/exported_pages.h"

#include <fcntl.h>

#include "allocators/sources/source.h"
#include "platform/per_process.h"

namespace strata::detail::sharing {
namespace {

/// The driver can take a millisecond to make a descriptor, and a stream of small blocks keeps
/// asking for the same few. A process may be allowed only 1,024 in all.
constexpr std::size_t kKeptDescriptors = 32;

/// Keeps the handle at an address valid, whatever the heap does meanwhile.
class RetainedPages {
 public:
  RetainedPages(Driver& driver, Address address)
      : driver_(driver), found_(driver.retain_pages(address, &pages_) == Status::kSuccess) {}
  RetainedPages(const RetainedPages&) = delete;
  RetainedPages& operator=(const RetainedPages&) = delete;
  ~RetainedPages() {
    if (found_) driver_.release_pages(pages_);
  }

  explicit operator bool() const { return found_; }
  [[nodiscard]] PagesHandle get() const { return pages_; }

 private:
  Driver& driver_;
  PagesHandle pages_ = 0;
  bool found_;
};

/// None if some of `range` is not mapped, or if `serial_of` gives 0.
template <typename SerialOf>
Parts parts_under(Driver& driver, Range range, const SerialOf& serial_of) {
  Parts parts;
  for (Address next = range.address; next < range.end(); next = parts.back().range.end()) {
    const RetainedPages pages(driver, next);
    Range mapping;
    if (!pages || driver.allocation_range(next, &mapping) != Status::kSuccess ||
        !mapping.contains(next) || (!parts.empty() && mapping.address != next)) {
      return {};
    }
    parts.push_back({mapping, serial_of(pages.get())});
    if (parts.back().serial == 0) return {};
  }
  return parts;
}

}  // namespace

bool is_in_pages(Driver& driver, Address address) {
  return static_cast<bool>(RetainedPages(driver, address));
}

ExportedPages& ExportedPages::instance() {
  auto& exported = per_process<ExportedPages>();
  PageSupply::release_listener = [](Driver& driver, PagesHandle pages) noexcept {
    per_process<ExportedPages>().forget(driver, pages);
  };
  return exported;
}

Parts ExportedPages::add(Driver& driver, Range range) {
  return parts_under(driver, range, [&](PagesHandle pages) {
    const std::lock_guard lock(mutex_);
    driver_ = &driver;
    Entry& entry = entries_[pages];
    if (entry.serial == 0) entry.serial = ++last_serial_;
    return entry.serial;
  });
}

Parts ExportedPages::find(Driver& driver, Range range) {
  return parts_under(driver, range, [&](PagesHandle pages) { return entry_of(pages).serial; });
}

ExportedPages::SharedDescriptor ExportedPages::descriptor_of(Driver& driver, const Part& part) {
  const RetainedPages pages(driver, part.range.address);
  Entry entry = pages ? entry_of(pages.get()) : Entry{};
  if (entry.serial != part.serial) return nullptr;
  if (entry.descriptor != nullptr) return entry.descriptor;

  int number = -1;
  if (const Status status = driver.export_pages(pages.get(), &number); status != Status::kSuccess) {
    fail(status, "Its driver gave no descriptor for the pages: " + describe(status) +
                     ". If it is not short of descriptors, run it with "
                     "STRATA_USE_VIRTUAL_MEMORY=false.");
  }
  fcntl(number, F_SETFD, FD_CLOEXEC);  // cuda.h does not promise that.
  entry.descriptor = std::make_shared<UninheritedDescriptor>(Descriptor(number));
  keep(pages.get(), entry);
  return entry.descriptor;
}

ExportedPages::Entry ExportedPages::entry_of(PagesHandle pages) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(pages);
  return found != entries_.end() ? found->second : Entry{};
}

// Closing a descriptor calls the driver, so `oldest` and `gone` outlive the lock.

void ExportedPages::keep(PagesHandle pages, const Entry& entry) {
  SharedDescriptor oldest;
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(pages);
  if (found == entries_.end()) return;  // The heap has released it meanwhile.
  with_descriptors_.push_back(pages);
  found->second.descriptor = entry.descriptor;
  if (with_descriptors_.size() <= kKeptDescriptors) return;
  oldest = std::move(entries_.at(with_descriptors_.front()).descriptor);
  with_descriptors_.pop_front();
}

void ExportedPages::forget(const Driver& driver, PagesHandle pages) {
  decltype(entries_)::node_type gone;
  const std::lock_guard lock(mutex_);
  if (&driver != driver_) return;
  gone = entries_.extract(pages);
  std::erase(with_descriptors_, pages);
}

}  // namespace strata::detail::sharing
