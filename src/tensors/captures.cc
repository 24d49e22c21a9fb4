// Tensors that are born or freed while a capture is open.
#include "tensors/tensors.h"

namespace strata::detail {

void Tensors::note_birth_in_pool(Tensor& tensor) {
  Home& home = *tensor.home;
  if (!homes_.any_capture()) {
    if (!homes_.is_capturing(home.handle)) return;
    homes_.expect_capture(home);
  }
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
