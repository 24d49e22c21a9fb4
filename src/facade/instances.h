// The allocators of the process: the global one, and the care of all of them across fork(2).
#pragma once

#include <atomic>
#include <memory>

#include "strata/allocator.h"

namespace strata::detail {

extern constinit std::atomic<Allocator*> global_instance;

Allocator& make_global_instance();

inline Allocator& global_allocator() {
  Allocator* allocator = global_instance.load(std::memory_order_acquire);
  return allocator != nullptr ? *allocator : make_global_instance();
}

/// Sets an option of the global allocator, whether that exists yet or is being made.
void set_global_option(std::string_view name, std::string_view value);

/// In a forked child, each watched facade is replaced by its successor.
void watch_forks(std::unique_ptr<Facade>& facade);
void stop_watching_forks(std::unique_ptr<Facade>& facade) noexcept;

/// Whether the address lies in the memory of any allocator in the process.
bool any_allocator_holds(const void* pointer);

/// Has exit run the checks of the allocators that are never destroyed. Call it after each inspected
/// allocation: handlers run last to first, and this one must come before CUDA's shutdown.
void inspect_at_exit(Place place);

}  // namespace strata::detail
