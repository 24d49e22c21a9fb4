#include "checks/report/finding_report.h"

#include "base/bytes.h"
#include "base/text.h"
#include "sites/kernel_name.h"

namespace strata::detail {
namespace {

constexpr std::string_view kCallerIndent = "    from ";

constexpr auto kKinds = std::to_array<FindingKind>({
    {"uninitialized read", "Memory was read before anything had written it."},
    {"buffer overflow", "An access went past the end of a block."},
    {"buffer underflow", "An access went before the start of a block."},
    {"use after free", "A block was used after it was freed."},
    {"illegal address", "A kernel touched an address that is not mapped."},
    {"misaligned address", "A kernel used an address that is not aligned for its type."},
    {"device assert", "A kernel failed an assertion."},
    {"kernel fault", "A kernel trapped, or failed in some other way."},
    {"copy out of bounds", "A copy or memset did not lie within a block."},
    {"copy after free", "A copy or memset touched a block that was free."},
    {"double free", "A block was freed twice."},
    {"interior free", "A free was given a pointer into the middle of a block."},
    {"foreign free", "A free was given a pointer that is in no block."},
    {"mismatched free", "A block was freed through the wrong call."},
    {"leak", "A block was never freed."},
});

std::string kernel_of(const LaunchReport& launch) {
  return launch.kernel.empty() ? "an unnamed kernel"
                               : "kernel " + escape_controls(short_kernel_name(launch.kernel));
}

std::string coordinates(const std::array<std::uint32_t, 3>& index) {
  return "(" + std::to_string(index[0]) + "," + std::to_string(index[1]) + "," +
         std::to_string(index[2]) + ")";
}

const char* label_of(const KernelAccess& access) {
  return access.writes ? "written at" : "read at";
}

/// Who did it: the kernel and the thread, or the kernels that may have.
std::string culprit_lines(const FindingReport& report) {
  std::string text;
  if (const LaunchReport* launch = report.launch()) {
    text += "  in " + kernel_of(*launch) + "\n";
  } else if (!report.launches.empty()) {
    text += "  the last launches, latest first:\n";
    for (const LaunchReport& candidate : report.launches) {
      text += "    " + kernel_of(candidate);
      const auto add = [&](const char* label, const std::optional<SourceStack>& stack) {
        if (stack) text += label + describe_lead(*stack);
      };
      add(", launched at ", candidate.launched_at);
      add(", captured at ", candidate.captured_at);
      add(", while Python was last at ", candidate.python_was_at);
      text += "\n";
    }
  }
  if (!report.access) return text;
  const KernelAccess& access = *report.access;
  text += "  by thread " + coordinates(access.thread) + " of block " + coordinates(access.block);
  if (access.source.frames.empty()) {
    text += std::string("\n  ") + label_of(access) + " code offset " +
            format_address(access.code_offset) + "; compile with -lineinfo to get the line";
  }
  return text + "\n";
}

}  // namespace

const LaunchReport* FindingReport::launch() const {
  return launches.size() == 1 || (access && !launches.empty()) ? &launches.front() : nullptr;
}

std::vector<LabelledStack> FindingReport::stacks() const {
  std::vector<LabelledStack> all;
  const auto add = [&](const std::string& label, const std::optional<SourceStack>& stack) {
    if (stack) all.push_back({label, &*stack});
  };
  if (access && !access->source.frames.empty()) all.push_back({label_of(*access), &access->source});
  if (const LaunchReport* culprit = launch()) {
    add("launched at", culprit->launched_at);
    add("captured at", culprit->captured_at);
    add("while Python was last at", culprit->python_was_at);
  }
  add("the bad " + refused_call + " is at", refused_at);
  add("allocated at", allocated_at);
  add("freed at", freed_at);
  add("copied to a block from", copied_to);
  return all;
}

std::span<const FindingKind> finding_kinds() { return kKinds; }

std::string finding_as_text(const FindingReport& report) {
  std::string text = report.kind + ": " + report.detail + "\n" + culprit_lines(report);
  for (const auto& [label, stack] : report.stacks()) {
    std::string lines = describe_stack(*stack, kCallerIndent).substr(kCallerIndent.size());
    if (report.access && stack == &report.access->source && stack->lead != 0) {
      lines.insert(lines.find('\n'), "\n    inlined from " + describe(stack->frames.front()));
    }
    text.append("  ").append(label).append(" ").append(lines);
  }
  if (report.site) text += "  site " + format_site(*report.site) + "\n";
  text.pop_back();
  return text;
}

}  // namespace strata::detail
