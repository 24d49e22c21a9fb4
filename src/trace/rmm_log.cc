// Reads the CSV log of RMM's logging_resource_adaptor, and Strata's extension of it.
#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <utility>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "platform/driver.h"
#include "trace/cell_numbers.h"
#include "trace/csv_reader.h"
#include "trace/detail_reader.h"
#include "trace/log_lines.h"
#include "trace/places.h"
#include "trace/tag_cell.h"
#include "trace/trace.h"
#include "trace/trace_builder.h"

namespace strata::detail {
namespace {

enum Column : std::uint8_t {
  kAction,
  kPointer,
  kSize,
  kStream,
  kTime,
  kPlace,
  kReserved,
  kSite,
  kStack,
  kVersion,
  kThread,
  kTag,
  kResident,
  kSleeping
};
constexpr std::array<std::string_view, 14> kColumns{
    "action", "pointer", "size",    "stream", "time", "place",    "reserved",
    "site",   "stack",   "version", "thread", "tag",  "resident", "sleeping"};
constexpr std::size_t kRequiredColumns = kTime;
constexpr std::uint32_t kFirstVersion = 1;
constexpr std::uint32_t kFirstVersionWithTags = 2;
constexpr std::uint32_t kLatestVersion = 2;

std::optional<TraceAction> sleep_or_wake(std::string_view action) {
  if (same_name(action, "sleep")) return TraceAction::kSleep;
  if (same_name(action, "wake")) return TraceAction::kWake;
  return std::nullopt;
}

std::uint64_t value_of(CellNumber number, const CsvReader& csv, Column column) {
  if (number.problem == nullptr) return number.value;
  fail(Status::kInvalidValue, "the " + std::string(kColumns.at(column)) + " " +
                                  quote(csv.cell(column)) + " " + number.problem);
}

class LogReader {
 public:
  LogReader(CsvReader& csv, const TraceLimits& limits, bool wants_details)
      : csv_(csv),
        // RMM's own logs may have been given any other columns.
        extended_(csv.has_column(kVersion) && csv.has_column(kPlace)),
        wants_details_(wants_details),
        sizes_(csv.delimiter()),
        details_(limits),
        builder_(limits, wants_details) {
    csv.drop_cut_off_row([this] { return looks_cut_off(); });
    csv.skip_foreign_lines([this](std::string_view text) { return is_own_row(text); });
  }

  void add_row() {
    if (extended_) check_version();
    const std::string_view action = csv_.cell(kAction);
    if (same_name(action, "allocate")) return builder_.add_allocation(read_row());
    if (same_name(action, "free")) return builder_.add_free(read_row());
    if (extended_ && same_name(action, "record_stream")) {
      return builder_.add_recorded_stream(read_row());
    }
    if (const auto change = sleep_or_wake(action); change && has_tags()) {
      return builder_.add_sleep_or_wake(*change, read_row());
    }
    if (!same_name(action, "allocate_failure")) {
      fail(Status::kInvalidValue, "the action " + quote(action) + " is not allocate, free" +
                                      (extended_ ? ", record_stream" : "") +
                                      (has_tags() ? ", sleep, wake" : "") + " or allocate failure");
    }
    if (extended_ && wants_details_) read_site();  // It may be the one row with this site's stack.
    builder_.add_failed_allocation();
  }

  Trace finish() && {
    Trace trace = std::move(builder_).finish();
    trace.version = extended_ ? version_.value_or(kFirstVersion) : 0;
    trace.sites = std::move(details_.sites());
    trace.skipped.cut_off_line = csv_.cut_off_line();
    trace.skipped.foreign_lines = csv_.foreign_lines();
    trace.skipped.first_foreign_line = csv_.first_foreign_line();
    return trace;
  }

 private:
  std::uint64_t count(Column column) {
    return value_of(sizes_.parse(csv_.cell(column)), csv_, column);
  }
  std::optional<std::uint64_t> count_if_given(Column column) {
    return csv_.cell(column).empty() ? std::nullopt : std::optional(count(column));
  }
  std::uint64_t handle(Column column) {
    return value_of(parse_handle(csv_.cell(column)), csv_, column);
  }
  std::uint32_t read_site() { return details_.site(csv_.cell(kSite), csv_.cell(kStack)); }

  /// In an older trace, such columns are the user's own, and such actions another program's words.
  [[nodiscard]] bool has_tags() const { return version_ >= kFirstVersionWithTags; }

  [[nodiscard]] bool is_own_row(std::string_view text) const {
    return resembles_row({csv_.cell(kThread), csv_.cell(kTime), csv_.cell(kAction),
                          csv_.cell(kPointer), csv_.cell(kSize), csv_.is_full_width()}) ||
           (has_tags() && sleep_or_wake(csv_.cell(kAction))) || holds_event(text) ||
           starts_another_log(text);
  }

  /// RMM buffers its log, so that of a program which crashed ends at any byte.
  [[nodiscard]] bool looks_cut_off() const {
    if (extended_) return csv_.cell(kVersion).empty();
    const std::string_view cell = csv_.cell(kStream);
    if (cell.empty() || !csv_.ends_row(kStream)) return cell.empty();
    const CellNumber stream = parse_handle(cell);
    const std::vector<std::uint64_t>& known = builder_.streams();
    if (stream.problem != nullptr) return cell == "0x";
    return std::find(known.begin(), known.end(), stream.value) == known.end() &&
           std::any_of(known.begin(), known.end(), [&](std::uint64_t other) {
             return format_address(other).starts_with(cell);
           });
  }

  void check_version() {
    if (csv_.cell(kVersion).empty()) {
      fail(Status::kInvalidValue, "the row has no version; it may be cut off");
    }
    const std::uint64_t version = count(kVersion);
    if (version < kFirstVersion || version > kLatestVersion) {
      fail(Status::kInvalidValue,
           "this release of Strata reads traces of versions " + std::to_string(kFirstVersion) +
               " to " + std::to_string(kLatestVersion) + ", not " + quote(csv_.cell(kVersion)));
    }
    if (version != version_.value_or(version)) {
      fail(Status::kInvalidValue, "this row is of version " + std::to_string(version) +
                                      ", but those above it are of version " +
                                      std::to_string(*version_));
    }
    version_ = static_cast<std::uint32_t>(version);
    if (has_tags() && !csv_.has_column(kTag)) {
      fail(Status::kInvalidValue,
           "the header lacks the column tag, which version " + std::to_string(version) + " needs");
    }
  }

  std::uint8_t read_place() {
    if (!extended_) return 0;
    const auto name = canonical_place(csv_.cell(kPlace));
    if (!name) {
      fail(Status::kInvalidValue,
           "the place " + quote(csv_.cell(kPlace)) + " is not cpu, pinned, managed or gpu:N");
    }
    return builder_.place_index(*name);
  }

  /// The cell matters for no other stream, so only here must it be a number.
  std::optional<std::uint64_t> thread_that_owns(std::uint64_t stream) {
    if (stream != address_of(per_thread_stream()) || !csv_.has_column(kThread)) return std::nullopt;
    const CellNumber thread = sizes_.parse(csv_.cell(kThread));
    if (thread.problem == nullptr) return thread.value;
    fail(Status::kInvalidValue, "the thread " + quote(csv_.cell(kThread)) +
                                    " is not an exact number, which the per-thread stream needs");
  }

  TraceBuilder::Row read_row() {
    TraceDetail detail{.address = handle(kPointer)};
    if (wants_details_) detail.time_ns = details_.time(csv_.cell(kTime));
    if (wants_details_ && extended_) detail.site = read_site();
    const std::uint64_t bytes = count(kSize);
    const std::uint64_t stream = handle(kStream);
    const std::uint8_t place = read_place();
    if (wants_details_ && extended_) {
      // The rows of the driver's own blocks leave it out.
      if (!csv_.cell(kReserved).empty()) reserved_.at(place) = count(kReserved);
      detail.reserved_bytes = reserved_.at(place);
    }
    TraceBuilder::Row row{csv_.line_number(),      bytes, stream, place, detail,
                          thread_that_owns(stream)};
    if (has_tags()) row.tag = parse_tag_cell(csv_.cell(kTag));
    if (wants_details_ && !row.tag.empty()) {
      row.resident_bytes = count_if_given(kResident);
      row.sleeping_bytes = count_if_given(kSleeping);
    }
    return row;
  }

  const CsvReader& csv_;
  const bool extended_;
  const bool wants_details_;
  std::optional<std::uint32_t> version_;  // The first row's.
  CountParser sizes_;
  DetailReader details_;
  TraceBuilder builder_;
  std::array<std::uint64_t, UINT8_MAX + 1> reserved_{};  // By place.
};

Trace read_rows(CsvReader& csv, const TraceLimits& limits, bool wants_details) {
  LogReader reader(csv, limits, wants_details);
  bool has_rows = false;
  for (; csv.next_row(); has_rows = true) {
    try {
      reader.add_row();
    } catch (const Error& error) {
      csv.fail_at(csv.line_number(), error.what());
    }
  }
  if (!has_rows && csv.foreign_lines() != 0) {
    csv.fail_at(csv.first_foreign_line(),
                "neither this line nor any after it is a row with the header's columns");
  }
  return std::move(reader).finish();
}

Trace read_log(const std::string& path, const TraceLimits& limits, bool wants_details) {
  CsvReader csv(path, limits, kColumns, kRequiredColumns, holds_event);
  // Sorting a sheet can move the header down, and the rows above it must not pass for a title.
  if (csv.row_above_header() != 0) {
    csv.fail_at(csv.row_above_header(), "this event comes before the header");
  }
  try {
    return read_rows(csv, limits, wants_details);
  } catch (const std::bad_alloc&) {
    csv.fail_at(csv.line_number(), "the trace does not fit in this machine's memory");
  }
}

}  // namespace

Trace read_trace(const std::string& path, const TraceLimits& limits) {
  return read_log(path, limits, false);
}

Trace read_detailed_trace(const std::string& path, const TraceLimits& limits) {
  return read_log(path, limits, true);
}

}  // namespace strata::detail
