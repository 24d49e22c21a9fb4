// The stand-in's green contexts, and the calls whose answers depend on them.
#include <cstdio>
#include <deque>
#include <mutex>

#include "preload/driver/machine.h"

namespace strata::detail {
namespace {

struct Green {
  ContextHandle primary = nullptr;
  StreamHandle stream = nullptr;
  bool ended = false;

  ContextHandle handle() { return reinterpret_cast<ContextHandle>(this); }
};

constinit std::mutex mutex;
std::deque<Green>& greens() {
  static auto* const all = new std::deque<Green>;
  return *all;
}

/// This thread's contexts as the program named them. The simulator has their primary ones.
struct Stack {
  std::array<ContextHandle, 16> handles;
  std::size_t depth;
};
thread_local constinit Stack stack{};

template <typename Matches>
Green* find_green(const Matches& matches) {
  const std::lock_guard lock(mutex);
  for (Green& green : greens()) {
    if (matches(green)) return &green;
  }
  return nullptr;
}

Green* green_named(ContextHandle context) {
  Green* found = find_green([&](Green& green) { return green.handle() == context; });
  if (found != nullptr && found->ended) {
    std::fputs("a green context was used after its end\n", stderr);
    std::abort();
  }
  return found;
}

Green* green_of(StreamHandle stream) {
  if (is_default_stream(stream)) {
    return stack.depth > 0 ? green_named(stack.handles.at(stack.depth - 1)) : nullptr;
  }
  return find_green([&](Green& green) { return !green.ended && green.stream == stream; });
}

}  // namespace

ContextHandle primary_of(ContextHandle context) {
  const Green* green = green_named(context);
  return green != nullptr ? green->primary : context;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status cuCtxGetCurrent(ContextHandle* context) {
  if (!has_started()) return Status::kNotInitialized;
  *context = stack.depth > 0 ? stack.handles.at(stack.depth - 1) : nullptr;
  return Status::kSuccess;
}
Status cuCtxSetCurrent(ContextHandle context) {
  const Status status = machine().set_current_context(primary_of(context));
  if (status != Status::kSuccess) return status;
  if (stack.depth > 0) --stack.depth;
  if (context != nullptr) stack.handles.at(stack.depth++) = context;
  return status;
}
Status cuCtxPushCurrent_v2(ContextHandle context) {
  const Status status = machine().push_context(primary_of(context));
  if (status == Status::kSuccess) stack.handles.at(stack.depth++) = context;
  return status;
}
Status cuCtxPopCurrent_v2(ContextHandle* context) {
  const Status status = machine().pop_context();
  if (status == Status::kSuccess) *context = stack.handles.at(--stack.depth);
  return status;
}

/// As in CUDA 12.9, this version refuses a green stream.
Status cuStreamGetCtx(StreamHandle stream, ContextHandle* context) {
  return green_of(stream) != nullptr ? Status::kNotSupported
                                     : machine().stream_context(stream, context);
}
Status cuStreamGetCtx_v2(StreamHandle stream, ContextHandle* context, void* partition) {
  cuStreamGetGreenCtx(stream, partition);
  return machine().stream_context(stream, context);
}
Status cuStreamGetGreenCtx(StreamHandle stream, void* partition) {
  *static_cast<void**>(partition) = green_of(stream);
  return Status::kSuccess;
}

Status cuCtxFromGreenCtx(ContextHandle* context, void* partition) {
  *context = static_cast<Green*>(partition)->handle();
  return Status::kSuccess;
}

ContextHandle standInGreenContext(StreamHandle* stream) {
  Green green;
  machine().current_context(&green.primary);
  machine().create_stream(&green.stream);
  *stream = green.stream;
  const std::lock_guard lock(mutex);
  return greens().emplace_back(green).handle();
}
void standInEndGreenContext(ContextHandle green) {
  Green* doomed = green_named(green);
  machine().destroy_stream(doomed->stream);
  const std::lock_guard lock(mutex);
  doomed->ended = true;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail
