#include "preload/streams/stream_registry.h"

#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

/// Such a stream becomes unusable when its partition ends, which no intercept sees.
bool is_green(StreamHandle stream) {
  void* partition = nullptr;
  return real().cuStreamGetGreenCtx != nullptr &&
         real().cuStreamGetGreenCtx(stream, &partition) == Status::kSuccess && partition != nullptr;
}

}  // namespace

StreamRegistry::Pause::Pause() : registry_(stream_registry()) {
  const std::lock_guard lock(registry_.mutex_);
  if (registry_.pauses_++ > 0) return;
  for (const auto& [stream, registration] : registry_.registrations_) registration->suspend();
}

StreamRegistry::Pause::~Pause() {
  const std::lock_guard lock(registry_.mutex_);
  if (--registry_.pauses_ > 0) return;
  for (const auto& [stream, registration] : registry_.registrations_) {
    // A dead context's handles may be given out again.
    if (registration->stacks->context().alive()) registration->resume();
  }
}

StreamRegistry::Memo StreamRegistry::look_up(StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  const auto found = registrations_.find(stream);
  return {stream, changes_, found != registrations_.end() ? found->second.get() : nullptr};
}

Registration* StreamRegistry::add(StreamHandle stream) {
  if (is_default_stream(stream) || !real().is_fully_known) return nullptr;
  if (Registration* known = find(stream, this_thread())) return known;
  const std::lock_guard lock(mutex_);
  if (pauses_ > 0 || registrations_.contains(stream) || is_green(stream)) return nullptr;
  Facade& heap = facade();
  const auto added = registrations_.emplace(stream, heap.router().register_stream(heap, stream));
  ++changes_;
  return added.first->second.get();
}

void StreamRegistry::remove(StreamHandle stream) {
  // The lock is held throughout, so that no capture begins before the stream's last fence.
  const std::lock_guard lock(mutex_);
  if (registrations_.erase(stream) != 0) ++changes_;
}

void StreamRegistry::remove_those_of_dead_contexts() {
  const std::lock_guard lock(mutex_);
  std::erase_if(registrations_,
                [](const auto& entry) { return !entry.second->stacks->context().alive(); });
  ++changes_;
}

}  // namespace strata::detail::preload
