#include "facade/sleep/move.h"

#include "checks/inspector.h"

namespace strata::detail {
namespace {

std::string names_of(const std::vector<Tag*>& tags) {
  std::string names;
  for (const Tag* tag : tags) names += (names.empty() ? "" : ", ") + in_quotes(tag->name());
  return names;
}

}  // namespace

Tag& existing_tag(Facade& facade, std::string_view name) {
  const std::vector<Tag*> all = facade.router().tags().all();
  for (Tag* tag : all) {
    if (*tag->name() == name) return *tag;
  }
  fail(Status::kInvalidValue,
       "Strata has allocated nothing in a tag " + in_quotes(tag_named(name)) + ". " +
           (all.empty() ? "It has no tags yet." : "Its tags are " + names_of(all) + "."));
}

void fail_for_capture() { fail(Status::kCaptureUnsupported, "A CUDA graph is being captured."); }

Move::Move(Facade& facade, std::optional<std::string_view> name, bool to_awake)
    : facade_(facade), lock_(facade.router().tags().move_mutex()), to_awake_(to_awake) {
  Router& router = facade.router();
  for (Tag* tag : name ? std::vector{&existing_tag(facade, *name)} : router.tags().all()) {
    if (tag->is_awake() != to_awake) {
      tags_.push_back(tag);
    } else {
      std::ranges::copy(router.devices().heaps_of(*tag), std::back_inserter(unmoved_heaps_));
    }
  }
  find_heaps();
}

void Move::find_heaps() {
  heaps_.clear();
  for (const Tag* tag : tags_) {
    std::ranges::copy(facade_.router().devices().heaps_of(*tag), std::back_inserter(heaps_));
  }
}

void Move::run(const std::function<void()>& steps) const {
  try {
    steps();
  } catch (const Error& error) {
    const auto status = static_cast<Status>(error.code());
    Inspector* inspector = facade_.debug().inspector();
    if (inspector != nullptr && poisons_context(status)) inspector->on_device_error(error);
    const std::string names = names_of(tags_);
    fail(status, (to_awake_ ? "Cannot wake " + names : "Cannot put " + names + " to sleep") + ". " +
                     error.what());
  }
}

void Move::refuse_captures() const {
  if (Tenant* tenant = facade_.tenant()) tenant->settle_captures();
  const auto contexts = facade_.router().devices().contexts();
  for (const auto& stacks : *contexts) {
    if (stacks->context().open_captures != 0) fail_for_capture();
  }
}

void Move::trace() const {
  Inspector* inspector = facade_.debug().inspector();
  if (inspector == nullptr) return;
  for (const auto& heap : heaps_) inspector->trace_move(*heap);
}

}  // namespace strata::detail
