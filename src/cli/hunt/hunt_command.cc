// `strata hunt` finds the allocations whose uninitialized bytes change a program's results.
//
// search/ chooses which bytes each run poisons. program/ makes that run, compare/ tells whether its
// results differ by more than noise, and report/ puts the findings into words.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "base/status.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/hunt/program/injected_program.h"
#include "cli/hunt/report/hunt_report.h"
#include "cli/json.h"
#include "cli/overwrites.h"
#include "flags/option_values.h"
#include "flags/process_options.h"
#include "instrument/instrument.h"

namespace strata::detail {
namespace hunting {
namespace {

constexpr auto kHuntFlags = std::to_array<FlagSpec>({
    {"compare", "FILE", "Compare this file too, which every run must write. It can be repeated."},
    {"ignore", "REGEX", "Leave out the lines that match. It can be repeated."},
    {"tolerance", "X", "Numbers may differ by this part of their size, such as 1e-5 or 1%."},
    {"abs_tolerance", "X", "Numbers may differ by this much more."},
    {"fills", "A,B,...", "The baseline byte, then the others to try. The default is 0,0xff,0x7b."},
    {"timeout", "SECONDS",
     "Take a longer run as a hang. The default is ten times the baseline's time, plus 10."},
    {"max_runs", "N", "Stop after this many runs, and report what is known."},
    {"before_each", "COMMAND", "Run this shell command before each run, to reset state."},
    {"json", "", "Print the report as one JSON object."},
    {"quiet", "", "Show no progress on standard error."},
});

[[noreturn]] void refuse(std::string_view flag, std::string_view range, std::string_view text) {
  fail(Status::kInvalidValue,
       "--" + std::string(flag) + " must be " + std::string(range) + ", not " + quote(text));
}

double tolerance_from(const Arguments& arguments, std::string_view flag, bool is_relative) {
  const auto text = arguments.value(flag);
  if (!text) return 0;
  const auto number =
      is_relative ? parse_fraction(bare_value(*text)) : parse_all<double>(bare_value(*text));
  // A relative tolerance of 1 would accept nearly any number.
  if (!number || !(*number >= 0 && *number < (is_relative ? 1 : HUGE_VAL))) {
    refuse(flag, is_relative ? "at least 0 and below 1" : "a number, 0 or more", *text);
  }
  return *number;
}

std::optional<Seconds> timeout_from(const Arguments& arguments) {
  const auto text = arguments.value("timeout");
  if (!text) return std::nullopt;
  const std::string_view value = bare_value(*text);
  const std::size_t unit_start = value.find_last_of("0123456789.") + 1;
  const std::string unit = fold_name(trim(value.substr(unit_start)));
  const auto number = parse_all<double>(value.substr(0, unit_start));
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits{
      {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}}};
  for (const auto& [name, seconds] : kUnits) {
    if (unit == name && number && *number > 0) return Seconds(*number * seconds);
  }
  refuse("timeout", "a time above 0, such as 90, 500ms, 5m or 2h", *text);
}

std::vector<std::uint8_t> parse_fills(const std::string& text) {
  constexpr std::string_view kRange = "two or more different bytes, such as 0,255,0x7b";
  std::vector<std::uint8_t> fills;
  for (std::string_view rest = bare_value(text); !rest.empty();) {
    const std::size_t comma = std::min(rest.find(','), rest.size());
    const auto fill = parse_integer(trim(rest.substr(0, comma)));
    if (!fill || *fill < 0 || *fill > 255 || std::count(fills.begin(), fills.end(), *fill) != 0) {
      refuse("fills", kRange, text);
    }
    fills.push_back(*fill);
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
  if (fills.size() < 2) refuse("fills", kRange, text);
  return fills;
}

HuntSettings hunt_settings(const Arguments& arguments) {
  HuntSettings settings;
  settings.rules = {{tolerance_from(arguments, "tolerance", true),
                     tolerance_from(arguments, "abs_tolerance", false)},
                    LineFilter(arguments.values("ignore"))};
  if (const auto text = arguments.value("fills")) settings.fills = parse_fills(*text);
  if (const auto text = arguments.value("max_runs")) {
    const auto count = parse_integer(bare_value(*text));
    if (!count || *count < 1) refuse("max_runs", "a whole number, 1 or more", *text);
    settings.max_runs = *count;
  }
  return settings;
}

/// The watch is used if it can be, unless the user has turned it off. If they have turned it on, it
/// must be there.
std::optional<std::string> why_not_watched() {
  const Options options = Options::from_process();
  const OptionSetting setting = process_option(*find_option("watch"));
  if (!options.watch && setting.source != OptionSource::kDefault) return "the watch is turned off.";
  std::optional<std::string> reason = why_no_watch(options);
  if (reason && options.watch) fail(Status::kNotSupported, *reason);
  return reason;
}

ProgramSettings program_settings(const Arguments& arguments) {
  arguments.apply_allocator_flags();
  ProgramSettings settings{arguments.operands(),        arguments.allocator_variables(),
                           arguments.values("compare"), arguments.value("before_each"),
                           timeout_from(arguments),     why_not_watched()};
  // Only one run is watched.
  std::erase_if(settings.allocator_variables,
                [](const std::string& variable) { return variable.starts_with("STRATA_WATCH="); });
  refuse_trace_over_program_inputs(arguments);
  for (const std::string& path : settings.compared_files) {
    if (path.empty()) refuse("compare", "a file's path", path);
    refuse_overwrite(trace_file_option(), {path, "--compare's file"});
  }
  for (const std::string_view own :
       {"alloc_fill_value", "alloc_fill_baseline", "alloc_fill_sites", "report_dir"}) {
    for (const std::string& variable : settings.allocator_variables) {
      if (fold_name(variable).starts_with("strata_" + std::string(own) + "=")) {
        fail(Status::kInvalidValue,
             "the hunt sets --" + std::string(own) + " itself; choose its fills with --fills");
      }
    }
  }
  return settings;
}

void show_progress(HuntSettings& settings, bool& line_is_open) {
  settings.on_start = [&line_is_open](std::uint64_t run, const std::string& purpose) {
    std::fprintf(stderr, "run %s: %s ... ", std::to_string(run).c_str(), purpose.c_str());
    line_is_open = true;
  };
  settings.on_result = [&line_is_open](const std::string& result) {
    std::fprintf(stderr, "%s\n", result.c_str());
    line_is_open = false;
  };
}

int run_hunt(const Arguments& arguments) {
  HuntSettings settings = hunt_settings(arguments);
  InjectedProgram program(program_settings(arguments));
  bool line_is_open = false;
  if (!arguments.is_on("quiet")) show_progress(settings, line_is_open);

  prepare_to_run_children();
  HuntResult result = hunt(program, settings);
  if (!arguments.is_on("quiet")) {
    std::fprintf(stderr, "%s%s\n", line_is_open ? "stopped\n" : "", program.notice().c_str());
  }
  program.add_notes(result.verdict == HuntResult::Verdict::kDependsOnFill, result.notes);

  const HuntReport report = make_report(result, program);
  std::fputs((arguments.is_on("json") ? hunt_as_json(report) : report_as_text(report)).c_str(),
             stdout);
  if (result.verdict == HuntResult::Verdict::kClean) return kExitSuccess;
  return result.verdict == HuntResult::Verdict::kDependsOnFill ? kExitFinding : kExitError;
}

}  // namespace
}  // namespace hunting

const Command kHuntCommand{
    .name = "hunt",
    .summary = "Find the allocations whose uninitialized bytes change a program's results.",
    .operands = Operands::kProgram,
    .flags = hunting::kHuntFlags,
    .example = "strata hunt --compare=out.csv --ignore='^host' -- ./solver --steps=10",
    .run = hunting::run_hunt,
};

}  // namespace strata::detail
