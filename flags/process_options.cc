#include "flags/process_options.h"

#include <atomic>
#include <mutex>
#include <optional>

#include "base/fork_handlers.h"
#include "base/status.h"
#include "flags/environment.h"

namespace strata::detail {
namespace {

constinit std::mutex writer_mutex;
/// Never held across a call out of this file.
constinit std::mutex overrides_mutex;

[[gnu::constructor(kFirstConstructor)]] void keep_overrides_whole_in_children() {
  hold_across_forks<overrides_mutex>();
}

/// The latest value from the strongest source that has given one. Hold overrides_mutex.
OptionSetting& override_of(const OptionSpec& option) {
  // Never destroyed, because the first allocation may come from a static destructor.
  static auto* const overrides = new std::vector<OptionSetting>(option_table().size());
  return (*overrides)[&option - option_table().data()];
}

std::atomic<OptionListener> option_listener{nullptr};

std::string canonical(const OptionSpec& option, std::string_view value) {
  Options scratch;
  scratch.set(option.name, value);
  return option.type.print(scratch);
}

/// The value is not checked, so that a bad one does no harm while another source overrides it.
OptionSetting strongest_setting(const OptionSpec& option) {
  OptionSetting setting{&option, option.type.print(Options{}), OptionSource::kDefault};
  if (auto value = read_variable(strata_variable(option))) {
    setting = {&option, *value, OptionSource::kStrataVariable};
  } else if (auto fallback = read_variable(flags_variable(option))) {
    setting = {&option, *fallback, OptionSource::kFlagsVariable};
  }
  const std::lock_guard lock(overrides_mutex);
  const OptionSetting& recorded = override_of(option);
  return recorded.option != nullptr && recorded.source >= setting.source ? recorded : setting;
}

}  // namespace

void set_process_option(std::string_view name, std::string_view value, OptionSource source) {
  const OptionSpec& option = option_named(name);
  const OptionSetting setting{&option, canonical(option, value), source};
  const std::lock_guard writer_lock(writer_mutex);
  const OptionListener listener = option_listener;
  if (listener != nullptr && source >= strongest_setting(option).source) {
    listener(option.name, setting.value);
  }
  const std::lock_guard lock(overrides_mutex);
  OptionSetting& recorded = override_of(option);
  if (source >= recorded.source) recorded = setting;
}

void set_option_listener(OptionListener listener) { option_listener = listener; }

std::mutex& option_writer_mutex() { return writer_mutex; }

OptionSetting process_option(const OptionSpec& option) {
  OptionSetting setting = strongest_setting(option);
  try {
    setting.value = canonical(option, setting.value);
  } catch (const Error& error) {
    fail(Status::kInvalidValue, describe_source(option, setting.source) + ": " + error.what());
  }
  return setting;
}

std::vector<OptionSetting> list_process_options() {
  static std::atomic<bool> warned{false};
  if (!warned.exchange(true)) warn_of_misspelt_variables();
  std::vector<OptionSetting> settings;
  for (const OptionSpec& option : option_table()) settings.push_back(process_option(option));
  return settings;
}

std::string describe_source(const OptionSpec& option, OptionSource source) {
  switch (source) {
    case OptionSource::kFlagsVariable:
      return flags_variable(option);
    case OptionSource::kStrataVariable:
      return strata_variable(option);
    case OptionSource::kCommandLine:
      return "command line";
    case OptionSource::kProgram:
      return "program";
    case OptionSource::kDefault:
      break;
  }
  return "default";
}

}  // namespace strata::detail

strata::Options strata::Options::from_process() {
  Options options;
  for (const auto& setting : detail::list_process_options()) {
    options.set(setting.option->name, setting.value);
  }
  return options;
}
