#include "cli/overwrites.h"

#include <elf.h>

#include <filesystem>
#include <fstream>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "flags/environment.h"
#include "flags/process_options.h"

namespace strata::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStandardInput = "/proc/self/fd/0";

/// A device or a pipe loses nothing to a write.
bool is_same_file(const fs::path& first, const fs::path& second) {
  std::error_code error;
  if (fs::exists(first, error)) {
    return fs::is_regular_file(first, error) && fs::equivalent(first, second, error);
  }
  const fs::path place = fs::weakly_canonical(fs::absolute(first, error), error);
  return !place.empty() && place == fs::weakly_canonical(fs::absolute(second, error), error);
}

bool is_a_program(const fs::path& path) {
  std::error_code error;
  std::string start(4, '\0');
  if (fs::is_regular_file(path, error)) std::ifstream(path).read(start.data(), std::ssize(start));
  return start == ELFMAG || start.starts_with("#!");
}

std::vector<FileInUse> possible_inputs(const std::vector<std::string>& command) {
  const std::string& program = command.front();
  std::vector<FileInUse> inputs{{kStandardInput, "standard input"}, {program, "the program"}};
  const std::string search_path = contains(program, "/") ? "" : read_variable("PATH").value_or("");
  for (std::string_view folders = search_path; !folders.empty();) {
    inputs.push_back({fs::path(take_until(folders, ":")) / program, "the program"});
  }
  for (std::size_t i = 1; i < command.size(); ++i) {
    const std::string role = "the program's argument " + quote(command[i]);
    inputs.push_back({command[i], role});
    const std::size_t equals = command[i].find('=');
    if (equals != std::string::npos) inputs.push_back({command[i].substr(equals + 1), role});
  }
  return inputs;
}

}  // namespace

FileInUse standard_output() { return {"/proc/self/fd/1", "standard output"}; }

FileInUse trace_operand(const Arguments& arguments) {
  const std::string& path = arguments.operands().front();
  return {path == "-" ? kStandardInput : path, "the trace itself"};
}

FileInUse trace_file_option() {
  const OptionSpec& option = option_named("trace_file");
  const OptionSetting setting = process_option(option);
  return {setting.value, setting.source == OptionSource::kCommandLine
                             ? "--trace_file"
                             : describe_source(option, setting.source)};
}

void refuse_overwrite(const FileInUse& output, const FileInUse& input) {
  if (output.path.empty() || input.path.empty() || !is_same_file(output.path, input.path)) return;
  fail(Status::kInvalidValue,
       output.role + " names " + input.role + ", which it would overwrite; choose another file");
}

void refuse_overwrite_of_program_inputs(const FileInUse& output, const Arguments& arguments) {
  std::error_code error;
  if (!fs::exists(output.path, error)) return;  // A wrapper may be told where the file will be.
  for (const FileInUse& input : possible_inputs(arguments.operands())) {
    refuse_overwrite(output, input);
  }
  // A flag that lacks its value takes the program for it.
  if (is_a_program(output.path)) {
    refuse_overwrite(output, {output.path, "a program, " + quote(output.path)});
  }
}

void refuse_trace_over_program_inputs(const Arguments& arguments) {
  refuse_overwrite_of_program_inputs(trace_file_option(), arguments);
}

}  // namespace strata::detail
