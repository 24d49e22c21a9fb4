// A finding with its source lines looked up, which means the same outside its process, and its
// text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sites/symbolizer.h"

namespace strata::detail {

/// A kernel's access to a block.
struct KernelAccess {
  SourceStack source{};           ///< In the device's code. Empty without line info.
  std::uint64_t code_offset = 0;  ///< The instruction's, in its function.
  std::array<std::uint32_t, 3> block{};
  std::array<std::uint32_t, 3> thread{};
  std::int64_t offset = 0;  ///< From the start of the block that it touched.
  std::uint32_t bytes = 0;
  bool writes = false;
};

/// As Launch.
struct LaunchReport {
  std::string kernel{};
  std::optional<SourceStack> launched_at{};
  std::optional<SourceStack> captured_at{};
  std::optional<SourceStack> python_was_at{};
};

struct LabelledStack {
  std::string label;  ///< "allocated at".
  const SourceStack* stack = nullptr;
};

/// As Finding.
struct FindingReport {
  std::string kind{};
  std::string detail{};
  std::int64_t process = 0;
  std::optional<SiteId> site{};  ///< That of `allocated_at`.
  std::optional<KernelAccess> access{};
  std::vector<LaunchReport> launches{};
  std::optional<SourceStack> copied_to{};
  std::string refused_call{};
  std::optional<SourceStack> refused_at{};
  std::optional<SourceStack> allocated_at{};
  std::optional<SourceStack> freed_at{};
  std::optional<std::uint64_t> suppressed_by{};  ///< The line of the rule.

  /// The launch at fault. Null if there is none, or if it may be any of several.
  [[nodiscard]] const LaunchReport* launch() const;
  /// The access's, those of launch() and then the block's, in the order of the text.
  [[nodiscard]] std::vector<LabelledStack> stacks() const;
};

struct FindingKind {
  std::string_view name;
  std::string_view meaning;
};

/// Every kind that a check reports. A suppression can name no other.
std::span<const FindingKind> finding_kinds();

/// Several lines, with no newline after the last.
std::string finding_as_text(const FindingReport& report);

}  // namespace strata::detail
