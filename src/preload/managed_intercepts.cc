// The intercepts that tell the managed cache what a program has done to its memory.
#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

using Change = ManagedCache::Change;

void note(Range range, Change change) noexcept {
  catching([&] {
    if (Devices* devices = facade().router().open_devices()) {
      const auto contexts = devices->contexts();
      for (const auto& stacks : *contexts) stacks->managed_cache().note(range, change);
    }
    return Status::kSuccess;
  });
}

void note_prefetches(const Address* addresses, const std::size_t* sizes, std::size_t count) {
  if (addresses == nullptr || sizes == nullptr) return;
  for (std::size_t index = 0; index < count; ++index) {
    note({addresses[index], sizes[index]}, Change::kPrefetch);
  }
}

/// An attachment names a whole allocation, and a block's may be larger than the block.
Status attach(StreamHandle stream, Range range, unsigned flags,
              Status (*call)(StreamHandle, Address, std::size_t, unsigned)) noexcept {
  return catching([&] {
    note({range.address, 1}, Change::kAdvice);
    const std::optional<BlockInfo> block = facade().find(pointer_to(range.address));
    if (block && address_of(block->address) == range.address &&
        (range.empty() || range.bytes == block->bytes)) {
      const Holder holder = facade().router().holder_of(range.address);
      if (holder.stacks != nullptr) {
        range = holder.stacks->managed_cache().allocation_at(range.address).value_or(range);
      }
    }
    return call(stream, range.address, range.bytes, flags);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming,
// readability-non-const-parameter)

#define STRATA_DEFINE(symbol, since, parameters, arguments) \
  Status intercepts::symbol parameters noexcept {           \
    STRATA_NOTE;                                            \
    return real().symbol arguments;                         \
  }

#define STRATA_NOTE note({address, bytes}, Change::kAdvice)
STRATA_ADVICE_CALLS(STRATA_DEFINE)
#undef STRATA_NOTE

#define STRATA_NOTE note({address, bytes}, Change::kPrefetch)
STRATA_PREFETCH_CALLS(STRATA_DEFINE)
#undef STRATA_NOTE

#define STRATA_NOTE note_prefetches(addresses, sizes, count)
STRATA_PREFETCH_BATCHES(STRATA_DEFINE)
#undef STRATA_NOTE

#undef STRATA_DEFINE

Status intercepts::cuStreamAttachMemAsync(StreamHandle stream, Address address, std::size_t bytes,
                                          unsigned flags) noexcept {
  return attach(stream, {address, bytes}, flags, real().cuStreamAttachMemAsync);
}

Status intercepts::cuStreamAttachMemAsync_ptsz(StreamHandle stream, Address address,
                                               std::size_t bytes, unsigned flags) noexcept {
  return attach(stream, {address, bytes}, flags, real().cuStreamAttachMemAsync_ptsz);
}

// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming,
// readability-non-const-parameter)

}  // namespace strata::detail::preload
