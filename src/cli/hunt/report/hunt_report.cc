#include "cli/hunt/report/hunt_report.h"

#include "cli/hunt/program/injected_program.h"
#include "sites/kernel_name.h"
#include "sites/launch.h"

namespace strata::detail::hunting {

HuntReport make_report(const HuntResult& result, const InjectedProgram& program) {
  constexpr std::size_t kMaxListedSuspects = 16;
  std::vector<CallStack> stacks;
  for (const Finding& finding : result.findings) {
    stacks.push_back(finding.site.stack);
    if (finding.reader) stacks.push_back(finding.reader->launched_at);
  }
  for (const OtherRead& other : result.other_reads) {
    stacks.insert(stacks.end(), {other.site.stack, other.read.launched_at});
  }
  const bool lists_suspects =
      result.suspicion && result.suspicion->suspects.size() <= kMaxListedSuspects;
  if (lists_suspects) {
    for (const SiteRecord& site : result.suspicion->suspects) stacks.push_back(site.stack);
  }
  const std::vector<SourceStack> sources = symbolize(stacks);
  auto source = sources.begin();
  const auto reading_of = [&](const Reader& reader) {
    return HuntReport::Reading{reader, short_kernel_name(reader.kernel),
                               without_launch_stubs(*source++, reader.kernel)};
  };

  HuntReport report{result};
  const std::uint8_t baseline = result.fills.front();
  for (const Finding& finding : result.findings) {
    report.culprits.push_back(
        {finding, *source++, program.command_for({baseline, finding.poison, finding.rules}), {}});
    if (finding.reader) report.culprits.back().reading = reading_of(*finding.reader);
  }
  for (const OtherRead& other : result.other_reads) {
    const SourceStack& stack = *source++;
    report.other_reads.push_back({other, stack, reading_of(reader_of(other.read))});
  }
  if (lists_suspects) {
    for (const SiteRecord& site : result.suspicion->suspects) {
      report.suspects.push_back({site.id, *source++});
    }
  }
  if (result.suspicion) {
    report.suspicion_command =
        program.command_for({baseline, result.suspicion->poison, {SiteRule{}}});
  }
  return report;
}

}  // namespace strata::detail::hunting
