#include "cli/hunt/compare/line_fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "base/text.h"

namespace strata::detail::hunting {
namespace {

constexpr auto kTimeUnits = std::to_array<std::string_view>(
    {"ns",           "us",  "µs",    "μs",     "ms",      "s",           "usec",
     "msec",         "sec", "secs",  "second", "seconds", "nanoseconds", "microseconds",
     "milliseconds", "fps", "flops", "mflops", "gflops",  "tflops",      "gbps"});
/// So much of one of these each second is a throughput. Metres each second are a result.
constexpr auto kWorkUnits = std::to_array<std::string_view>(
    {"b",     "kb",      "mb",     "gb",    "tb",     "kib",  "mib",   "gib",     "tib",   "bytes",
     "flop",  "mflop",   "gflop",  "tflop", "it",     "iter", "step",  "steps",   "op",    "ops",
     "items", "samples", "tokens", "tok",   "images", "img",  "batch", "batches", "frames"});
constexpr auto kIncidentalLabels =
    std::to_array<std::string_view>({"elapsed", "runtime", "walltime", "timestamp", "pid"});
constexpr auto kVerdictWords =
    std::to_array<std::string_view>({"ok", "pass", "passed", "success", "succeeded", "correct",
                                     "verified", "true", "false", "fail", "failed", "failure"});
constexpr auto kDoubtfulWords = std::to_array<std::string_view>(
    {"took", "time", "duration", "latency", "throughput", "bandwidth", "speedup", "eta", "cycles",
     "minutes", "ns", "us", "ms", "sec", "seconds"});

std::string_view leading_word(std::string_view text) {
  return {text.begin(), std::find_if_not(text.begin(), text.end(), is_word_letter)};
}

bool is_listed(std::string_view word, std::span<const std::string_view> words) {
  if (word.empty() || is_digit(word.front())) return false;
  const char initial = to_lower(word.front());
  return std::any_of(words.begin(), words.end(), [&](std::string_view listed) {
    return listed.size() == word.size() && listed.front() == initial && same_name(word, listed);
  });
}

/// Whether `rest`, which follows a number, starts with "ms", "GB/s" or the like.
bool starts_with_time_unit(std::string_view rest) {
  while (!rest.empty() && is_blank(rest.front())) rest.remove_prefix(1);
  const std::string_view word = leading_word(rest);
  rest.remove_prefix(word.size());
  if (rest.starts_with('/')) {
    const std::string_view below = leading_word(rest.substr(1));
    return (is_listed(word, kTimeUnits) && is_listed(below, kWorkUnits)) ||
           (is_listed(word, kWorkUnits) && is_listed(below, kTimeUnits));
  }
  // In "n=1 s=2", s is the next label.
  const std::string_view next = trim(rest);
  return is_listed(word, kTimeUnits) && !next.starts_with('=') && !next.starts_with(':');
}

/// As in "h 5 s 4" and "first 5 second 4".
bool unit_may_be_a_label(std::string_view rest) {
  const std::string_view text = trim(rest);
  const std::string_view word = leading_word(text);
  const std::string_view next = trim(text.substr(word.size()));
  return text.data() != rest.data() && (word == "s" || word == "second") && !next.empty() &&
         (is_digit(next.front()) || next.front() == '-');
}

/// The "time" of "elapsed_time: ". In "time step error 0.5" the number is a result.
std::string_view last_word(std::string_view label) {
  const auto is_letter = [](char letter) { return is_word_letter(letter) && letter != '_'; };
  const auto last = std::find_if(label.rbegin(), label.rend(), is_letter);
  return {std::find_if_not(last, label.rend(), is_letter).base(), last.base()};
}

/// The length of the "12:34:56.789" that `text` starts with, or 0.
std::size_t clock_length(std::string_view text) {
  constexpr std::size_t kLongestClock = 24;
  if (text.size() < 3 || !is_digit(text[0]) || (text[1] != ':' && text[2] != ':')) return 0;
  text = text.substr(0, kLongestClock);
  const std::string_view run = text.substr(0, text.find_first_not_of("0123456789:."));
  const std::size_t colon = run.find(':');
  const bool is_clock = (colon == 1 || colon == 2) && run.size() >= colon + 6 &&
                        run[colon + 3] == ':' && is_digit(run[colon + 5]);
  return is_clock ? run.size() : 0;
}

/// "inf" and "nan" are numbers too.
bool may_start_number(char letter) {
  return is_digit(letter) || letter == '-' || letter == '.' || to_lower(letter) == 'i' ||
         to_lower(letter) == 'n';
}

/// Reads the number that `text` starts with, unless it is only the start of a word.
bool read_number(std::string_view text, Field& field) {
  if (!may_start_number(text.front())) return false;
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{}) return false;
  const std::string_view number(text.data(), stop);
  const std::string_view rest = text.substr(number.size());
  const bool is_integer = std::all_of(
      number.begin(), number.end(), [](char letter) { return is_digit(letter) || letter == '-'; });
  if (!rest.empty() && is_word_letter(rest.front())) {
    const bool has_unit = is_integer ? starts_with_time_unit(rest) : contains(number, ".");
    if (!has_unit) return false;
  }
  field.text = number;
  field.value = value;
  field.kind = is_integer ? Field::Kind::kInteger : Field::Kind::kReal;
  return true;
}

/// Reads the field that `text` starts with, if any. `text` does not start inside a word.
bool read_field(std::string_view text, Field& field) {
  field.text = text.substr(0, clock_length(text));
  if (!field.text.empty() || read_number(text, field)) return true;
  field.text = leading_word(text);
  return std::any_of(field.text.begin(), field.text.end(), is_digit);
}

template <typename Put>
void spell_shape(std::string_view line, Put put) {
  while (!line.empty() && is_blank(line.front())) line.remove_prefix(1);
  // Columns are padded to the width of their values, so blanks before a field are no part of it.
  const auto spell_words = [&](std::string_view words) {
    bool follows_blank = false;
    for (const char letter : words) {
      if (!is_blank(letter)) {
        if (follows_blank) put(' ');
        put(letter);
      }
      follows_blank = is_blank(letter);
    }
  };
  FieldReader fields(line);
  while (const std::optional<Field> field = fields.next()) {
    spell_words(field->label);
    put(kFieldMark);
  }
  spell_words(fields.rest());
}

/// FNV-1a, which takes its text a letter at a time.
struct ShapeHash {
  ShapeId id = 0xcbf29ce484222325;

  void add(char letter) { id = (id ^ static_cast<unsigned char>(letter)) * 0x100000001b3; }
};

}  // namespace

bool Field::is_incidental() const {
  if (clock_length(text) > 0) return true;
  if (starts_with_time_unit(rest) && !unit_may_be_a_label(rest)) return true;
  const std::string_view word = last_word(label);
  // In "took 7 iterations" the number is a result.
  return same_name(word, "took") ? leading_word(trim(rest)).empty()
                                 : is_listed(word, kIncidentalLabels);
}

bool Field::may_be_incidental() const {
  return is_listed(last_word(label), kDoubtfulWords) || starts_with_time_unit(rest) ||
         is_listed(leading_word(trim(rest)), kDoubtfulWords);
}

std::optional<Field> FieldReader::next() {
  std::optional<Field> field(std::in_place);
  for (std::string_view text = rest_; !text.empty();) {
    const bool is_field = !follows_word_ && !is_blank(text.front()) && read_field(text, *field);
    const std::size_t used =
        std::max<std::size_t>((is_field ? field->text : leading_word(text)).size(), 1);
    follows_word_ = is_word_letter(text[used - 1]);
    if (is_field) {
      field->label = {rest_.data(), text.data()};
      field->rest = rest_ = text.substr(used);
      return field;
    }
    text.remove_prefix(used);
  }
  field.reset();
  return field;
}

std::string shape_of(std::string_view line) {
  std::string shape;
  shape.reserve(line.size());
  spell_shape(line, [&](char letter) { shape += letter; });
  return shape;
}

ShapeId id_of_shape(std::string_view shape) {
  ShapeHash hash;
  for (const char letter : shape) hash.add(letter);
  return hash.id;
}

ShapeId shape_id_of(std::string_view line) {
  ShapeHash hash;
  spell_shape(line, [&](char letter) { hash.add(letter); });
  return hash.id;
}

bool has_verdict_word(std::string_view text) {
  while (!text.empty()) {
    const std::string_view word = leading_word(text);
    if (is_listed(word, kVerdictWords)) return true;
    text.remove_prefix(std::max<std::size_t>(word.size(), 1));
  }
  return false;
}

}  // namespace strata::detail::hunting
