// What a sleep and a wake have in common: the tags that move as one, and the lock.
#pragma once

#include <functional>

#include "facade/sleep/moves.h"

namespace strata::detail {

class Move {
 public:
  using Heaps = std::vector<std::shared_ptr<TagHeap>>;

  /// Takes the named tag, or all, and leaves out those that are already as `to_awake` says.
  Move(Facade& facade, std::optional<std::string_view> name, bool to_awake);

  [[nodiscard]] const std::vector<Tag*>& tags() const { return tags_; }
  [[nodiscard]] const Heaps& heaps() const { return heaps_; }
  /// Of the tags that were left out.
  [[nodiscard]] const Heaps& unmoved_heaps() const { return unmoved_heaps_; }
  /// For when another thread may have added a heap.
  void find_heaps();

  /// Runs `steps`, and gives what they throw the names of the move and its tags.
  void run(const std::function<void()>& steps) const;
  /// Throws Error if a capture is known to be open.
  void refuse_captures() const;
  void trace() const;

 private:
  Facade& facade_;
  const std::lock_guard<std::mutex> lock_;
  const bool to_awake_;
  std::vector<Tag*> tags_;
  Heaps heaps_;
  Heaps unmoved_heaps_;
};

[[noreturn]] void fail_for_capture();

}  // namespace strata::detail
