#include "cli/run/check_flags.h"

#include <cstdio>
#include <filesystem>

#include "base/status.h"
#include "base/text.h"
#include "checks/report/suppressions.h"
#include "cli/run/findings_formats.h"
#include "cli/whole_file.h"
#include "flags/environment.h"
#include "flags/option_values.h"
#include "instrument/instrument.h"
#include "tally/run_variables.h"
#include "trace/line_reader.h"

namespace strata::detail {
namespace {

[[noreturn]] void refuse(const std::string& problem) { fail(Status::kInvalidValue, problem); }

void refuse_flags_that_would_do_nothing(const Arguments& arguments, const Options& options) {
  const auto is_given = [&](const std::string& flag) {
    return !bare_value(arguments.value(flag).value_or("")).empty();
  };
  if (is_given("watch_kernels") && !options.watch) refuse("--watch_kernels needs --watch");
  if (has_checks(options)) return;
  const std::string needs = " needs a check, such as --check or --watch";
  for (const std::string flag : {"suppressions", "findings_json", "findings_sarif"}) {
    if (is_given(flag)) refuse(std::string("--").append(flag).append(needs));
  }
  if (arguments.is_on("leaks_are_warnings")) refuse("--leaks_are_warnings" + needs);
}

FileInUse suppressions_file(const Arguments& arguments) {
  const std::string variable = read_variable(kSuppressionsVariable).value_or("");
  return {std::string(bare_value(arguments.value("suppressions").value_or(variable))),
          "the file of suppressions"};
}

/// The processes read a copy. That is UTF-8, whatever folder they are in and even if the user's
/// file is a pipe.
std::string checked_copy_of_suppressions(const std::string& path, const std::string& scratch) {
  if (path == "-")
    refuse("the suppressions cannot come from standard input, which is the program's");
  LineReader reader(path, {.text_bytes = Suppressions::kLargestFile / 2});
  std::string text;
  while (const auto line = reader.next()) text.append(*line).append("\n");
  const Suppressions parsed(text, path);
  std::string copy = scratch + "/suppressions";
  write_whole_file(copy, text);
  return copy;
}

}  // namespace

bool switch_or_variable(const Arguments& arguments, std::string_view flag, const char* variable) {
  return arguments.value(flag) ? arguments.is_on(flag) : read_switch_variable(variable);
}

CheckFlags::CheckFlags(const Arguments& arguments, const Options& options,
                       const std::string& scratch)
    : suppressions_(suppressions_file(arguments)) {
  refuse_flags_that_would_do_nothing(arguments, options);
  refuse_overwrite(trace_file_option(), suppressions_);
  if (!has_checks(options)) return;
  leaks_are_warnings_ =
      switch_or_variable(arguments, "leaks_are_warnings", kLeaksAreWarningsVariable);
  add_output(arguments, "findings_json", findings_as_json);
  add_output(arguments, "findings_sarif", findings_as_sarif);
  empty_outputs();

  if (const auto reason = options.watch ? why_no_watch(options) : std::nullopt) refuse(*reason);
  if (const auto patterns = arguments.value("watch_kernels")) {
    variables_.push_back(kWatchKernelsVariable + ("=" + *patterns));
  }
  const std::string& path = suppressions_.path;
  variables_.push_back(kSuppressionsVariable + std::string("=") +
                       (path.empty() ? "" : checked_copy_of_suppressions(path, scratch)));
}

void CheckFlags::add_output(const Arguments& arguments, const std::string& flag,
                            std::string (*format)(const CheckedRun&)) {
  const FileInUse file{std::string(bare_value(arguments.value(flag).value_or(""))), "--" + flag};
  const std::string& path = file.path;
  if (path.empty()) return;
  // By the time that there is something to write, only the program has these.
  if (path == "-" || path == "/dev/stdout" || path.starts_with("/dev/fd/") ||
      path.starts_with("/proc/self/fd/")) {
    refuse(file.role + " cannot write to " + quote(path) +
           ", because open files go to the program; name a file");
  }
  refuse_overwrite_of_program_inputs(file, arguments);
  for (const FileInUse& other :
       {suppressions_, FileInUse{trace_file_option().path, "the trace"}, standard_output(),
        FileInUse{"/proc/self/fd/2", "standard error"}}) {
    refuse_overwrite(file, other);
  }
  for (const Output& other : outputs_) {
    refuse_overwrite(file, {other.file.path, "the file of " + other.file.role});
  }
  outputs_.push_back({file, format});
}

void CheckFlags::empty_outputs() const {
  for (const Output& output : outputs_) {
    std::error_code missing;  // A pipe's reader would take a close for the end.
    if (!std::filesystem::is_other(output.file.path, missing))
      write_whole_file(output.file.path, "");
  }
}

bool CheckFlags::write_outputs(const CheckedRun& run) const {
  bool all_written = true;
  for (const Output& output : outputs_) {
    try {
      write_whole_file(output.file.path, output.format(run));
    } catch (const Error& error) {
      std::fprintf(stderr, "strata: %s\n", error.what());
      all_written = false;
    }
  }
  return all_written;
}

}  // namespace strata::detail
