// The bottom of every stack: memory straight from the system.
//
// Adds: one interface to CPU, pinned and device memory in whole segments (Source) or in pages that
// can move (PageSource), and the Account that they are charged to.
// Guarantees: out-of-memory is a result, and any other failure is an Error.
// Locks: all of it is thread-safe. A call may take long or call back, so hold no lock across it.
#pragma once

#include <memory>

#include "allocators/sources/account.h"
#include "allocators/sources/managed_cache.h"
#include "allocators/sources/page_source.h"
#include "allocators/sources/segment_source.h"
#include "allocators/sources/sleepable_pages.h"
#include "allocators/sources/spill_source.h"
#include "platform/context.h"

namespace strata::detail {

std::unique_ptr<Source> make_cpu_source();
/// It counts the device as full while no more than `headroom` would be left.
std::unique_ptr<Source> make_device_source(std::shared_ptr<Context> context,
                                           std::size_t headroom = 0);
std::unique_ptr<Source> make_pinned_source(std::shared_ptr<Context> context, unsigned host_flags);
/// Pinned memory that a forked child does not get, and so cannot keep from release.
std::unique_ptr<Source> make_uninherited_pinned_source(std::shared_ptr<Context> context);
std::unique_ptr<Source> make_managed_source(std::shared_ptr<Context> context);

/// Device memory in which each segment ends at a guard page, which is never mapped. Segments take
/// whole pages, and the source charges `account` for the part that is not handed out. Throws Error
/// if the device has no virtual memory.
std::unique_ptr<Source> make_guard_page_source(std::shared_ptr<Context> context, Account& account);

}  // namespace strata::detail
