#include "trace/log_lines.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "base/text.h"
#include "trace/cell_numbers.h"

namespace strata::detail {
namespace {

constexpr std::array<std::string_view, 4> kActions{"allocate", "free", "record_stream",
                                                   "allocate_failure"};

bool is_action(std::string_view cell) {
  return std::ranges::any_of(kActions, [cell](auto action) { return same_name(cell, action); });
}

bool is_handle(std::string_view cell) { return parse_handle(cell).problem == nullptr; }

/// Without its prefix, a pointer could be any program's number or a word such as "added".
bool is_plainly_pointer(std::string_view cell) { return is_handle(cell) && take_hex_prefix(cell); }

bool is_digits(std::string_view cell) {
  return !cell.empty() && std::ranges::all_of(cell, is_digit);
}

bool begins_like_clock(std::string_view cell) {
  return contains(cell, ":") && cell.find_first_not_of("0123456789:.") == std::string_view::npos;
}

/// In lower case, and without quotes or padding.
std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells;
  while (!line.empty()) {
    std::string cell(take_until(line, ",;\t|"));
    std::erase_if(cell, [](char letter) { return contains("\"'=", {&letter, 1}); });
    cells.push_back(fold_name(trim(cell)));
  }
  return cells;
}

}  // namespace

bool resembles_row(const RowCells& cells) {
  return is_action(cells.action) || is_plainly_pointer(cells.pointer) ||
         (cells.is_full_width && is_digits(cells.size)) ||
         (is_digits(cells.thread) && begins_like_clock(cells.time));
}

bool holds_event(std::string_view line) {
  const std::vector<std::string> cells = cells_of(line);
  if (std::ranges::any_of(cells, is_action) && std::ranges::any_of(cells, is_plainly_pointer)) {
    return true;
  }
  // Text with no line ending of its own runs into the row's first cell.
  for (std::size_t i = 0; i + 2 < cells.size(); ++i) {
    const auto ends_cell = [&](auto action) { return cells[i].ends_with(action); };
    if (std::ranges::any_of(kActions, ends_cell) && is_handle(cells[i + 1]) &&
        is_digits(cells[i + 2])) {
      return true;
    }
  }
  return false;
}

bool starts_another_log(std::string_view line) {
  const std::vector<std::string> cells = cells_of(line);
  const auto names = [&](const char* column) { return std::ranges::count(cells, column) != 0; };
  return (names("action") && names("pointer")) || line.find('\0') != std::string_view::npos;
}

}  // namespace strata::detail
