// Which handle is mapped where in a heap's address range. The heap's lock protects it.
#pragma once

#include "allocators/sources/source.h"

namespace strata::detail {

/// Every range that it is asked about is mapped.
class PageTable {
 public:
  using Mappings = PageSource::Mappings;

  /// Empties `mappings`. It does not allocate.
  void insert(Mappings& mappings) {
    mapped_.merge(mappings);
    STRATA_ASSERT(mappings.empty());
  }

  /// `handles` starts and ends with a handle, here and in the next two.
  Mappings extract(Range handles) {
    Mappings taken;
    for (auto next = mapped_.find(handles.address);
         next != mapped_.end() && next->first < handles.end();) {
      taken.insert(taken.end(), mapped_.extract(next++));
    }
    return taken;
  }

  void append_handles(Range handles, PageSource::Handles& to) const {
    const auto last = mapped_.lower_bound(handles.end());
    for (auto next = mapped_.lower_bound(handles.address); next != last; ++next) {
      to.push_back(next->second);
    }
  }

  [[nodiscard]] std::size_t count_handles(Range handles) const {
    return static_cast<std::size_t>(
        std::distance(mapped_.lower_bound(handles.address), mapped_.lower_bound(handles.end())));
  }

  /// The handles that `range` touches.
  [[nodiscard]] Range covering(Range range) const {
    const Address start = handle_at(range.address).address;
    return {start, handle_at(range.end() - 1).end() - start};
  }

  /// The handles that lie wholly inside `within`. If there are none, the result is at the boundary
  /// between handles that `within` reaches, or at 0 if it reaches none.
  [[nodiscard]] Range whole_handles(Range within) const {
    const Range first = handle_at(within.address);
    const Range last = handle_at(within.end() - 1);
    const Address start = first.address == within.address ? first.address : first.end();
    const Address end = last.end() == within.end() ? last.end() : last.address;
    return start <= end ? Range{start, end - start} : Range{};
  }

  [[nodiscard]] const Mappings& mappings() const { return mapped_; }

 private:
  [[nodiscard]] Range handle_at(Address address) const {
    const auto& [start, handle] = *std::prev(mapped_.upper_bound(address));
    STRATA_ASSERT(address - start < handle.bytes);
    return {start, handle.bytes};
  }

  Mappings mapped_;
};

}  // namespace strata::detail
