// The page handles that this process has named in tickets. Thread-safe.
//
// It holds no reference to them, so an export keeps no memory from release. The driver is asked
// what is mapped where, which serves the heap, its stitches and guarded blocks alike.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/mutex.h"
#include "facade/sharing/channel.h"
#include "facade/sharing/ticket.h"

namespace strata::detail::sharing {

/// All calls but forget() need a current context.
class ExportedPages {
 public:
  using SharedDescriptor = std::shared_ptr<const UninheritedDescriptor>;

  /// The process's, which the sources tell of each handle that they release.
  static ExportedPages& instance();

  /// The parts under `range`, none of which may be released during the call.
  Parts add(Driver& driver, Range range);
  /// The same for any range. There are none unless all of them have been added.
  Parts find(Driver& driver, Range range);
  /// Null if the part's pages are no longer at its address.
  SharedDescriptor descriptor_of(Driver& driver, const Part& part);

 private:
  struct Entry {
    std::uint64_t serial = 0;
    SharedDescriptor descriptor;
  };

  void forget(const Driver& driver, PagesHandle pages);
  /// An entry with no serial if there is none.
  Entry entry_of(PagesHandle pages);
  void keep(PagesHandle pages, const Entry& entry);

  Mutex mutex_;
  const Driver* driver_ = nullptr;  // Other allocators may have others.
  std::unordered_map<PagesHandle, Entry> entries_;
  std::deque<PagesHandle> with_descriptors_;  // Oldest first.
  std::uint64_t last_serial_ = 0;
};

/// Whether virtual memory is mapped at `address`.
bool is_in_pages(Driver& driver, Address address);

}  // namespace strata::detail::sharing
