#include "cli/hunt/search/narrow.h"

#include <algorithm>
#include <set>

#include "cli/hunt/search/bisect.h"
#include "cli/hunt/search/proof.h"
#include "cli/hunt/search/site_rules.h"

namespace strata::detail::hunting {
namespace {

/// Half a poisoned float on a baseline of zeros is nearly zero, so bytes are poisoned in words.
constexpr std::uint64_t kWordBytes = 4;
/// On a busy machine, a time can be far off for several runs in a row.
constexpr int kMaxRepeats = 4;
/// Coarse noise often comes out the same twice.
constexpr int kRepeatsToTheLetter = 2;

std::string span_text(Interval interval) {
  const std::string first = std::to_string(interval.first);
  return interval.first == interval.last ? first : first + "-" + std::to_string(interval.last);
}

Interval numbered(Interval items) { return {items.first + 1, items.last + 1}; }

class Narrower {
 public:
  Narrower(Finding& finding, Trials& trials)
      : finding_(finding),
        trials_(trials),
        runs_before_(trials.runs()),
        repeatable_{finding.difference.where} {}
  Narrower(const Narrower&) = delete;
  Narrower& operator=(const Narrower&) = delete;
  ~Narrower() { finding_.runs_to_narrow = trials_.runs() - runs_before_; }

  void from_the_site() {
    const Interval allocations = numbered(extent_that_matters(
        finding_.site.allocations, [&](Interval items) { return reproduces(numbered(items)); }));
    const bool is_known = adopt(allocations);
    if (is_known) {
      finding_.allocations = allocations;
      // A site's blocks can differ in size, so the bytes are those of one, if one is enough.
      const Interval first{allocations.first, allocations.first};
      finding_.examined = adopt(first) ? first : allocations;
    }
    const std::optional<Interval> unwritten = name_reader();
    if (!is_known) return;
    const auto& chosen_bytes = ask(part(finding_.examined)).chosen_bytes;
    const auto chosen = chosen_bytes.find(finding_.site.id);
    if (chosen == chosen_bytes.end() || chosen->second == 0) return;
    finding_.block_bytes = chosen->second;
    narrow_bytes(unwritten ? bounds_from(*unwritten) : whole_block());
  }

  /// The read's own bytes are known to matter, which leaves the question whether others do.
  void from_the_read(const WatchedRead& read) {
    const SiteRule seen = part_read(read);
    if (matters(bytes_around(seen, read.block_bytes), "the bytes that were not read")) {
      narrow_bytes(whole_block());
    } else {
      finding_.bytes = read.bytes;
      finding_.bytes_are_watched = true;
    }

    const std::uint64_t count = finding_.site.allocations;
    // A fault in a loop is in its first round and in its last.
    if (read.allocation == 1 && count > 1 &&
        matters(part({count, count}).rules, "its last block")) {
      finding_.allocations = {1, count};
    } else if (!matters(allocations_around(seen, count), "its other blocks")) {
      finding_.allocations = seen.allocations;
    } else {
      finding_.allocations = numbered(extent_that_matters(count, [&](Interval items) {
        return numbered(items).contains(read.allocation) || reproduces(numbered(items));
      }));
    }
  }

 private:
  struct Question {
    std::vector<SiteRule> rules;
    std::string purpose;
    LaunchProbe probe{};
  };

  [[nodiscard]] Interval whole_block() const { return {0, finding_.block_bytes - 1}; }

  [[nodiscard]] std::uint64_t unit() const {
    return finding_.block_bytes % kWordBytes == 0 ? kWordBytes : 1;
  }

  /// Returns the bytes that were still poisoned when the reader ran.
  std::optional<Interval> name_reader() {
    // Healing would not tell the blocks of several sites apart.
    if (!finding_.accomplices.empty()) return std::nullopt;
    const std::optional<SuspectLaunch> launch = launch_that_reads(
        trials_.launches_given(finding_.poison, finding_.rules), [&](LaunchProbe probe) {
          return reproduces({finding_.rules,
                             probe.heal_before != 0
                                 ? "healed before launch " + std::to_string(probe.heal_before)
                                 : "healed after launch " + std::to_string(probe.heal_after),
                             probe});
        });
    if (!launch) return std::nullopt;
    finding_.reader = reader_of(*launch);
    return launch->poisoned_bytes;
  }

  /// A later launch may read other bytes, so the bounds hold only if those outside change nothing.
  Interval bounds_from(Interval unwritten) {
    const Interval bounds{unwritten.first / unit() * unit(),
                          (unwritten.last / unit() + 1) * unit() - 1};
    if (bounds.last >= finding_.block_bytes) return whole_block();
    const Question inside = part(finding_.examined, bounds);
    const std::vector<SiteRule> outside = bytes_around(inside.rules.front(), finding_.block_bytes);
    const bool holds =
        !outside.empty() && !matters(outside, "the bytes that were written") && reproduces(inside);
    return holds ? bounds : whole_block();
  }

  void narrow_bytes(Interval bounds) {
    const auto in_bytes = [&](Interval items) {
      return Interval{bounds.first + items.first * unit(),
                      bounds.first + (items.last + 1) * unit() - 1};
    };
    const auto differs = [&](Interval items) {
      return reproduces(finding_.examined, in_bytes(items));
    };
    const Interval items = extent_that_matters((bounds.last - bounds.first + 1) / unit(), differs);
    Interval bytes = in_bytes(items);
    // If only the odd words matter they are the high halves of doubles, which start a word earlier.
    const std::uint64_t word = items.first;
    if (unit() == kWordBytes && bytes.first / kWordBytes % 2 == 1 &&
        bytes.last / kWordBytes % 2 == 1 && items.last > word && !differs({word + 1, word + 1}) &&
        differs({word + 2, word + 2})) {
      bytes.first -= kWordBytes;
    }
    if (adopt(finding_.examined, bytes)) finding_.bytes = bytes;
  }

  /// An interval that covers everything is left out, so that earlier runs answer for it. A block
  /// that is tried alone may be the one whose reader is sought, so its run lists the launches.
  [[nodiscard]] Question part(Interval allocations, Interval bytes = {}) const {
    const bool is_whole_block = bytes.last == Interval{}.last;
    Question question{
        finding_.rules,
        is_whole_block ? "allocations " + span_text(allocations) : "bytes " + span_text(bytes),
        {.lists = is_whole_block && allocations.first == allocations.last && !finding_.reader}};
    for (SiteRule& rule : question.rules) {
      if (rule.sites.first != finding_.site.id) continue;
      const bool is_all = allocations.first == 1 && allocations.last == finding_.site.allocations;
      rule.allocations = is_all ? Interval{} : allocations;
      rule.bytes = bytes.first == 0 && bytes.last + 1 == finding_.block_bytes ? Interval{} : bytes;
    }
    return question;
  }

  const Trials::Answer& ask(const Question& question) {
    return trials_.ask(finding_.poison, question.rules,
                       "site " + format_site(finding_.site.id) + ", " + question.purpose,
                       question.probe);
  }

  /// A value that changes in a new place may be noise, so the run is repeated until the change goes
  /// away, comes again to the letter, or has outlasted chance.
  bool reproduces(const Question& question) {
    std::optional<Difference> seen = ask(question).difference;
    for (int repeat = 1; seen && shows(seen, finding_.difference.evidence); ++repeat) {
      if (seen->evidence != Evidence::kValue || repeatable_.contains(seen->where) ||
          bears_poisons_mark(*seen)) {
        return true;
      }
      const std::string earlier = seen->after;
      trials_.forget(finding_.poison, question.rules, question.probe);
      seen = ask(question).difference;
      if (seen && repeat >= (seen->after == earlier ? kRepeatsToTheLetter : kMaxRepeats)) {
        repeatable_.insert(seen->where);
      }
    }
    return false;
  }

  bool reproduces(Interval allocations, Interval bytes = {}) {
    return reproduces(part(allocations, bytes));
  }

  /// The same, with no run if a wider one has changed nothing.
  bool matters(const std::vector<SiteRule>& rules, const std::string& purpose) {
    return !trials_.is_cleared(finding_.poison, rules) && reproduces(Question{rules, purpose});
  }

  /// Makes this part the finding's reproduction, if it is one.
  bool adopt(Interval allocations, Interval bytes = {}) {
    const Question question = part(allocations, bytes);
    if (!reproduces(question)) return false;
    finding_.difference = ask(question).difference.value();
    finding_.rules = question.rules;
    return true;
  }

  Finding& finding_;
  Trials& trials_;
  const std::uint64_t runs_before_;
  std::set<std::string> repeatable_;  // Places whose change has come again with the same poison.
};

}  // namespace

void narrow(Finding& finding, Trials& trials) {
  Narrower narrower(finding, trials);
  if (finding.watched) return narrower.from_the_read(*finding.watched);
  narrower.from_the_site();
}

}  // namespace strata::detail::hunting
