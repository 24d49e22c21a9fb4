#include "cli/hunt/compare/text_lines.h"

#include <algorithm>

namespace strata::detail::hunting {

namespace {

std::size_t count_words(std::string_view shape) {
  return std::count_if(shape.begin(), shape.end(),
                       [](char letter) { return letter == ' ' || letter == kFieldMark; });
}

}  // namespace

std::size_t line_number(std::string_view text, const char* place) {
  return 1 + std::count(text.data(), place, '\n');
}

std::string excerpt(std::string_view line, const char* place) {
  constexpr std::size_t kWidth = 120;
  if (line.size() <= kWidth) return std::string(line);
  if (place == nullptr) {
    const std::optional<Field> first = FieldReader(line).next();
    place = first ? first->text.data() : line.data();
  }
  const std::size_t offset = place - line.data();
  const std::size_t start = offset > kWidth / 2 ? offset - kWidth / 2 : 0;
  return (start > 0 ? "..." : "") + std::string(line.substr(start, kWidth)) +
         (start + kWidth < line.size() ? "..." : "");
}

std::optional<Mask> Mask::between(std::string_view first, std::string_view second) {
  std::string_view prefix(
      first.begin(), std::mismatch(first.begin(), first.end(), second.begin(), second.end()).first);
  while (!prefix.empty() && is_word_letter(prefix.back())) prefix.remove_suffix(1);
  first.remove_prefix(prefix.size());
  second.remove_prefix(prefix.size());
  std::string_view suffix(
      std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first.base(),
      first.end());
  while (!suffix.empty() && is_word_letter(suffix.front())) suffix.remove_prefix(1);
  std::size_t words = std::max(count_words(first), count_words(second)) - count_words(suffix);
  // A field swallows the space before it, and the varying word may be a field next time.
  if (prefix.ends_with(' ')) {
    prefix.remove_suffix(1);
    ++words;
  }

  if (std::ranges::none_of(prefix, is_word_letter) &&
      std::ranges::none_of(suffix, is_word_letter)) {
    return std::nullopt;
  }
  Mask mask{std::string(prefix), std::string(suffix), std::max<std::size_t>(words, 1)};
  mask.id = ~id_of_shape(mask.shape());  // A line may have a real "*" in that place.
  return mask;
}

bool Mask::fits(std::string_view other) const {
  const std::size_t ends = prefix.size() + suffix.size();
  if (other.size() < ends || !other.starts_with(prefix) || !other.ends_with(suffix)) return false;
  const std::string_view middle = other.substr(prefix.size(), other.size() - ends);
  const bool splits_a_word = !prefix.empty() && is_word_letter(prefix.back()) && !middle.empty() &&
                             is_word_letter(middle.front());
  return !splits_a_word && count_words(middle) <= words;
}

std::string Wording::shape(std::string_view line) const {
  return mask != nullptr ? mask->shape() : shape_of(line);
}

Columns::Columns(std::string_view line, const Wording& wording) : fields_(line) {
  if (wording.mask == nullptr) return;
  before_mask_ = std::ranges::count(wording.mask->prefix, kFieldMark);
  for (FieldReader all(line); all.next();) ++masked_;
  masked_ -= before_mask_ + std::ranges::count(wording.mask->suffix, kFieldMark);
}

std::optional<Wording> Wordings::of(std::string_view line) const {
  if (std::ranges::all_of(line, is_blank) || ignored_.matches(line)) return std::nullopt;
  if (masks_.empty()) return Wording{shape_id_of(line)};
  const std::string shape = shape_of(line);
  const ShapeId id = id_of_shape(shape);
  for (const Mask& mask : masks_) {
    if (mask.fits(shape) && !std::ranges::binary_search(*mask.spared, id)) {
      return Wording{mask.id, &mask};
    }
  }
  return Wording{id};
}

}  // namespace strata::detail::hunting
