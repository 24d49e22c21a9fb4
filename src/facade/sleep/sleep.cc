#include <chrono>
#include <numeric>

#include "base/backoff.h"
#include "base/host_memory.h"
#include "checks/inspector.h"
#include "facade/sharing/sharing.h"
#include "facade/sleep/move.h"

namespace strata::detail {
namespace {

/// For what another thread or process is usually about to finish.
bool comes_true_soon(const std::function<bool()>& condition) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + tuning::kLongestOptionalWait;
  for (Backoff backoff; !condition(); backoff.sleep()) {
    if (Clock::now() > deadline) return false;
  }
  return true;
}

class Sleep {
 public:
  Sleep(Facade& facade, Move& move, SleepBytes bytes)
      : facade_(facade), move_(move), keeps_(bytes == SleepBytes::kKeep) {}

  void run() {
    move_.refuse_captures();
    if (Tenant* tenant = facade_.tenant()) {
      for (const auto& heap : move_.heaps()) tenant->free_spare_memory(heap->account().place());
    }
    facade_.debug().verify();  // Red zones cannot be read later, and may be dropped.
    for (Tag* tag : move_.tags()) tag->set_awake(false);
    try {
      wait_for_users();
      copy_and_unmap();
    } catch (const Error& error) {
      if (undo()) throw;
      fail(static_cast<Status>(error.code()),
           std::string(error.what()) +
               " The pages could not be mapped again either. Their bytes are safe until a wake.");
    } catch (...) {
      undo();
      throw;
    }
    for (const auto& heap : move_.heaps()) heap->pages().finish_sleep(!keeps_);
    move_.trace();
  }

 private:
  void wait_for_devices() {
    if (!facade_.router().devices().synchronize_all()) fail_for_capture();
  }

  // An allocation under way may be waiting for queued work, and may queue a fill.
  void wait_for_users() {
    wait_for_devices();
    if (!comes_true_soon([&] { return std::ranges::none_of(move_.tags(), &Tag::has_visits); })) {
      fail(Status::kIllegalState, "An allocation in the tag is under way.");
    }
    wait_for_devices();
    move_.find_heaps();
    if (!comes_true_soon([&] { return !is_open_elsewhere(); })) {
      fail(Status::kIllegalState, "Another process has some of the memory open.");
    }
  }

  [[nodiscard]] bool is_open_elsewhere() const {
    return std::ranges::any_of(sharing::ranges_open_elsewhere(), [&](Range open) {
      return std::ranges::any_of(move_.heaps(), [&](const auto& heap) {
        return heap->holder_of(open.address) != nullptr;
      });
    });
  }

  void copy_and_unmap() {
    const Move::Heaps& heaps = move_.heaps();
    std::vector<std::vector<Range>> kept;
    std::vector<std::size_t> sizes;
    for (const auto& heap : heaps) {
      if (Inspector* inspector = facade_.debug().inspector()) {
        inspector->release_quarantine(heap->account().place(), Waiting::kForDevice);
      }
      heap->trim();
      kept.push_back(keeps_ ? heap->ranges_in_use() : std::vector<Range>());
      sizes.push_back(0);
      for (const Range range : kept.back()) sizes.back() += range.bytes;
    }
    try {
      make_room_on_host(sizes);
      for (std::size_t index = 0; index < heaps.size(); ++index) {
        heaps[index]->pages().begin_sleep(kept[index]);
      }
    } catch (const OutOfMemory& error) {
      const std::size_t needed = std::reduce(sizes.begin(), sizes.end());
      throw OutOfMemory("The copy needs " + format_bytes(needed) + " (" + std::to_string(needed) +
                        " bytes) of pinned host memory. " + error.what());
    }
  }

  /// What copies of these sizes need beyond those that their heaps have kept.
  [[nodiscard]] std::size_t bytes_to_pin(const std::vector<std::size_t>& sizes) const {
    std::size_t total = 0;
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      total += sizes[index] - std::min(sizes[index], move_.heaps()[index]->pages().host_bytes());
    }
    return total;
  }

  // The kernel would sooner kill a process than refuse it memory, so this looks first.
  void make_room_on_host(const std::vector<std::size_t>& sizes) {
    const Account& pinned = facade_.router().account(Place::pinned());
    std::size_t bytes = bytes_to_pin(sizes);
    if (bytes == 0 || bytes <= std::min(pinned.room(), available_host_bytes())) return;
    facade_.trim(std::nullopt);
    bytes = bytes_to_pin(sizes);  // The trim releases kept copies too.
    if (bytes > pinned.room()) {
      throw OutOfMemory("The limit of " + format_bytes(pinned.limit()) + " leaves " +
                        format_bytes(pinned.room()) +
                        (pinned.limit() == pinned.ceiling()
                             ? ". Raise --fraction_of_cuda_pinned_memory_to_use."
                             : "."));
    }
    if (const std::size_t available = available_host_bytes(); bytes > available) {
      throw OutOfMemory("The host has " + format_bytes(available) + " available.");
    }
  }

  /// Returns whether every tag is awake again.
  bool undo() {
    std::vector<const Tag*> stuck;
    for (const auto& heap : move_.heaps()) {
      if (!heap->pages().undo_sleep()) stuck.push_back(&heap->tag());
    }
    for (Tag* tag : move_.tags()) tag->set_awake(std::ranges::count(stuck, tag) == 0);
    return stuck.empty();
  }

  Facade& facade_;
  Move& move_;
  const bool keeps_;
};

}  // namespace

void sleep_tags(Facade& facade, std::optional<std::string_view> name, SleepBytes bytes) {
  Move move(facade, name, false);
  if (!move.tags().empty()) move.run([&] { Sleep(facade, move, bytes).run(); });
}

}  // namespace strata::detail
