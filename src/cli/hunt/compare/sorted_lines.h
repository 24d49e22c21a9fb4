// The lines of one wording, sorted by some of their columns in a fraction of their own memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/hunt/compare/line_index.h"

namespace strata::detail::hunting {

/// Sorts a batch at a time, as LineIndex does. Equal lines keep their order.
class SortedLines {
 public:
  /// Sorts by the text of the columns that are true in `is_key`. Both arguments must outlive it.
  SortedLines(const LineGroup& group, const std::vector<bool>& is_key);

  class Reader {
   public:
    explicit Reader(const SortedLines& lines);

    /// Empty after the last line.
    std::string_view next();

   private:
    /// What is left of a batch, after `line`.
    struct Cursor {
      std::string_view packed;
      std::size_t offset = 0;
      std::string_view line{};
      std::string key{};
      std::uint64_t head = 0;
    };

    struct IsLater {
      bool operator()(const Cursor* first, const Cursor* second) const;
    };

    void advance(Cursor& cursor) const;

    const SortedLines& lines_;
    std::vector<Cursor> cursors_;
    std::vector<Cursor*> heap_;
  };

 private:
  void append_key(std::string_view line, std::string& keys) const;

  const LineGroup& group_;
  const std::vector<bool>& is_key_;
  std::vector<std::string> batches_;
};

}  // namespace strata::detail::hunting
