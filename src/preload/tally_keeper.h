// Keeps this process's tally, and hands it over at exit. Thread-safe.
#pragma once

namespace strata::detail::preload {

/// Tells of a process that uses CUDA, in which no allocation at all is worth a warning.
void expect_allocations() noexcept;

enum class CallKind { kDevice, kPinned, kStreamOrdered, kManaged };

/// A call is pooled if the heap served it. One that is left to the driver counts even if it fails.
void count_pooled(CallKind kind) noexcept;
void count_left_to_driver(CallKind kind) noexcept;
void count_free() noexcept;

}  // namespace strata::detail::preload
