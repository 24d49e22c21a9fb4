#include "preload/launches/poison_readers.h"

#include "base/log.h"
#include "checks/inspector.h"
#include "preload/intercepts.h"
#include "preload/streams/capture_watch.h"

namespace strata::detail::preload {
namespace {

/// A larger upload is taken for data, and not searched for addresses.
constexpr std::size_t kLargestTable = 64 * kKiB;

/// Null if there is nothing to do. While a capture is open the device cannot be waited for, and the
/// call may not even run.
PoisonTrail* active_trail() {
  const Inspector* inspector = facade().debug().inspector();
  PoisonTrail* trail = inspector != nullptr ? inspector->poison_trail() : nullptr;
  return trail != nullptr && trail->follows_any() && !any_capture_is_open() ? trail : nullptr;
}

template <typename Step>
void or_warn(const Step& step) noexcept {
  try {
    step();
  } catch (const std::exception& error) {
    static constinit std::atomic<bool> told{false};
    log(told.exchange(true) ? LogLevel::kVerbose : LogLevel::kWarning,
        std::string("the hunt lost track of its poison: ") + error.what());
  }
}

/// `list` calls PoisonTrail::before(), and `note` runs if the call succeeds.
template <typename List, typename Note>
Status trailed(StreamHandle stream, const DriverCall& call, const List& list,
               const Note& note) noexcept {
  PoisonTrail* trail = active_trail();
  if (trail == nullptr) return call();
  const std::shared_ptr<ContextStacks> stacks = stacks_of_stream(stream);
  if (stacks == nullptr) return call();
  bool heals = false;
  or_warn([&] { heals = list(*trail, stacks->shared_context()); });
  const Status status = call();
  or_warn([&] {
    if (status == Status::kSuccess) note(*trail);
    if (heals) trail->heal(stacks->shared_context());
  });
  return status;
}

}  // namespace

Status trailed_launch(const KernelCall& launch, const DriverCall& call) noexcept {
  const auto list = [&](PoisonTrail& trail, const std::shared_ptr<Context>& context) {
    const std::optional<std::vector<Address>> words = launch.parameter_words();
    return trail.before({.kernel = launch.name(), .is_graph = launch.is_graph()},
                        {.pointers = words.value_or(std::vector<Address>()), .anything = !words},
                        context);
  };
  return trailed(launch.stream, call, list, [](PoisonTrail& /*trail*/) {});
}

Status trailed_copy(CopyEnd to, CopyEnd from, const DriverCall& call) noexcept {
  const auto list = [&](PoisonTrail& trail, const std::shared_ptr<Context>& context) {
    return !from.range.empty() && trail.before({.is_copy = true}, {.copied = from.range}, context);
  };
  const auto note = [&](PoisonTrail& trail) {
    trail.note_write(to.range);
    if (!from.is_on_host || from.range.bytes > kLargestTable) return;
    std::vector<Address> words;
    append_words(words, pointer_to(from.range.address), from.range.bytes);
    trail.note_upload(words);
  };
  return trailed(legacy_stream(), call, list, note);
}

}  // namespace strata::detail::preload
