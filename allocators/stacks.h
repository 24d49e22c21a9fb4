// Every stack of layers that Strata runs, for the facade and for the public Resource layers.
#pragma once

#include <functional>
#include <memory>

#include "allocators/retry/retry.h"
#include "strata/options.h"

namespace strata::detail {

/// A stack is named by its top layer.
using Stack = Retry;

struct StackParts {
  const Options& options;
  Account& account;
  Surroundings& surroundings;
  std::shared_ptr<Context> context;  ///< Null for CPU memory.
  Spill* spill = nullptr;            ///< For the stacks of ordinary device memory.
};

/// Puts a source of its own over a source of device segments.
using SourceWrapper = std::function<std::unique_ptr<Source>(std::unique_ptr<Source>)>;

/// Whether stream-ordered calls get a stack of their own, which grows in place. It asks the
/// driver for addresses, so the answer may differ from one call to the next.
bool wants_virtual_memory(const StackParts& parts);

/// Null without `host`.
std::unique_ptr<Spill> make_spill(const Options& options, const std::shared_ptr<PageSupply>& device,
                                  HostPageCache* host);

// The facade's, as the options choose. The pools of the first five are StreamSafe.
std::unique_ptr<Stack> make_virtual_stack(const StackParts& parts);
std::unique_ptr<Stack> make_tag_stack(const StackParts& parts,
                                      std::shared_ptr<SleepablePages> pages);
std::unique_ptr<Stack> make_segment_stack(const StackParts& parts, bool unpooled,
                                          const SourceWrapper& wrap);
std::unique_ptr<Stack> make_guard_page_stack(const StackParts& parts);
std::unique_ptr<Stack> make_managed_stack(const StackParts& parts, ManagedCache& cache);
std::unique_ptr<Stack> make_pinned_stack(const StackParts& parts, unsigned host_flags,
                                         bool unpooled);
std::unique_ptr<Stack> make_cpu_stack(const StackParts& parts, bool unpooled);

// The public layers', over whatever the user has put below them.
std::unique_ptr<Stack> make_stream_safe_stack(std::unique_ptr<Backing> below,
                                              const std::shared_ptr<Context>& context);
std::unique_ptr<Stack> make_host_stack(std::unique_ptr<Backing> below);

/// For a stack whose pool is StreamSafe.
inline StreamSafe& stream_safe_of(const Stack& stack) {
  STRATA_ASSERT(dynamic_cast<StreamSafe*>(&stack.pool()) != nullptr);
  return static_cast<StreamSafe&>(stack.pool());
}

}  // namespace strata::detail
