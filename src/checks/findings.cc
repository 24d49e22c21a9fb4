#include "checks/findings.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "sites/frame_names.h"

namespace strata::detail {
namespace {

constexpr const char* kFindingsEnding = ".findings";
constexpr std::size_t kTopSites = 5;

struct Holding {
  std::size_t bytes = 0;
  std::size_t blocks = 0;
  const TrackedBlock* example = nullptr;

  [[nodiscard]] std::string text() const {
    return format_bytes(bytes) + " in " + std::to_string(blocks) +
           (blocks == 1 ? " block" : " blocks");
  }
};

/// Groups the blocks by `key_of`, and puts the group with the most bytes first.
template <typename KeyOf>
std::vector<Holding> holdings(std::span<const TrackedBlock> blocks, KeyOf key_of) {
  std::map<decltype(key_of(blocks.front())), Holding> groups;
  for (const TrackedBlock& block : blocks) {
    Holding& holding = groups[key_of(block)];
    holding = {holding.bytes + block.range.bytes, holding.blocks + 1, &block};
  }
  std::vector<Holding> sorted;
  sorted.reserve(groups.size());
  for (const auto& [key, holding] : groups) sorted.push_back(holding);
  std::sort(sorted.begin(), sorted.end(), [](const Holding& left, const Holding& right) {
    return std::tie(right.bytes, left.example->serial) <
           std::tie(left.bytes, right.example->serial);
  });
  return sorted;
}

std::vector<const Site*> sites_of(std::span<const TrackedBlock> blocks) {
  std::set<const Site*> sites;
  for (const TrackedBlock& block : blocks) sites.insert(block.allocated_at);
  return {sites.begin(), sites.end()};
}

}  // namespace

std::string describe(const TrackedBlock& block) {
  return "a block of " + std::to_string(block.range.bytes) + " bytes at " +
         format_address(block.range.address) + " (" + block.place_name() + ")";
}

std::uint64_t count_findings(const std::string& folder) {
  return lines_in_folder(folder, kFindingsEnding).size();
}

/// Sites are looked up together, because each module costs one run of addr2line.
void Findings::look_up(const std::vector<const Site*>& sites) {
  std::vector<const Site*> unknown;
  std::vector<CallStack> stacks;
  for (const Site* site : sites) {
    if (site == nullptr || sources_.contains(site)) continue;
    unknown.push_back(site);
    stacks.push_back(site->stack);
  }
  std::vector<SourceStack> sources = symbolize(stacks);
  for (std::size_t i = 0; i < unknown.size(); ++i) sources_[unknown[i]] = std::move(sources[i]);
}

void Findings::record(const std::string& kind) {
  if (folder_.empty()) return;
  try {
    if (seen_.size() == 1) file_ = OutputFile::for_this_process(folder_ + "/", kFindingsEnding);
    file_.append(kind + "\n");
  } catch (const Error& error) {
    log(LogLevel::kWarning, error.what());
  }
}

bool Findings::add(const Finding& finding) {
  const std::lock_guard lock(mutex_);
  if (!seen_.emplace(finding.kind, finding.allocated_at, finding.refused_at).second) return false;
  record(finding.kind);

  look_up({finding.allocated_at, finding.freed_at, finding.refused_at});
  std::string text = finding.kind + ": " + finding.detail + "\n";
  const auto add_stack = [&](const std::string& label, const Site* site) {
    if (site == nullptr) return;
    constexpr std::string_view kIndent = "    from ";
    text += "  " + label + " " + describe_stack(sources_[site], kIndent).substr(kIndent.size());
  };
  if (finding.access && !finding.access->source.frames.empty()) {
    text += "  at " + describe_lead(finding.access->source) + "\n";
  }
  for (const Launch& launch : finding.launches) {
    text += "  kernel " + readable_name(launch.kernel) + "\n";
    look_up({launch.launched_at, launch.captured_at, launch.python_was_at, finding.copied_to});
    for (const Site* site : {launch.launched_at, launch.captured_at}) {
      if (site != nullptr) sources_[site] = without_launch_stubs(sources_[site], launch.kernel);
    }
    add_stack("launched at", launch.launched_at);
    add_stack("captured at", launch.captured_at);
    add_stack("while Python was last at", launch.python_was_at);
  }
  add_stack("copied to a block from", finding.copied_to);
  add_stack(std::string("the bad ") + finding.refused_call + " is at", finding.refused_at);
  add_stack("allocated at", finding.allocated_at);
  add_stack("freed at", finding.freed_at);
  text.pop_back();
  if (finding.allocated_at != nullptr) text += "\n  site " + format_site(finding.allocated_at->id);
  log(LogLevel::kWarning, text);
  return true;
}

std::uint64_t Findings::count() {
  const std::lock_guard lock(mutex_);
  return seen_.size();
}

void Findings::add_leaks(std::span<const TrackedBlock> blocks) {
  {
    const std::lock_guard lock(mutex_);
    look_up(sites_of(blocks));
  }
  const auto site_of = [](const TrackedBlock& block) { return block.allocated_at->id; };
  for (const Holding& leak : holdings(blocks, site_of)) {
    add({"leak", leak.text() + " (" + leak.example->place_name() + "), never freed",
         leak.example->allocated_at});
  }
}

std::string Findings::list_top_sites(std::span<const TrackedBlock> blocks) {
  const std::lock_guard lock(mutex_);
  const std::vector<const Site*> sites = sites_of(blocks);
  look_up(sites);
  std::unordered_map<const Site*, std::string> leads;
  for (const Site* site : sites) leads[site] = describe_lead(sources_[site]);
  const auto lead = [&](const TrackedBlock& block) { return leads[block.allocated_at]; };

  const std::vector<Holding> lines = holdings(blocks, lead);
  std::string text;
  for (const Holding& line : std::span(lines).first(std::min(lines.size(), kTopSites))) {
    text += "\n    " + line.text() + " from " + lead(*line.example);
  }
  if (lines.size() > kTopSites) {
    text += "\n    and " + std::to_string(lines.size() - kTopSites) + " more";
  }
  return text;
}

std::string Findings::lead_of(const Site& site) {
  const std::lock_guard lock(mutex_);
  look_up({&site});
  return describe_lead(sources_[&site]);
}

}  // namespace strata::detail
