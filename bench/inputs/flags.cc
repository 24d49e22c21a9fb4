#include "inputs/flags.h"

#include <cmath>
#include <cstdlib>
#include <stdexcept>

#include "base/text.h"

namespace strata::bench {
namespace {

constexpr int kMostLength = 100;  // The longest trace then takes 400 MB.

std::string value_of(const std::string& word) { return word.substr(word.find('=') + 1); }

}  // namespace

double positive_flag_value(const std::string& word, int most) {
  const std::string value = value_of(word);
  char* end = nullptr;
  const double number = std::strtod(value.c_str(), &end);
  if (*end != '\0' || !(number > 0 && number <= most)) {
    throw std::invalid_argument(word + ": expected a number above 0 and at most " +
                                std::to_string(most));
  }
  return number;
}

bool GeneratorFlags::take(const std::string& word) {
  if (word.starts_with("--seed=")) {
    const auto number = detail::parse_all<std::uint64_t>(value_of(word));
    if (!number) throw std::invalid_argument(word + ": expected a whole number from 0 to 2^64 - 1");
    seed = *number;
  } else if (word.starts_with("--scale=")) {
    scale_gib = detail::parse_all<double>(value_of(word));
    if (!scale_gib || !is_valid_scale(*scale_gib)) {
      throw std::invalid_argument(word + ": expected a number " + kScaleRange);
    }
  } else if (word.starts_with("--length=")) {
    length = positive_flag_value(word, kMostLength);
  } else {
    return false;
  }
  return true;
}

Recipe GeneratorFlags::recipe(WorkKind kind) const {
  Recipe recipe = standard_recipe(kind);
  recipe.steps = static_cast<std::uint64_t>(std::ceil(static_cast<double>(recipe.steps) * length));
  recipe.scale_gib = scale_gib.value_or(recipe.scale_gib);
  recipe.seed = seed;
  return recipe;
}

}  // namespace strata::bench
