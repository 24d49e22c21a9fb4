// The options of the whole process: where each value comes from, and which source wins.
// These functions are thread-safe, and can be called before main() and during exit.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "flags/option_table.h"
#include "strata/options.h"

namespace strata::detail {

/// Each source overrides those before it.
enum class OptionSource : std::uint8_t {
  kDefault,
  kFlagsVariable,
  kStrataVariable,
  kCommandLine,
  kProgram,
};

/// Throws an Error that names the first option that is out of its range, and the range.
void validate(const Options& options);

/// Whether `name` is an option that can change while an allocator runs.
bool is_runtime_option(std::string_view name);

/// Records a value for Options::from_process(). Throws Error for an unknown name or a bad value.
void set_process_option(std::string_view name, std::string_view value, OptionSource source);

/// Told each value that set_process_option() is about to record and that no other source
/// overrides, spelt as Options::get() would. The value may be the one already in effect. If the
/// listener throws, nothing is recorded. It must not call set_process_option().
using OptionListener = void (*)(std::string_view name, std::string_view value);
void set_option_listener(OptionListener listener);

/// Held across the listener's call, so that it hears values in the order they are recorded. A fork
/// must take it before the locks that the listener takes.
std::mutex& option_writer_mutex();

struct OptionSetting {
  const OptionSpec* option = nullptr;
  std::string value;
  OptionSource source = OptionSource::kDefault;
};

/// The value that wins for `option`. Throws an Error that names the variable if it is a bad one.
OptionSetting process_option(const OptionSpec& option);

/// process_option() for the whole table. The first call warns of misspelt variables.
std::vector<OptionSetting> list_process_options();

/// "default", "command line", "program" or the variable's name.
std::string describe_source(const OptionSpec& option, OptionSource source);

}  // namespace strata::detail
