#include <map>

#include "checks/inspector.h"
#include "facade/sleep/move.h"

namespace strata::detail {
namespace {

/// What a wake needs of one device.
struct Demand {
  const Account* account = nullptr;
  const Context* context = nullptr;
  std::size_t bytes = 0;

  [[nodiscard]] bool fits() const {
    return bytes <= std::min(account->room(), context->memory().free_bytes);
  }

  [[nodiscard]] std::string describe() const {
    std::string text = "The wake needs " + format_bytes(bytes) + " (" + std::to_string(bytes) +
                       " bytes) on " + to_string(account->place()) + ", which has " +
                       format_bytes(context->memory().free_bytes) + " free";
    if (account->limit() != Account::kNoLimit) {
      text += ". The limit of " + format_bytes(account->limit()) + " leaves " +
              format_bytes(account->room());
    }
    return text + ". ";
  }
};

class Wake {
 public:
  Wake(Facade& facade, const Move& move) : facade_(facade), move_(move) {}

  void run() {
    move_.refuse_captures();
    for (const auto& heap : move_.heaps()) {
      heap->trim();  // What was freed in its sleep needs no pages.
      Demand& demand = demands_[heap->account().place().device];
      demand = {&heap->account(), heap->pages().context().get(),
                demand.bytes + heap->pages().sleeping_bytes()};
    }
    // The driver's count of free memory is not exact, so a refusal gets one more try too.
    if (!all_fit() || !try_to_map()) {
      make_room();
      if (!all_fit() || !try_to_map()) fail_for_memory();
    }
    for (const auto& heap : move_.heaps()) heap->pages().finish_wake();
    move_.trace();
    for (Tag* tag : move_.tags()) tag->set_awake(true);
    Inspector* inspector = facade_.debug().inspector();
    if (PoisonTrail* trail = inspector != nullptr ? inspector->poison_trail() : nullptr) {
      trail->note_wake();
    }
  }

 private:
  [[nodiscard]] bool all_fit() const {
    return std::ranges::all_of(demands_, [](const auto& entry) { return entry.second.fits(); });
  }

  void make_room() {
    for (const auto& [device, demand] : demands_) {
      if (Tenant* tenant = facade_.tenant()) tenant->free_spare_memory(Place::gpu(device));
      facade_.trim(Place::gpu(device));
    }
  }

  bool try_to_map() {
    try {
      for (const auto& heap : move_.heaps()) {
        if (heap->pages().has_dropped_bytes()) heap->tag().count_blanking();
        heap->pages().begin_wake();
      }
      for (const auto& heap : move_.heaps()) {
        if (heap->pages().has_dropped_bytes()) facade_.debug().refill(*heap);
      }
      return true;
    } catch (const OutOfMemory&) {
      undo();
      return false;
    } catch (...) {
      undo();
      throw;
    }
  }

  void undo() {
    for (const auto& heap : move_.heaps()) heap->pages().undo_wake();
  }

  [[noreturn]] void fail_for_memory() const {
    std::string text;
    for (const auto& [device, demand] : demands_) text += demand.describe();
    throw OutOfMemory(text + "Free some memory, or put another tag to sleep, and try again.");
  }

  Facade& facade_;
  const Move& move_;
  std::map<int, Demand> demands_;  // By device.
};

}  // namespace

void wake_tags(Facade& facade, std::optional<std::string_view> name, HostCopy copy) {
  const Move move(facade, name, true);
  if (!move.tags().empty()) move.run([&] { Wake(facade, move).run(); });
  if (copy == HostCopy::kKeep) return;
  const auto has_copy = [](const auto& heap) { return heap->pages().host_bytes() > 0; };
  if (move.tags().empty() && std::ranges::any_of(move.unmoved_heaps(), has_copy)) {
    move.refuse_captures();
  }
  // Not on another thread: while the driver unpins, it waits for the device and holds up launches.
  for (const Move::Heaps* heaps : {&move.heaps(), &move.unmoved_heaps()}) {
    for (const auto& heap : *heaps) heap->pages().release_needless_copy();
  }
}

}  // namespace strata::detail
