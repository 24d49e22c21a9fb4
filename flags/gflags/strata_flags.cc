// libstrata_flags. Linking it registers a gflags flag for each option and sends Strata's messages
// to glog. The application parses its command line and initialises glog, as it always did.
//
// Options other than switches are string flags, so Strata's parser reads them and they take the
// same spellings as the variables do. A validator passes each new value on.
#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "flags/command_line.h"
#include "strata/log.h"
#include "strata/options.h"
#include "strata/types.h"

namespace strata::detail {
namespace {

constexpr const char* kHelpSection = "strata";
constexpr int kFillVerbosity = 1;

/// The storage that gflags reads and writes, under its own lock. `spec` holds a string flag's.
struct Flag {
  CommandLineFlag spec;
  bool on = false;
  bool on_by_default = false;
  bool was_set = false;
};

/// Never destroyed, because gflags keeps pointers into it.
std::deque<Flag>& flags() {
  static auto* const instance = new std::deque<Flag>;
  return *instance;
}

Flag* find_flag(std::string_view name) {
  const auto found = std::find_if(flags().begin(), flags().end(),
                                  [&](const Flag& flag) { return flag.spec.name == name; });
  return found == flags().end() ? nullptr : &*found;
}

bool pass_on(const char* name, std::string_view value) {
  try {
    set_command_line_option(name, value);
    return true;
  } catch (const std::exception& error) {
    // gflags' own message says only that validation failed.
    std::fprintf(stderr, "ERROR: %s\n", error.what());
    return false;
  }
}

// After parsing, gflags also validates each flag that was not given. That must not count as a
// setting, or the default would override the environment.

bool on_text(const char* name, const std::string& value) {
  const bool is_new_value = &value != &find_flag(name)->spec.value;
  return !is_new_value || pass_on(name, value);
}

bool on_switch(const char* name, bool value) {
  // A switch starts at the environment's value, so setting it to that value changes nothing.
  Flag& flag = *find_flag(name);
  flag.was_set = flag.was_set || value != flag.on;
  return !flag.was_set || pass_on(name, value ? "true" : "false");
}

void register_flag(CommandLineFlag spec) {
  // A name that the application has taken stays its own. gflags would exit on a second definition.
  if (std::string taken; gflags::GetCommandLineOption(spec.name.c_str(), &taken)) return;
  Flag& flag = flags().emplace_back();
  flag.on = spec.value == "true";
  flag.on_by_default = spec.default_value == "true";
  flag.spec = std::move(spec);
  const auto define = [&](auto* value, auto* default_value, auto* validator) {
    [[maybe_unused]] const gflags::FlagRegisterer registerer(
        flag.spec.name.c_str(), flag.spec.help.c_str(), kHelpSection, value, default_value);
    gflags::RegisterFlagValidator(value, validator);
  };
  if (flag.spec.is_switch) {
    define(&flag.on, &flag.on_by_default, on_switch);
  } else {
    define(&flag.spec.value, &flag.spec.default_value, on_text);
  }
}

/// Only a bool flag can be given as a bare --name, and gflags rejects =ON for one before any
/// validator sees it. So the argument is respelt as =true before the application parses it. The
/// switch is also marked as given, since a validator cannot tell --noname from one left at auto.
void respell_switch(char*& argument) {
  const std::string_view text = argument;
  const std::size_t start = text.find_first_not_of('-');
  const std::size_t equals = text.find('=');
  if (start == 0 || start > 2) return;
  std::string name(text.substr(start, equals - start));
  std::replace(name.begin(), name.end(), '-', '_');
  Flag* flag = find_flag(name.starts_with("no") ? name.substr(2) : name);
  if (flag == nullptr || !flag->spec.is_switch) return;
  flag->was_set = true;
  if (equals == std::string_view::npos) return;
  try {
    static auto* const respelt = new std::deque<std::string>;
    Options scratch;
    scratch.set(name, text.substr(equals + 1));
    argument = respelt->emplace_back("--" + name + "=" + scratch.get(name)).data();
  } catch (const Error&) {
    return;  // gflags will report it.
  }
}

void log_to_glog(LogLevel level, const char* message) {
  if (level == LogLevel::kWarning) {
    LOG(WARNING) << message;
  } else {
    VLOG(kFillVerbosity) << message;
  }
}

[[gnu::constructor]] void install([[maybe_unused]] int argc, [[maybe_unused]] char** argv) {
  set_log_sink(log_to_glog, LogLevel::kVerbose);
  for (CommandLineFlag& spec : command_line_flags()) register_flag(std::move(spec));
#ifdef __GLIBC__  // Other C libraries give a constructor no arguments.
  for (char*& argument : std::span(argv, argc)) {
    if (std::string_view(argument) == "--") break;
    respell_switch(argument);
  }
#endif
}

}  // namespace
}  // namespace strata::detail
