// Sharing the global allocator's device memory with other processes. Thread-safe.
//
// Memory from cuMemAlloc goes by the driver's IPC. For virtual memory the handle is a Ticket, which
// the importer takes to the exporter's PageServer to get a descriptor for each page handle.
#pragma once

#include <optional>

#include "platform/driver.h"

namespace strata::detail::sharing {

struct Handle {
  IpcHandle memory{};
  std::uint64_t offset = 0;  ///< From where `memory` opens. It is 0 for virtual memory.
};

/// An empty range stands for the rest of its block.
Handle export_range(Range range);

/// For any mapped range of virtual memory, be it in live blocks or not.
IpcHandle export_mapped_range(Range range);

/// Where this process had the virtual memory that others now have open.
std::vector<Range> ranges_open_elsewhere();

/// Whether only import_range() can open it.
bool names_virtual_memory(const IpcHandle& memory);

/// What has been opened, from the handle's offset on.
Range import_range(const Handle& handle);

/// False if `address` is not an open import.
bool close_import(Address address);

/// Unmaps the imports that were closed while a capture ruled out a wait for the device.
void unmap_closed_imports();

}  // namespace strata::detail::sharing
