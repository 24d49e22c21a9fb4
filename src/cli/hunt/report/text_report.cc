#include "base/bytes.h"
#include "base/text.h"
#include "cli/hunt/report/hunt_report.h"

namespace strata::detail::hunting {
namespace {

constexpr std::size_t kLabelWidth = 13;

std::string row(std::string label, const std::string& text) {
  label.resize(kLabelWidth - 2, ' ');
  return "  " + label + text + "\n";
}

std::string with_numbers(const std::string& thing, Interval numbers) {
  if (numbers.first == numbers.last) return thing + " " + std::to_string(numbers.first);
  return thing + "s " + std::to_string(numbers.first) + " to " + std::to_string(numbers.last);
}

std::string block_text(const Finding& finding) {
  const SiteRecord& site = finding.site;
  std::string text =
      counted(finding.block_bytes != 0 ? finding.block_bytes : site.most_bytes, "byte");
  if (finding.block_bytes == 0 && site.least_bytes != site.most_bytes) {
    text = std::to_string(site.least_bytes) + " to " + text;
  }
  text += site.place.starts_with("gpu") ? " on " + site.place : " of " + site.place + " memory";
  if (site.allocations > 1) {
    text += finding.allocations
                ? ", " + with_numbers("allocation", *finding.allocations) + " of the " +
                      std::to_string(site.allocations) + " from this site"
                : ", " + counted(site.allocations, "allocation");
  }
  if (site.processes > 1) text += ", in " + std::to_string(site.processes) + " processes";
  return text;
}

std::string bytes_text(const Finding& finding, Interval bytes) {
  const std::uint64_t count = bytes.last - bytes.first + 1;
  std::string text = with_numbers("byte", bytes);
  if (count > 1 && count == finding.block_bytes) {
    text += ", from one end of the block to the other";
  } else if (count > 1 && (bytes.first == 0 || bytes.last + 1 == finding.block_bytes)) {
    text += (bytes.first == 0 ? ", the first " : ", the last ") + format_bytes(count);
  }
  if (finding.allocations && finding.allocations->first != finding.allocations->last) {
    text += ", in " + with_numbers("allocation", finding.examined);
  }
  return finding.bytes_are_watched ? text + ", by the watch's account" : text;
}

std::string runs_text(const Finding& finding) {
  std::string text = "named after " + std::to_string(finding.named_after_runs) +
                     (finding.watched ? " from the watch" : "") + ", confirmed in " +
                     std::to_string(finding.runs_to_confirm) + " more";
  if (finding.runs_to_narrow > 0)
    text += ", narrowed in " + std::to_string(finding.runs_to_narrow) + " more";
  return text;
}

std::string change_rows(const Difference& difference, std::uint8_t baseline, std::uint8_t poison) {
  return row("changes", difference.where) + row("  " + format_fill(baseline), difference.before) +
         row("  " + format_fill(poison), difference.after);
}

std::string reading_rows(const HuntReport::Reading& reading) {
  const Reader& reader = reading.reader;
  const bool is_copy = reader.kind == Reader::Kind::kCopy;
  std::string text = reading.name.empty() ? "a kernel" : "kernel " + reading.name;
  if (reader.kind == Reader::Kind::kGraph) text = "a graph";
  if (is_copy) text = "a copy out of the block";
  if (!reader.file.empty()) text += " at " + reader.file + ":" + std::to_string(reader.line);
  if (reading.launched_at.frames.empty()) return row("read by", text);
  return row("read by", text) +
         row(is_copy ? "copied" : "launched", "at " + describe_lead(reading.launched_at));
}

std::string other_read_text(const HuntReport::Other& other) {
  const WatchedRead& read = other.read.read;
  return std::string(other.read.is_harmless ? "Harmless" : "Undecided") +
         " read of memory allocated at " +
         (other.stack.frames.empty() ? "site " + format_site(read.site)
                                     : describe_lead(other.stack)) +
         "\n" +
         row("read", with_numbers("byte", read.bytes) + " of " + std::to_string(read.block_bytes) +
                         ", in allocation " + std::to_string(read.allocation)) +
         reading_rows(other.reading);
}

std::string culprit_text(const HuntReport::Culprit& culprit, std::uint8_t baseline) {
  const Finding& finding = culprit.finding;
  std::string text = "Uninitialized read of memory allocated at " + describe_lead(culprit.stack) +
                     "\n" + row("block", block_text(finding));
  if (finding.bytes) text += row("read", bytes_text(finding, *finding.bytes));
  if (culprit.reading) text += reading_rows(*culprit.reading);
  text += change_rows(finding.difference, baseline, finding.poison);
  for (const SiteId other : finding.accomplices) {
    text += row("needs", "site " + format_site(other) + " to be filled as well");
  }
  text += row("runs", runs_text(finding));
  text += row("site", format_site(finding.site.id));
  const std::string stack = describe_stack(culprit.stack, std::string(kLabelWidth, ' '));
  if (!stack.empty()) text += row("stack", std::string(trim(stack)));
  return text + row("reproduce", culprit.command);
}

std::string suspicion_text(const HuntReport& report, const Suspicion& suspicion) {
  std::string text =
      std::string(suspicion.is_confirmed ? "Uninitialized read" : "Suspected read") +
      " of memory allocated among " + counted(suspicion.suspects.size(), "site") + "\n" +
      change_rows(suspicion.difference, report.result.fills.front(), suspicion.poison);
  if (!suspicion.is_confirmed) {
    text += row("caution", "the hunt ended before it could rule out chance");
  }
  for (const HuntReport::Suspect& suspect : report.suspects) {
    text += row("suspect", format_site(suspect.id) + " " + describe_lead(suspect.stack));
  }
  return text + row("reproduce", report.suspicion_command);
}

std::string verdict_text(const HuntResult& result) {
  const std::string effort = counted(result.sites, "site") + ", " + counted(result.runs, "run");
  if (result.verdict == HuntResult::Verdict::kCannotTell) {
    return "Cannot tell: " + std::string(trim(result.stop_reason)) + "\n";
  }
  if (result.verdict == HuntResult::Verdict::kClean) {
    std::string fills;
    for (const std::uint8_t fill : result.fills)
      fills += (fills.empty() ? "" : ", ") + format_fill(fill);
    return "The results do not depend on the fill (" + fills + "; " + effort + ").\n";
  }
  const std::string found = result.findings.empty()
                                ? "no culprit named yet"
                                : counted(result.findings.size(), "culprit") + " found";
  std::string text = "The results depend on the fill: " + found + " (" + effort + ").\n";
  if (result.stop_reason.empty()) return text;
  return text + "The search is incomplete: " + std::string(trim(result.stop_reason)) + "\n";
}

}  // namespace

std::string report_as_text(const HuntReport& report) {
  const HuntResult& result = report.result;
  std::string text;
  for (const HuntReport::Culprit& culprit : report.culprits) {
    text += culprit_text(culprit, result.fills.front()) + "\n";
  }
  for (const HuntReport::Other& other : report.other_reads) text += other_read_text(other) + "\n";
  if (result.suspicion) text += suspicion_text(report, *result.suspicion) + "\n";
  text += verdict_text(result);
  if (!result.method.empty()) text += "  " + result.method + "\n";
  for (const std::string& note : result.notes) text += "  " + note + "\n";
  return escape_controls(text, "\n\t");
}

}  // namespace strata::detail::hunting
