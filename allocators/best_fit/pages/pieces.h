// The choice of the free memory that goes into a new stitch. The heap's lock is held throughout.
#pragma once

#include <vector>

#include "allocators/best_fit/free_list.h"
#include "allocators/best_fit/pages/page_table.h"

namespace strata::detail {

/// Adjacent free memory.
struct Piece {
  Block* first = nullptr;  ///< The block in which it starts, or one before it.
  Range range;
};

/// The free blocks that a request may have.
struct Usable {
  const FreeList& own;
  const FreeList& idle;  ///< It may be `own` again.
  bool large_zone = true;

  bool operator()(const Block& block) const {
    return (block.free_list == &own || block.free_list == &idle) &&
           (large_zone || block.zone() == Zone::kSmall);
  }
};

/// Handles map only whole, so pieces meet at the edges of handles. Only the first piece may start
/// inside one, and only the last may end inside one.
class Pieces {
 public:
  Pieces(const PageTable& table, std::size_t page_bytes, std::size_t wanted)
      : table_(table), page_bytes_(page_bytes), missing_(wanted) {}

  /// Lets the first gathering use two handles that are partly taken, at the stitch's ends.
  void allow_partial_ends(std::size_t alignment) { end_alignment_ = alignment; }
  /// Small gaps usually go first, since large ones can still serve a request where they are. But
  /// few pieces are more often free together, which lets a long stitch serve again.
  void prefer_large_gaps() { large_gaps_first_ = true; }
  /// Adds free memory of `zone` until no more than `spare` is missing.
  void gather(const Usable& usable, Zone zone, std::size_t spare = 0);
  /// Adds whole handles.
  void add(Range handles) { add({nullptr, handles}); }

  [[nodiscard]] std::size_t missing() const { return missing_; }
  /// In their order in the stitch. They may add up to more than was wanted.
  [[nodiscard]] const std::vector<Piece>& list() const { return pieces_; }

 private:
  /// A run of free blocks that reaches the edge of a handle.
  struct Gap {
    Piece run;
    Range handles;
  };

  [[nodiscard]] std::vector<Gap> gaps_in(const Usable& usable, Zone zone) const;
  void take_ends(std::vector<Gap>& gaps);
  void add(Piece piece);

  const PageTable& table_;
  std::size_t page_bytes_;
  std::size_t missing_;
  std::size_t end_alignment_ = 0;  // 0 unless partial ends are allowed.
  bool large_gaps_first_ = false;
  bool has_tail_ = false;  // The last piece ends inside a handle, so it has to stay last.
  std::vector<Piece> pieces_;
};

}  // namespace strata::detail
