#include "base/tag_name.h"

#include <mutex>
#include <set>

#include "base/fork_handlers.h"
#include "base/status.h"
#include "base/text.h"

namespace strata::detail {
namespace {

constexpr std::size_t kLongestName = 255;

constinit std::mutex names_mutex;
constinit std::set<std::string, std::less<>>* names = nullptr;  // Never destroyed.

[[gnu::constructor(kFirstConstructor)]] void watch_forks_for_names() {
  hold_across_forks<names_mutex>();
}

}  // namespace

TagName tag_named(std::string_view text) {
  if (text.empty() || text.size() > kLongestName || text.find('\0') != std::string_view::npos) {
    fail(Status::kInvalidValue, "A tag's name must have from 1 to " + std::to_string(kLongestName) +
                                    " bytes and no null character. This one has " +
                                    std::to_string(text.size()) + " bytes.");
  }
  const std::lock_guard lock(names_mutex);
  if (names == nullptr) names = new std::set<std::string, std::less<>>;
  return &*names->emplace(text).first;
}

std::string in_quotes(TagName name) { return '"' + *name + '"'; }

}  // namespace strata::detail
