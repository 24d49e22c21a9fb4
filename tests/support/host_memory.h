// How much the process has allocated on the host, for tests that look for growth.
#pragma once

#include <malloc.h>

#include <cstddef>

// A sanitizer replaces malloc, and brings its own count.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void* address);

namespace strata::test {

inline bool is_sanitized() { return &__sanitizer_get_current_allocated_bytes != nullptr; }

/// AddressSanitizer does not take its own locks around a fork, so a child's malloc can hang for
/// good if another thread was inside one.
inline bool can_fork_while_others_allocate() { return &__asan_address_is_poisoned == nullptr; }

/// Bytes that malloc has handed out and not got back. Simulated device memory is not among them.
inline std::size_t host_bytes_in_use() {
  if (is_sanitized()) return __sanitizer_get_current_allocated_bytes();
  const struct mallinfo2 usage = mallinfo2();
  return usage.uordblks + usage.hblkhd;
}

}  // namespace strata::test
