#include "checks/findings.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/log.h"

namespace strata::detail {
namespace {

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

std::vector<const Site*> sites_of(const Finding& finding) {
  std::vector sites{finding.allocated_at, finding.freed_at, finding.refused_at, finding.copied_to};
  for (const Launch& launch : finding.launches) {
    sites.insert(sites.end(), {launch.launched_at, launch.captured_at, launch.python_was_at});
  }
  return sites;
}

std::string kernel_of(const Finding& finding) {
  return finding.launches.empty() ? "" : finding.launches.front().kernel;
}

}  // namespace

std::string describe_block(Range range, const std::string& place) {
  return "a block of " + std::to_string(range.bytes) + " bytes at " +
         format_address(range.address) + " (" + place + ")";
}

std::string describe(const TrackedBlock& block) {
  return describe_block(block.range, block.place_name());
}

std::uint64_t count_findings(const std::string& folder) {
  return std::ranges::count_if(read_findings(folder),
                               [](const FindingReport& report) { return !report.suppressed_by; });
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

Findings::Key Findings::key_of(const Finding& finding) {
  // Unwritten memory has one cause, however many lines read it or copy it.
  if (finding.kind == "uninitialized read")
    return {finding.kind, finding.allocated_at, nullptr, ""};
  std::string place;
  if (finding.access) {
    const SourceStack& source = finding.access->source;
    const Location* lead = source.frames.empty() ? nullptr : &source.frames[source.lead];
    place = lead != nullptr && lead->line != 0 ? lead->file + ":" + std::to_string(lead->line)
                                               : "in " + kernel_of(finding);
  }
  return {finding.kind, finding.allocated_at, finding.refused_at, place};
}

Findings::FullKey Findings::full_key_of(const Finding& finding) {
  std::string code = kernel_of(finding);
  if (finding.access) {
    for (const Location& frame : finding.access->source.frames) code += "\n" + describe(frame);
  }
  return {key_of(finding), sites_of(finding), code};
}

FindingReport Findings::report_of(const Finding& finding) {
  look_up(sites_of(finding));
  const auto source = [&](const Site* site) {
    return site != nullptr ? std::optional(sources_[site]) : std::nullopt;
  };
  FindingReport report{.kind = finding.kind,
                       .detail = finding.detail,
                       .process = getpid(),
                       .access = finding.access,
                       .copied_to = source(finding.copied_to),
                       .refused_call = finding.refused_call,
                       .refused_at = source(finding.refused_at),
                       .allocated_at = source(finding.allocated_at),
                       .freed_at = source(finding.freed_at)};
  if (finding.allocated_at != nullptr) report.site = finding.allocated_at->id;
  for (const Launch& launch : finding.launches) {
    const auto users_part = [&](const Site* site) {
      return site != nullptr ? std::optional(without_launch_stubs(sources_[site], launch.kernel))
                             : std::nullopt;
    };
    report.launches.push_back({launch.kernel, users_part(launch.launched_at),
                               users_part(launch.captured_at), source(launch.python_was_at)});
  }
  report.suppressed_by = suppressions_.match(report);
  return report;
}

bool Findings::add(const Finding& finding) {
  std::unique_lock lock(mutex_);
  const std::pair kind_and_site(finding.kind, finding.allocated_at);
  if (finding.access) {
    caught_in_a_kernel_.insert(kind_and_site);
  } else if (finding.refused_at == nullptr && caught_in_a_kernel_.contains(kind_and_site)) {
    return false;
  }
  const Key key = key_of(finding);
  if (reported_.contains(key) || known_to_match_.contains(full_key_of(finding))) return false;

  const FindingReport report = report_of(finding);
  if (report.suppressed_by) {
    known_to_match_.insert(full_key_of(finding));
    if (suppressed_.insert(key).second) file_.append(report);
    return false;
  }
  reported_.insert(key);
  file_.append(report);
  lock.unlock();  // The sink may call CUDA, and so come back with another finding.
  log(LogLevel::kWarning, finding_as_text(report));
  return true;
}

std::uint64_t Findings::count() {
  const std::lock_guard lock(mutex_);
  return reported_.size();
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
