// The statistics by name, for the C API. Each call throws Error for an unknown one.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace strata::detail {

inline std::uint64_t value_named(
    std::string_view name, std::initializer_list<std::pair<const char*, std::uint64_t>> values) {
  std::string known;
  for (const auto& [each, value] : values) {
    if (each == name) return value;
    known.append(known.empty() ? "" : ", ").append(each);
  }
  fail(Status::kInvalidValue,
       "There is no statistic \"" + std::string(name) + "\". The names are " + known + ".");
}

inline std::uint64_t stat_named(const Stats& stats, std::string_view name) {
  return value_named(name, {{"live_bytes", stats.live_bytes},
                            {"peak_live_bytes", stats.peak_live_bytes},
                            {"reserved_bytes", stats.reserved_bytes},
                            {"peak_reserved_bytes", stats.peak_reserved_bytes},
                            {"allocations", stats.allocations},
                            {"frees", stats.frees},
                            {"cache_hits", stats.cache_hits},
                            {"driver_calls", stats.driver_calls},
                            {"fences", stats.fences},
                            {"sleeping_bytes", stats.sleeping_bytes},
                            {"spilled_bytes", stats.spilled_bytes},
                            {"peak_spilled_bytes", stats.peak_spilled_bytes},
                            {"spills", stats.spills}});
}

inline std::uint64_t stat_named(const TagStats& stats, std::string_view name) {
  return value_named(name, {{"live_bytes", stats.live_bytes},
                            {"resident_bytes", stats.resident_bytes},
                            {"sleeping_bytes", stats.sleeping_bytes},
                            {"host_bytes", stats.host_bytes}});
}

}  // namespace strata::detail
