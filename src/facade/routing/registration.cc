#include "facade/routing/registration.h"

#include <utility>

namespace strata::detail {

Registration::Registration(Facade& owner, const Router& owners_router,
                           std::shared_ptr<ContextStacks> context_stacks, Caller resolved)
    : facade(owner),
      stream(*resolved.stream),
      pool(stream.pool),
      device(context_stacks->context().device()),
      router(owners_router),
      stacks(std::move(context_stacks)),
      caller{.stream = std::move(resolved.stream), .handle = resolved.handle} {
  stream.timeline()->register_handle(caller.handle);
}

Registration::~Registration() {
  if (capturing() && !suspended_) stream.timeline()->end_capture();
  try {
    stream.cache.drain();
  } catch (const std::exception&) {
    // The chunks go back when the stream's state is retired instead.
  }
  suspend();
}

void Registration::suspend() {
  if (std::exchange(suspended_, true)) return;
  capturing_ = true;
  stream.timeline()->unregister();
  stream.note_fence();
}

void Registration::resume() {
  if (!std::exchange(suspended_, false)) return;
  stream.timeline()->register_handle(caller.handle);
  capturing_ = false;
  stream.note_fence();
}

void Registration::begin_capture() {
  if (capturing_.exchange(true)) fail(Status::kIllegalState, "begin_capture() was called twice");
  stream.timeline()->begin_capture();
}

void Registration::end_capture() {
  if (!capturing_.exchange(false)) {
    fail(Status::kIllegalState, "end_capture() was called without begin_capture()");
  }
  stream.timeline()->end_capture();
  stream.note_fence();
}

}  // namespace strata::detail
