#include "sites/kernel_name.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"
#include "sites/frame_names.h"

namespace strata::detail {
namespace {

constexpr std::size_t kLongestName = 120;

// These keep the scope before them, which is all that tells one from another.
constexpr auto kVagueMembers = std::to_array<std::string_view>({"::{", "::operator", "::functor"});

// Neither kind of word says what a kernel does.
constexpr auto kBasicWords = std::to_array<std::string_view>(
    {"bool", "char", "const", "double", "false", "float", "int", "lambda", "long", "short",
     "signed", "true", "unsigned", "void", "Half", "BFloat16"});
constexpr auto kPlumbing =
    std::to_array<std::string_view>({"iterator", "policy", "_ptr", "pointer", "array", "tuple",
                                     "_tag", "offset", "use_default", "withoutcast", "__nv_"});

bool is_in_word(char letter) {
  return is_letter_or_digit(letter) || letter == '_' || static_cast<signed char>(letter) < 0;
}

void replace_all(std::string& text, std::string_view old_part, std::string_view new_part) {
  for (std::size_t at = 0; (at = text.find(old_part, at)) != std::string::npos;) {
    text.replace(at, old_part.size(), new_part);
  }
}

/// Without parameters, casts and namespaces.
std::string simplified(std::string name) {
  replace_all(name, "(anonymous namespace)::", "");
  std::string text;
  int depth = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const std::string_view rest = std::string_view(name).substr(i);
    if (depth == 0 && rest.starts_with("&(")) {
      ++i;  // These parentheses hold a function's name.
    } else if (contains("({[", rest.substr(0, 1))) {
      if (depth++ == 0 && rest.starts_with("{lambda")) text += "lambda";
    } else if (contains(")}]", rest.substr(0, 1))) {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && rest.starts_with("::") && i > 0 && is_in_word(name[i - 1]) &&
               std::ranges::none_of(kVagueMembers,
                                    [&](auto part) { return rest.starts_with(part); })) {
      while (!text.empty() && is_in_word(text.back())) text.pop_back();
      ++i;
    } else if (depth == 0) {
      text += name[i];
    }
  }
  replace_all(text, " const::", "::");
  replace_all(text, "::operator::", "::");
  replace_all(text, "::lambda::lambda", "::lambda");
  replace_all(text, " >", ">");
  replace_all(text, " ,", ",");
  return text;
}

/// The <...> that ends `name`, or nothing. The return type may have arguments too.
std::string_view last_arguments(std::string_view name) {
  if (!name.ends_with('>')) return {};
  int depth = 0;
  for (std::size_t i = name.size(); i-- > 0;) {
    depth += static_cast<int>(name[i] == '>') - static_cast<int>(name[i] == '<');
    if (depth == 0) return name.substr(i);
  }
  return {};
}

std::vector<std::string_view> telling_words(std::string_view arguments) {
  std::vector<std::string_view> words;
  while (!arguments.empty()) {
    const std::string_view word = take_until(arguments, "<>,:*&- ");
    const std::string folded = fold_name(word);
    const auto is_part = [&](std::string_view part) { return contains(folded, part); };
    if (!word.empty() && !is_digit(word.front()) && std::ranges::count(kBasicWords, word) == 0 &&
        std::ranges::none_of(kPlumbing, is_part) && std::ranges::count(words, word) == 0) {
      words.push_back(word);
    }
  }
  return words;
}

}  // namespace

std::string short_kernel_name(const std::string& symbol) {
  std::string name = readable_name(symbol);
  if (name.size() > kLongestName) return name.substr(0, kLongestName - 3) + "...";
  const std::string simple = simplified(demangle(symbol));
  const std::string_view arguments = last_arguments(simple);
  if (name.size() + arguments.size() <= kLongestName) return name.append(arguments);

  // The operation tends to come after the types that it works on, and inside its wrappers.
  const std::vector<std::string_view> words = telling_words(arguments);
  for (std::span kept(words); !kept.empty(); kept = kept.subspan(1)) {
    std::string shorter = name + "<... " + comma_list(kept) + " ...>";
    if (shorter.size() <= kLongestName) return shorter;
  }
  return name;
}

}  // namespace strata::detail
