#include "checks/report/suppressions.h"

#include <fnmatch.h>

#include <algorithm>
#include <fstream>

#include "base/errno_text.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "flags/environment.h"
#include "flags/option_values.h"
#include "sites/frame_names.h"
#include "sites/kernel_name.h"
#include "tally/run_variables.h"

namespace strata::detail {
namespace {

using Condition = Suppressions::Condition;
using Key = Suppressions::Key;

constexpr auto kKeys = std::to_array<std::string_view>({"kind", "file", "function", "kernel"});
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

[[noreturn]] void refuse(const std::string& problem) { fail(Status::kInvalidValue, problem); }

/// A name that was copied from a report matches itself, though it may have brackets.
bool matches(const std::string& pattern, const std::string& text) {
  return !text.empty() && (pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0);
}

/// Whether it matches `text`, or what follows one of its separators.
bool matches_end(const std::string& pattern, std::string text, std::string_view separator) {
  while (!matches(pattern, text)) {
    const std::size_t at = text.find(separator);
    if (at >= text.find('<')) return false;  // Those in template arguments do not count.
    text.erase(0, at + separator.size());
  }
  return true;
}

// Nearly every stack has frames in an installation's lib/, which a user's "lib/" does not mean.
bool matches_source(const std::string& pattern, const std::string& path) {
  const std::size_t installed = path.rfind("/lib/python");
  return matches(pattern, path) ||
         matches_end(pattern,
                     installed == std::string::npos ? path : path.substr(path.find('p', installed)),
                     "/");
}

bool matches_binary(const std::string& pattern, const std::string& path) {
  return matches(pattern, path) || matches(pattern, path.substr(path.rfind('/') + 1));
}

bool holds_for(const Condition& condition, const Location& frame) {
  const std::string& pattern = condition.pattern;
  if (condition.key == Key::kFunction) return matches_end(pattern, frame.function, "::");
  return matches_source(pattern, frame.file) || matches_binary(pattern, frame.module) ||
         (frame.line != 0 &&
          matches_source(pattern, frame.file + ":" + std::to_string(frame.line)));
}

bool holds_for(const Condition& condition, const FindingReport& report) {
  const std::string& pattern = condition.pattern;
  if (condition.key == Key::kKind) return matches(pattern, fold_name(report.kind));
  if (condition.key == Key::kKernel) {
    if (report.launch() == nullptr) return false;
    const std::string& symbol = report.launch()->kernel;
    return matches_end(pattern, readable_name(symbol), "::") ||
           matches_end(pattern, short_kernel_name(symbol), "::") ||
           matches(pattern, demangle(symbol)) || matches(pattern, symbol);
  }
  return std::ranges::any_of(report.stacks(), [&](const LabelledStack& labelled) {
    return std::ranges::any_of(labelled.stack->frames,
                               [&](const Location& frame) { return holds_for(condition, frame); });
  });
}

std::string_view leading_word(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_letter_or_digit)};
}

/// A key with some other mark after it counts too, so that it is refused and not taken as a value.
bool ends_a_value(std::string_view rest) {
  const std::string_view word = leading_word(rest);
  return rest.starts_with('#') || parse_choice(word, kKeys) ||
         (!word.empty() && trim(rest.substr(word.size())).starts_with('='));
}

/// A value is in quotes, or runs up to the next key or comment, so that it can have spaces.
std::string_view take_value(std::string_view& rest) {
  if (const std::string_view text = trim(rest); text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t end = text.find(text.front(), 1);
    if (end == std::string_view::npos) refuse("the quote in " + quote(text) + " is not closed");
    rest = text.substr(end + 1);
    if (rest.starts_with(',')) rest.remove_prefix(1);
    return text.substr(1, end - 1);
  }
  std::size_t end = 0;
  for (; end < rest.size(); ++end) {
    const std::string_view tail = rest.substr(end + (rest[end] == ',' ? 1 : 0));
    const std::string_view next = trim(tail);
    if (next.data() == rest.data() + end) continue;  // No space or comma is here.
    // After "key= ", a word such as kernel.cu is the value.
    const bool is_first_word = end == 0 && !contains(next.substr(0, next.find(' ')), "=");
    if (next.empty() || next.starts_with('#') || (ends_a_value(next) && !is_first_word)) break;
  }
  const std::string_view value = trim(rest.substr(0, end));
  rest.remove_prefix(end + (rest.substr(end).starts_with(',') ? 1 : 0));
  return value;
}

std::string checked_kind(std::string_view value) {
  std::string pattern = fold_name(value);
  std::vector<std::string_view> names;
  for (const FindingKind& kind : finding_kinds()) {
    if (matches(pattern, fold_name(kind.name))) return pattern;
    names.push_back(kind.name);
  }
  refuse("no finding is of the kind " + quote(value) + "; the kinds are " +
         comma_list(names, " and "));
}

Condition take_condition(std::string_view& rest) {
  const std::string_view word = leading_word(rest);
  const std::string_view after = trim(rest.substr(word.size()));
  const std::optional<std::size_t> position = parse_choice(word, kKeys);
  if (!position || !after.starts_with('=')) {
    refuse("expected kind=, file=, function= or kernel= at " + quote(rest));
  }
  rest = after.substr(1);
  std::string_view value = take_value(rest);
  const auto key = static_cast<Key>(*position);
  if (key == Key::kFile && value.starts_with("./")) value.remove_prefix(2);
  if (value.empty()) refuse(std::string(word) + "= needs a value");
  if (key == Key::kKind) return {key, checked_kind(value)};
  const bool is_folder = key == Key::kFile && value.ends_with('/');
  return {key, std::string(value) + (is_folder ? "*" : "")};
}

std::vector<Condition> conditions_in(std::string_view line) {
  if (line.find('\0') != std::string_view::npos) {
    refuse("this is not UTF-8 text; save it as that, or use `strata run`, which reads UTF-16 too");
  }
  while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  std::vector<Condition> conditions;
  while (!(line = trim(line)).empty() && !line.starts_with('#')) {
    conditions.push_back(take_condition(line));
  }
  const auto is_kind = [](const Condition& condition) { return condition.key == Key::kKind; };
  if (std::ranges::count_if(conditions, is_kind) > 1) {
    refuse("a finding has only one kind; give each kind a line of its own");
  }
  return conditions;
}

std::string read_text(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  for (char letter = 0; file.get(letter);) {
    if (text.size() == Suppressions::kLargestFile)
      refuse(path + " is too large to be a list of suppressions");
    text += letter;
  }
  if (!file.eof()) fail_with_errno("read " + path);
  return text;
}

}  // namespace

Suppressions::Suppressions(std::string_view text, const std::string& name) {
  for (std::uint64_t number = 1; !text.empty(); ++number) {
    const std::string_view rest = text;
    const std::string_view line = take_until(text, "\r\n");
    if (rest.substr(line.size()).starts_with("\r\n")) text.remove_prefix(1);
    try {
      std::vector<Condition> conditions = conditions_in(line);
      if (!conditions.empty()) rules_.push_back({number, std::move(conditions)});
    } catch (const Error& error) {
      refuse(name + ", line " + std::to_string(number) + ": " + error.what());
    }
  }
}

Suppressions Suppressions::from_environment() {
  const std::optional<std::string> value = read_variable(kSuppressionsVariable);
  if (!value) return {};
  const std::string path(bare_value(*value));
  try {
    return {read_text(path), path};
  } catch (const Error& error) {
    log(LogLevel::kWarning,
        std::string(kSuppressionsVariable) + " suppresses nothing: " + error.what());
    return {};
  }
}

std::optional<std::uint64_t> Suppressions::match(const FindingReport& report) const {
  const auto holds = [&](const Condition& condition) { return holds_for(condition, report); };
  for (const Rule& rule : rules_) {
    if (std::ranges::all_of(rule.conditions, holds)) return rule.line;
  }
  return std::nullopt;
}

}  // namespace strata::detail
