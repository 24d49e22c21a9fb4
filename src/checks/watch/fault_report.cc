#include "checks/watch/fault_report.h"

#include <array>

#include "base/text.h"

namespace strata::detail {
namespace {

const char* name_of(Fault::Kind kind) {
  constexpr std::array kNames{"uninitialized read", "buffer overflow", "buffer underflow",
                              "use after free"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string describe(const Origin& block) { return describe_block(block.range, block.place); }

std::int64_t offset_in(const Origin& block, Address address) {
  return static_cast<std::int64_t>(address - block.range.address);
}

std::string describe_byte(const Origin& block, Address address) {
  return "byte " + std::to_string(offset_in(block, address)) + " of " + describe(block);
}

/// The address that the hit's poison first had, if the copies that moved it were seen.
std::optional<Address> first_address(const Fault& fault) {
  const Address address = fault.hit.address + fault.origin.shift;
  if (fault.was_copied && !fault.origin.range.contains(address)) return std::nullopt;
  return address;
}

std::string describe(const Fault& fault) {
  const Hit& hit = fault.hit;
  const bool writes = (hit.flags & Hit::kWrite) != 0;
  const char* noun = fault.kind == Fault::Kind::kUninitialized && writes ? "an atomic operation on "
                     : writes                                            ? "a write of "
                                                                         : "a read of ";
  const std::string access = noun + counted(hit.bytes, "byte") + " at ";
  if (!fault.was_copied) return access + describe_byte(fault.origin, hit.address);
  const std::optional<Address> source = first_address(fault);
  return access +
         (fault.copy ? describe_byte(*fault.copy, hit.address) : format_address(hit.address)) +
         ", which was copied from " +
         (source ? describe_byte(fault.origin, *source) : "a block on " + fault.origin.place);
}

}  // namespace

Finding finding_for(const Fault& fault, const Launch& launch) {
  const Hit& hit = fault.hit;
  Finding finding{name_of(fault.kind), describe(fault), fault.origin.allocated_at, fault.freed_at};
  finding.launches = {launch};
  finding.copied_to = fault.copy ? fault.copy->allocated_at : nullptr;
  finding.access = {.block = std::to_array(hit.block),
                    .thread = std::to_array(hit.thread),
                    .offset = offset_in(fault.copy.value_or(fault.origin), hit.address),
                    .bytes = hit.bytes,
                    .writes = (hit.flags & Hit::kWrite) != 0};
  return finding;
}

Interval bytes_of(const Fault& fault, Address first, Address end) {
  const Range block = fault.origin.range;
  const std::optional<Address> source = first_address(fault);
  if (!source || !block.contains(*source)) return {0, block.bytes - 1};
  const Range part = overlap_of({first + fault.origin.shift, end - first}, block);
  return {part.address - block.address, part.end() - 1 - block.address};
}

WatchedRead record_for(const Fault& fault, const Finding& finding, const KernelAccess& access) {
  const Launch& launch = finding.launches.front();
  const Site* line = launch.captured_at != nullptr     ? launch.captured_at
                     : launch.python_was_at != nullptr ? launch.python_was_at
                                                       : launch.launched_at;
  const Location at =
      access.source.frames.empty() ? Location{} : access.source.frames[access.source.lead];
  const Address first = fault.hit.address;
  return {.site = fault.origin.allocated_at->id,
          .allocation = fault.origin.allocation,
          .block_bytes = fault.origin.range.bytes,
          .bytes = bytes_of(fault, first, first + fault.hit.bytes - first % fault.hit.bytes),
          .kernel = launch.kernel,
          .file = at.file,
          .line = at.line,
          .launched_at = line != nullptr ? line->stack : CallStack{}};
}

Finding finding_for_copy(const Origin& block, const Site& copy) {
  return {name_of(Fault::Kind::kUninitialized),
          "a copy to the host of " + describe(block) + ", none of which was written",
          block.allocated_at,
          nullptr,
          &copy,
          "copy"};
}

}  // namespace strata::detail
