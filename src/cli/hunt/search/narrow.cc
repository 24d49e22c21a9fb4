#include "cli/hunt/search/narrow.h"

#include <algorithm>
#include <set>

namespace strata::detail::hunting {
namespace {

/// Half a poisoned float on a baseline of zeros is nearly zero, so bytes are poisoned in words.
constexpr std::uint64_t kWordBytes = 4;
/// On a busy machine, a time can be far off for several runs in a row.
constexpr int kMaxRepeats = 4;

/// The first and the last of `count` items that matter, from 0. `differs` holds for all of them
/// together. Most faults reach an end of the range, so the ends are tried first.
Interval extent_that_matters(std::uint64_t count, const std::function<bool(Interval)>& differs) {
  if (count == 1) return {0, 0};
  const auto shortest = [count](const std::function<bool(std::uint64_t)>& holds) -> std::uint64_t {
    return holds(1) ? 1 : 1 + least_that_holds(count - 1, [&](auto n) { return holds(n + 1); });
  };
  const std::uint64_t first = shortest([&](auto n) { return differs({0, n - 1}); }) - 1;
  // Often one item is the whole story, and then the search from the other end can be saved.
  if (first + 1 == count) {
    if (differs({first, first})) return {first, first};
  } else if (!differs({first + 1, count - 1}) && differs({first, first})) {
    return {first, first};
  }
  const std::uint64_t last = count - shortest([&](auto n) {
                               return differs({count - n, count - 1});
                             });
  // The two cross if it takes several items to change the results.
  return {std::min(first, last), std::max(first, last)};
}

std::string span_text(Interval interval) {
  const std::string first = std::to_string(interval.first);
  return interval.first == interval.last ? first : first + "-" + std::to_string(interval.last);
}

class Narrower {
 public:
  Narrower(Finding& finding, Trials& trials)
      : finding_(finding), trials_(trials), repeatable_{finding.difference.where} {}

  void run() {
    const std::uint64_t count = finding_.site.allocations;
    const auto numbered = [](Interval items) { return Interval{items.first + 1, items.last + 1}; };
    const Interval allocations = numbered(
        extent_that_matters(count, [&](Interval items) { return reproduces(numbered(items)); }));
    if (!adopt(allocations)) return;
    finding_.allocations = allocations;

    // A site's blocks can differ in size, so the bytes are those of one, if one is enough.
    const Interval first{allocations.first, allocations.first};
    finding_.examined = adopt(first) ? first : allocations;
    const auto& chosen_bytes = ask(finding_.examined).chosen_bytes;
    const auto chosen = chosen_bytes.find(finding_.site.id);
    if (chosen == chosen_bytes.end() || chosen->second == 0) return;
    finding_.block_bytes = chosen->second;
    narrow_bytes();
  }

 private:
  void narrow_bytes() {
    const std::uint64_t size = finding_.block_bytes;
    const std::uint64_t unit = size % kWordBytes == 0 ? kWordBytes : 1;
    const auto in_bytes = [unit](Interval items) {
      return Interval{items.first * unit, (items.last + 1) * unit - 1};
    };
    const auto differs = [&](Interval items) {
      return reproduces(finding_.examined, in_bytes(items));
    };
    Interval items = extent_that_matters(size / unit, differs);
    // If only the odd words matter they are the high halves of doubles, which start a word earlier.
    const std::uint64_t word = items.first;
    if (unit == kWordBytes && word % 2 == 1 && items.last % 2 == 1 && items.last > word &&
        !differs({word + 1, word + 1}) && differs({word + 2, word + 2})) {
      --items.first;
    }
    const Interval bytes = in_bytes(items);
    if (adopt(finding_.examined, bytes)) finding_.bytes = bytes;
  }

  /// An interval that covers everything is left out, so that earlier runs answer for it.
  [[nodiscard]] std::vector<SiteRule> rules_for(Interval allocations, Interval bytes) const {
    std::vector<SiteRule> rules = finding_.rules;
    for (SiteRule& rule : rules) {
      if (rule.sites.first != finding_.site.id) continue;
      const bool is_all = allocations.first == 1 && allocations.last == finding_.site.allocations;
      rule.allocations = is_all ? Interval{} : allocations;
      rule.bytes = bytes.first == 0 && bytes.last + 1 == finding_.block_bytes ? Interval{} : bytes;
    }
    return rules;
  }

  const Trials::Answer& ask(Interval allocations, Interval bytes = {}) {
    const bool is_whole_block = bytes.last == Interval{}.last;
    const std::uint64_t runs_before = trials_.runs();
    const Trials::Answer& answer =
        trials_.ask(finding_.poison, rules_for(allocations, bytes),
                    "site " + format_site(finding_.site.id) +
                        (is_whole_block ? ", allocations " + span_text(allocations)
                                        : ", bytes " + span_text(bytes)));
    finding_.runs_to_narrow += trials_.runs() - runs_before;
    return answer;
  }

  /// A value that changes in a new place may be noise, so the run is repeated until the change goes
  /// away, comes again to the letter, or has outlasted chance.
  bool reproduces(Interval allocations, Interval bytes = {}) {
    std::optional<Difference> seen = ask(allocations, bytes).difference;
    for (int repeat = 1; seen && shows(seen, finding_.difference.evidence); ++repeat) {
      if (seen->evidence != Evidence::kValue || repeatable_.contains(seen->where)) return true;
      const std::string earlier = seen->after;
      trials_.forget(finding_.poison, rules_for(allocations, bytes));
      seen = ask(allocations, bytes).difference;
      if (seen && (seen->after == earlier || repeat == kMaxRepeats))
        repeatable_.insert(seen->where);
    }
    return false;
  }

  /// Makes this part the finding's reproduction, if it is one.
  bool adopt(Interval allocations, Interval bytes = {}) {
    if (!reproduces(allocations, bytes)) return false;
    finding_.difference = ask(allocations, bytes).difference.value();
    finding_.rules = rules_for(allocations, bytes);
    return true;
  }

  Finding& finding_;
  Trials& trials_;
  std::set<std::string> repeatable_;  // Places whose change has come again with the same poison.
};

}  // namespace

std::uint64_t least_that_holds(std::uint64_t count,
                               const std::function<bool(std::uint64_t)>& holds) {
  std::uint64_t low = 1;
  while (low < count) {
    const std::uint64_t middle = low + (count - low) / 2;
    if (holds(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return count;
}

void narrow(Finding& finding, Trials& trials) { Narrower(finding, trials).run(); }

}  // namespace strata::detail::hunting
