// Tensors that are born or freed while a capture is open.
#include <algorithm>

#include "tensors/tensors.h"

namespace strata::detail {

bool Tensors::is_current_stream_capturing(Place place) {
  const int device = place == Place::pinned() ? current_device(*facade_.router().devices().driver())
                                              : place.device;
  const std::optional<TensorStream> current = framework_.current_stream(device);
  return current && homes_.is_capturing(current->handle);
}

// A pool's tensor that only its own stream has used goes straight back, even in a capture.
bool Tensors::may_be_in_capture(const Tensor& tensor) {
  if (tensor.pool != nullptr && tensor.uses.empty()) return false;
  const auto is_capturing = [&](const Home* home) { return homes_.is_capturing(home->handle); };
  return is_current_stream_capturing(tensor.home->place) ||
         (tensor.home->lasts && !tensor.home->is_pinned() && is_capturing(tensor.home)) ||
         std::ranges::any_of(tensor.uses, is_capturing);
}

bool Tensors::may_wait_for(Place place) {
  const auto contexts = facade_.router().devices().contexts();
  return std::ranges::none_of(*contexts, [&](const auto& stacks) {
    const Context& context = stacks->context();
    return context.open_captures != 0 &&
           (place == Place::pinned() || place.device == context.device());
  });
}

void Tensors::note_birth_in_pool(Tensor& tensor) {
  Home& home = *tensor.home;
  if (!(home.is_pinned() ? is_current_stream_capturing(home.place)
                         : homes_.is_capturing(home.handle))) {
    return;
  }
  if (!homes_.any_capture()) homes_.expect_capture(home);
  tensor.capture = ~std::uint64_t{0};
  if (home.is_pinned() || !framework_.reuses_within_captures()) return;
  const CaptureInfo info = homes_.capture_of(home);
  if (info.id == 0) return;
  tensor.capture = info.id;

  std::list<Held> candidates;
  {
    const BiasedLock::Guard guard(lock_);
    for (auto next = held_.begin(); next != held_.end();) {
      const auto held = next++;
      if (held->last_uses.empty() || held->tensor.home != &home) continue;
      if (held->tensor.capture == info.id) candidates.splice(candidates.end(), held_, held);
    }
  }
  candidates.remove_if([&](Held& held) {
    if (!follows(home.stacks->context().driver(), info.frontier, held.last_uses)) return false;
    held.tensor.uses.clear();
    release_to_pool(held.tensor);
    return true;
  });
  const BiasedLock::Guard guard(lock_);
  held_.splice(held_.end(), candidates);
}

void Tensors::hold(Tensor& tensor) {
  std::list<Held> entry(1);
  Held& held = entry.front();
  if (tensor.capture != 0 && framework_.reuses_within_captures()) {
    for (const Home* user : tensor.uses) {
      const CaptureInfo info = homes_.capture_of(*user);
      if (info.id != tensor.capture) {
        held.last_uses.clear();
        break;
      }
      held.last_uses.insert(held.last_uses.end(), info.frontier.begin(), info.frontier.end());
    }
  }
  held.tensor = std::move(tensor);
  const BiasedLock::Guard guard(lock_);
  held_.splice(held_.end(), entry);
  any_held_ = true;
}

void Tensors::settle_captures() {
  homes_.drop_finished_captures();
  while (!homes_.any_capture()) {
    std::list<Held> next;
    {
      const BiasedLock::Guard guard(lock_);
      any_held_ = !held_.empty();
      if (held_.empty()) return;
      next.splice(next.end(), held_, held_.begin());
    }
    release(next.front().tensor);
  }
}

}  // namespace strata::detail
