#include "trace/tag_cell.h"

#include <utility>

#include "base/percent_encoding.h"
#include "base/status.h"
#include "base/text.h"

namespace strata::detail {
namespace {

constexpr std::string_view kTagPrefix = "tag:";
constexpr std::size_t kLongestTagName = 255;

}  // namespace

std::string parse_tag_cell(std::string_view cell) {
  if (cell.empty()) return {};
  const auto refuse = [cell](const std::string& problem) {
    fail(Status::kInvalidValue, "the tag " + quote(cell) + " " + problem);
  };
  if (!same_name(cell.substr(0, kTagPrefix.size()), kTagPrefix)) refuse("does not start with tag:");
  auto name = percent_decoded(cell.substr(kTagPrefix.size()));
  if (!name) refuse("has a % without two hexadecimal digits");
  if (name->empty()) refuse("has no name");
  if (name->find('\0') != std::string::npos) refuse("has a NUL in its name");
  if (name->size() > kLongestTagName) {
    refuse("has a name of more than " + std::to_string(kLongestTagName) + " bytes");
  }
  return std::move(*name);
}

}  // namespace strata::detail
