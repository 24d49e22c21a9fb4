// The intercepts that keep the default pool's meaning: its settings, its figures, and the waits at
// which it gives memory back.
#include <cstring>

#include "preload/blocks/survivors.h"
#include "preload/intercepts.h"
#include "preload/streams/default_pool.h"
#include "preload/streams/event_order.h"

namespace strata::detail::preload {
namespace {

using namespace cuda_abi;

/// Runs `then` on the stand-in, if the call has succeeded and `handle` is a default pool.
template <typename Then>
Status follow(Status status, void* handle, const Then& then) noexcept {
  if (status != Status::kSuccess) return status;
  return catching([&] {
    if (DefaultPool* pool = DefaultPool::named(handle)) then(*pool);
    return status;
  });
}

Status reconsider_after(Status status) noexcept {
  catching([&] {
    DefaultPool::reconsider_all();
    return status;
  });
  return status;
}

std::uint64_t figure_of(const DefaultPool::Books& books, int attribute) {
  switch (attribute) {
    case kPoolReserved:
      return books.reserved.now;
    case kPoolReservedHigh:
      return books.reserved.high;
    case kPoolUsed:
      return books.used.now;
    default:
      return books.used.high;
  }
}

/// What the program is about to wait for, which the heap can then count as finished with no fence.
class Awaited {
 public:
  void add(StreamState& stream) {
    if (!stream.captures())
      streams_.emplace_back(stream.shared_from_this(), stream.timeline()->close());
  }
  void finish() {
    for (const auto& [stream, epoch] : streams_) {
      stream->timeline()->finish_own_work(epoch);
      stream->note_fence();
    }
  }

 private:
  std::vector<std::pair<std::shared_ptr<StreamState>, Epoch>> streams_;
};

template <typename Call, typename List>
Status wait_and_release(const Call& call, const List& list) noexcept {
  if (!DefaultPool::any_is_in_use() || facade().router().open_devices() == nullptr) return call();
  Awaited awaited;
  catching([&] {
    list(awaited);
    return Status::kSuccess;
  });
  const Status status = call();
  if (status != Status::kSuccess) return status;
  catching([&] {
    awaited.finish();
    for (DefaultPool* pool : DefaultPool::in_use()) pool->apply_threshold();
    release_behind_survivors();
    return status;
  });
  return status;
}

template <typename Call>
Status wait_for_stream(StreamHandle stream, const Call& call) noexcept {
  return wait_and_release(call, [&](Awaited& awaited) {
    if (StreamState* state = known_state_of(stream)) awaited.add(*state);
  });
}

/// Null means the current context.
template <typename Call>
Status wait_for_context(ContextHandle context, const Call& call) noexcept {
  return wait_and_release(call, [&](Awaited& awaited) {
    if (context == nullptr) real().cuCtxGetCurrent(&context);
    for (DefaultPool* pool : DefaultPool::in_use()) {
      const std::shared_ptr<ContextStacks> stacks = pool->stacks();
      if (stacks == nullptr || stacks->context().handle() != context || !pool->take_new_frees()) {
        continue;
      }
      for (const auto& stream : stream_safe_of(stacks->stream_ordered()).streams().all()) {
        awaited.add(*stream);
      }
    }
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

Status intercepts::cuMemPoolGetAttribute(void* pool, int attribute, void* value) noexcept {
  const Status status = real().cuMemPoolGetAttribute(pool, attribute, value);
  if (attribute < kPoolReserved || attribute > kPoolUsedHigh) return status;
  return follow(status, pool, [&](DefaultPool& stand_in) {
    std::uint64_t figure = 0;
    std::memcpy(&figure, value, sizeof figure);
    figure += figure_of(stand_in.books(), attribute);
    std::memcpy(value, &figure, sizeof figure);
  });
}

Status intercepts::cuMemPoolSetAttribute(void* pool, int attribute, void* value) noexcept {
  return follow(real().cuMemPoolSetAttribute(pool, attribute, value), pool,
                [&](DefaultPool& stand_in) {
                  if (attribute == kPoolReleaseThreshold) {
                    std::uint64_t bytes = 0;
                    std::memcpy(&bytes, value, sizeof bytes);
                    stand_in.set_threshold(bytes);
                  } else if (attribute == kPoolReservedHigh) {
                    stand_in.reset_high(&DefaultPool::Books::reserved);
                  } else if (attribute == kPoolUsedHigh) {
                    stand_in.reset_high(&DefaultPool::Books::used);
                  } else {
                    DefaultPool::reconsider_all();
                  }
                });
}

Status intercepts::cuMemPoolSetAccess(void* pool, const AccessDescription* access,
                                      std::size_t count) noexcept {
  return follow(real().cuMemPoolSetAccess(pool, access, count), pool,
                [](DefaultPool& stand_in) { stand_in.copy_access(); });
}

Status intercepts::cuMemPoolTrimTo(void* pool, std::size_t kept_bytes) noexcept {
  return follow(real().cuMemPoolTrimTo(pool, kept_bytes), pool,
                [&](DefaultPool& stand_in) { stand_in.trim_to(kept_bytes); });
}

// Destroying a device's current pool brings the default one back.
Status intercepts::cuMemPoolDestroy(void* pool) noexcept {
  return reconsider_after(real().cuMemPoolDestroy(pool));
}

Status intercepts::cuDeviceSetMemPool(int device, void* pool) noexcept {
  return reconsider_after(real().cuDeviceSetMemPool(device, pool));
}

Status intercepts::cuMemSetMemPool(void* location, int type, void* pool) noexcept {
  return reconsider_after(real().cuMemSetMemPool(location, type, pool));
}

Status intercepts::cuStreamSynchronize(StreamHandle stream) noexcept {
  return wait_for_stream(or_legacy(stream), [&] { return real().cuStreamSynchronize(stream); });
}

Status intercepts::cuStreamSynchronize_ptsz(StreamHandle stream) noexcept {
  return wait_for_stream(or_per_thread(stream),
                         [&] { return real().cuStreamSynchronize_ptsz(stream); });
}

Status intercepts::cuEventSynchronize(EventHandle event) noexcept {
  return wait_and_release([&] { return real().cuEventSynchronize(event); },
                          [](Awaited& /*nothing*/) {});
}

Status intercepts::cuCtxSynchronize() noexcept {
  return wait_for_context(nullptr, [] { return real().cuCtxSynchronize(); });
}

Status intercepts::cuCtxSynchronize_v2(ContextHandle context) noexcept {
  return wait_for_context(context, [&] { return real().cuCtxSynchronize_v2(context); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail::preload
