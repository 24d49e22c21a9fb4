// Tells a log's own rows, sound or damaged, from the lines that another program wrote between them.
// A damaged row that passed for another program's would change the replay, so doubt makes a row.
#pragma once

#include <string_view>

namespace strata::detail {

/// The cells of a line that lie under the header's columns. Those that it lacks are empty.
struct RowCells {
  std::string_view thread;
  std::string_view time;
  std::string_view action;
  std::string_view pointer;
  std::string_view size;
  bool is_full_width = false;
};

/// Whether any of the cells is what its column would hold.
bool resembles_row(const RowCells& cells);

/// Whether `line` holds an event anywhere, with any delimiter. It needs no header.
bool holds_event(std::string_view line);

/// Whether it is a header whose rows would be misread under the first, or is in another encoding.
bool starts_another_log(std::string_view line);

}  // namespace strata::detail
