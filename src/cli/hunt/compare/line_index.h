// A text's lines, grouped by wording in a fraction of the text's own memory.
//
// There is no table of wordings, since every line may have its own. Each batch of lines is sorted
// by wording and keeps only their packed offsets. Reading merges the batches.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/hunt/compare/text_lines.h"

namespace strata::detail::hunting {

/// How many lines are sorted at a time.
inline constexpr std::size_t kBatchLines = std::size_t{1} << 15;

/// The lines of one wording. It points into a LineIndex.
struct LineGroup {
  /// A stretch of one batch.
  struct Part {
    std::string_view packed;
    std::size_t offset = 0;  ///< What the first step starts from.
  };

  std::string_view text;  ///< All of it.
  Wording wording{};
  std::size_t size = 0;
  std::string_view front{};
  std::vector<Part> parts{};
};

/// Reads a group's lines in the order of the text.
class GroupReader {
 public:
  explicit GroupReader(const LineGroup& group) : group_(group) {}

  /// Empty after the last line.
  std::string_view next();

 private:
  const LineGroup& group_;
  std::size_t next_part_ = 0;
  LineGroup::Part part_;
  std::string_view rest_;
  std::size_t adjacent_ = 0;  ///< How many lines at the start of `rest_` are the group's.
};

class LineIndex {
 public:
  /// Leaves out blank and ignored lines. Both arguments must outlive it.
  LineIndex(std::string_view text, const Wordings& wordings);

  [[nodiscard]] std::string_view text() const { return text_; }

  /// These two go by rising id.
  void for_each_group(const std::function<void(const LineGroup&)>& visit) const;
  /// Gives each wording of either text, with its lines in both. One group may be empty.
  void for_each_group(const LineIndex& other,
                      const std::function<void(const LineGroup&, const LineGroup&)>& visit) const;

 private:
  class Merge;

  std::string_view text_;
  const Wordings* wordings_;
  std::vector<std::string> batches_;
};

}  // namespace strata::detail::hunting
