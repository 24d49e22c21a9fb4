#include "cli/hunt/compare/text_changes.h"

#include <algorithm>
#include <cmath>

#include "cli/hunt/compare/sorted_lines.h"

namespace strata::detail::hunting {
namespace {

/// Compares lines of one wording.
struct RowComparison {
  const Wording& wording;
  const TextNoise& noise;
  WordingNoise columns;

  /// Visits the changes until `visit` returns false, and returns whether it never did.
  template <typename Visit>
  bool in_line(std::string_view before, std::string_view after, const Visit& visit) const {
    if (before == after) return true;
    Columns firsts(before, wording);
    Columns seconds(after, wording);
    for (std::size_t column = 0;; ++column) {
      const std::optional<Field> first = firsts.next();
      const std::optional<Field> second = seconds.next();
      if (!first || !second) return true;
      if (first->text == second->text) continue;
      if (noise.same_value(*first, *second, columns[column].spread())) continue;
      if (!visit(ChangedField{before, after, *first, *second, column})) return false;
    }
  }

  template <typename Reader, typename Visit>
  void in_lines(Reader befores, Reader afters, const Visit& visit) const {
    for (;;) {
      const std::string_view before = befores.next();
      const std::string_view after = afters.next();
      if (before.empty() || after.empty() || !in_line(before, after, visit)) return;
    }
  }
};

/// The columns that hold steady, such as a rank or a step. Empty if there is none.
std::vector<bool> steady_columns(const LineGroup& group, WordingNoise noise) {
  std::vector<bool> is_steady;
  Columns columns(group.front, group.wording);
  while (const std::optional<Field> field = columns.next()) {
    is_steady.push_back(noise[is_steady.size()].spread() == 0 && !field->is_incidental());
  }
  while (!is_steady.empty() && !is_steady.back()) is_steady.pop_back();
  return is_steady;
}

/// Threads and processes print in any order, so lines pair up as they come or sorted, whichever
/// explains more.
template <typename Visit>
void pair_lines(const LineGroup& before, const LineGroup& after, const RowComparison& rows,
                const Visit& visit) {
  const auto as_they_come = [&](const auto& action) {
    rows.in_lines(GroupReader(before), GroupReader(after), action);
  };
  if (before.size != after.size || before.size == 1) return as_they_come(visit);
  std::size_t changes = 0;
  std::size_t new_nans = 0;
  as_they_come([&](const ChangedField& change) {
    ++changes;
    new_nans += std::isnan(change.after.value) ? 1 : 0;
    return true;
  });
  if (changes == 0) return;
  // No order explains a NaN that was not there before.
  const auto is_key =
      new_nans < changes ? steady_columns(before, rows.columns) : std::vector<bool>();
  if (is_key.empty()) return as_they_come(visit);

  const SortedLines sorted_before(before, is_key);
  const SortedLines sorted_after(after, is_key);
  const auto sorted = [&](const auto& action) {
    rows.in_lines(SortedLines::Reader(sorted_before), SortedLines::Reader(sorted_after), action);
  };
  std::size_t if_sorted = 0;
  sorted([&](const ChangedField&) { return ++if_sorted < changes; });
  if (if_sorted == changes) return as_they_come(visit);
  if (if_sorted > 0) sorted(visit);
}

bool is_non_finite(const Field& field) {
  return !std::isfinite(field.value) && !field.is_incidental();
}

/// Of the whole line, whatever a mask covers.
std::size_t count_non_finite(std::string_view line) {
  std::size_t count = 0;
  FieldReader fields(line);
  while (const std::optional<Field> field = fields.next()) count += is_non_finite(*field) ? 1 : 0;
  return count;
}

/// The values between two random words have no columns, but a new NaN among them still shows.
template <typename Visit>
void visit_masked_non_finite(const LineGroup& before, const LineGroup& after, const Visit& visit) {
  std::size_t most = 0;
  GroupReader befores(before);
  for (std::string_view line; !(line = befores.next()).empty();) {
    most = std::max(most, count_non_finite(line));
  }
  GroupReader afters(after);
  for (std::string_view line; !(line = afters.next()).empty();) {
    if (count_non_finite(line) <= most) continue;
    FieldReader fields(line);
    Field found = fields.next().value();
    while (!is_non_finite(found)) found = fields.next().value();
    visit(ChangedField{before.front, line, {before.front}, found});
    return;
  }
}

/// Lines that vary in number cannot be paired, so each is held against one of the first run's, and
/// the spread of them all.
class Yardstick {
 public:
  explicit Yardstick(const LineGroup& group) : seen_(count_columns(group)) {
    std::size_t most_finite = 0;
    GroupReader lines(group);
    for (std::string_view line; !(line = lines.next()).empty();) {
      std::size_t finite = 0;
      Columns columns(line, group.wording);
      for (std::size_t column = 0; const std::optional<Field> field = columns.next(); ++column) {
        seen_.at(column) |= class_of(*field);
        finite += std::isfinite(field->value) ? 1 : 0;
      }
      if (line_.empty() || finite > most_finite)
        std::tie(line_, most_finite) = std::pair(line, finite);
    }
  }

  /// The first of those with the most finite values.
  [[nodiscard]] std::string_view line() const { return line_; }

  /// A column that starts as "best inf" may be infinite or finite, but not NaN.
  [[nodiscard]] bool excuses(const ChangedField& change) const {
    return (class_of(change.before) | class_of(change.after)) != kFinite &&
           (seen_.at(change.column) & class_of(change.after)) != 0;
  }

 private:
  static constexpr std::uint8_t kFinite = 1;
  static constexpr std::uint8_t kInfinite = 2;
  static constexpr std::uint8_t kNaN = 4;

  static std::uint8_t class_of(const Field& field) {
    if (std::isnan(field.value)) return kNaN;
    return std::isinf(field.value) ? kInfinite : kFinite;
  }

  std::string_view line_;
  std::vector<std::uint8_t> seen_;  ///< The classes in each column.
};

/// Where first_out_of_step() is in one text.
struct Position {
  std::string_view rest;
  std::string_view line{};

  void advance() { line = take_line(rest); }

  /// Moves on to a line that has a partner. Nothing at the end.
  std::optional<Wording> find_paired(const Wordings& wordings, const TextNoise& noise) {
    for (; !line.empty(); advance()) {
      const std::optional<Wording> wording = wordings.of(line);
      if (wording && !noise.is_unsteady(wording->id)) return wording;
    }
    return std::nullopt;
  }
};

}  // namespace

void LineSet::add(std::string_view line) {
  starts_.resize(text_.size() / 2 + 1);
  starts_[(line.data() - text_.data()) / 2] = true;
  ++size_;
}

std::string_view LineSet::take_first() {
  if (size_ == 0) return {};
  --size_;
  while (!starts_[next_]) ++next_;
  // If the line starts a byte later, this one ends the line before it.
  std::string_view rest = text_.substr(2 * next_++);
  return take_line(rest);
}

void UnpairedLines::add(const LineGroup& before, const LineGroup& after, const TextNoise& noise) {
  if (before.size == after.size) return;
  const bool are_missing = before.size > after.size;
  const LineGroup& longer = are_missing ? before : after;
  const bool is_unsteady = noise.is_unsteady(longer.wording.id);
  if (is_unsteady && before.size > 0) return;
  GroupReader lines(longer);
  for (std::size_t row = 0; row < longer.size; ++row) {
    const std::string_view line = lines.next();
    if (row < std::min(before.size, after.size)) continue;
    if (!is_unsteady || has_non_finite(line, longer.wording))
      (are_missing ? missing : extra).add(line);
  }
}

bool has_non_finite(std::string_view line, const Wording& wording) {
  Columns columns(line, wording);
  while (const std::optional<Field> field = columns.next()) {
    if (is_non_finite(*field)) return true;
  }
  return false;
}

void for_each_change(const LineGroup& before, const LineGroup& after, const TextNoise& noise,
                     const std::function<void(const ChangedField&)>& visit) {
  if (before.size == 0 || after.size == 0) return;
  if (after.size == 1 && after.front == before.front) return;
  RowComparison rows{before.wording, noise, noise.of(before.wording.id)};
  // One line meets each column once, so only more of them could see what `visit` has learned.
  std::optional<std::deque<ColumnNoise>> copy;
  if (after.size > 1 && rows.columns.columns != nullptr) {
    const auto first =
        rows.columns.columns->begin() + static_cast<std::ptrdiff_t>(rows.columns.start);
    rows.columns = {
        &copy.emplace(first, first + static_cast<std::ptrdiff_t>(count_columns(before)))};
  }
  const auto visit_all = [&](const ChangedField& change) {
    visit(change);
    return true;
  };
  if (before.wording.mask != nullptr) visit_masked_non_finite(before, after, visit);
  if (!noise.is_unsteady(before.wording.id)) return pair_lines(before, after, rows, visit_all);
  const Yardstick yardstick(before);
  GroupReader lines(after);
  for (std::string_view line; !(line = lines.next()).empty();) {
    rows.in_line(yardstick.line(), line, [&](const ChangedField& change) {
      return yardstick.excuses(change) || visit_all(change);
    });
  }
}

std::optional<std::pair<std::string_view, std::string_view>> first_out_of_step(
    std::string_view before, std::string_view after, const Wordings& wordings,
    const TextNoise& noise) {
  Position first{before};
  Position second{after};
  do {
    first.advance();
    second.advance();
    if (first.line == second.line) continue;
    const std::optional<Wording> wording = first.find_paired(wordings, noise);
    const std::optional<Wording> other = second.find_paired(wordings, noise);
    if (!wording && !other) break;
    if (!wording || !other || wording->id != other->id ||
        !RowComparison{*wording, noise, noise.of(wording->id)}.in_line(
            first.line, second.line, [](const ChangedField&) { return false; })) {
      return std::pair(first.line, second.line);
    }
  } while (!first.line.empty());
  return std::nullopt;
}

}  // namespace strata::detail::hunting
