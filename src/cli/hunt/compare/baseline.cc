#include "cli/hunt/compare/baseline.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace strata::detail::hunting {
namespace {

/// The last line of standard error usually says why a run failed.
std::string with_last_words(const Outcome& outcome) {
  std::string_view words = trim(outcome.error_tail);
  words.remove_prefix(words.rfind('\n') + 1);
  const bool explains = !words.empty() && outcome.ending != Ending{};
  return describe(outcome.ending) + (explains ? ": " + std::string(words.substr(0, 200)) : "");
}

}  // namespace

Baseline::Baseline(Outcome first, const CompareRules& rules) : ending_(first.ending) {
  for (Output& output : first.outputs) {
    std::string content = std::move(output.content).value_or("");
    const bool is_binary = content.find('\0') != std::string::npos;
    outputs_.push_back({std::move(output.name),
                        is_binary
                            ? model_binary(std::move(content), rules.tolerance)
                            : model_text(std::move(content), rules.tolerance, rules.ignored)});
  }
}

std::optional<Difference> Baseline::compare(const Outcome& outcome) const {
  if (outcome.ending != ending_) {
    return Difference{Evidence::kEnding, "how the program ends", describe(ending_),
                      with_last_words(outcome)};
  }
  std::optional<Difference> best;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const auto& [name, model] = outputs_[i];
    const std::optional<std::string>& content = outcome.outputs.at(i).content;
    if (!content) return Difference{Evidence::kEnding, name, "written", "not written"};
    std::optional<Difference> difference = model->compare(*content);
    if (difference && (!best || difference->evidence > best->evidence)) {
      best = std::move(difference);
      best->where = name + ", " + best->where;
    }
  }
  return best;
}

void Baseline::learn(const Outcome& outcome) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (const auto& content = outcome.outputs.at(i).content) outputs_[i].model->learn(*content);
  }
}

Coverage Baseline::coverage() const {
  Coverage all;
  std::vector<NoisyPlace> places;
  for (const auto& [name, model] : outputs_) {
    const OutputCoverage one = model->coverage();
    all.has_content |= one.has_content;
    all.has_steady_result |= one.has_steady_result;
    all.has_wild_result |= one.has_wild_result;
    if (one.is_all_noise) all.all_noise.push_back(name);
    for (const auto& [kind, text] : one.noisy) {
      places.push_back({kind, std::string(name).append(", ").append(text)});
    }
  }
  std::ranges::stable_sort(places, {}, &NoisyPlace::kind);
  for (NoisyPlace& place : places) all.noisy.push_back(std::move(place.text));
  return all;
}

}  // namespace strata::detail::hunting
