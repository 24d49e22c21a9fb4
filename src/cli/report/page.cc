#include "cli/report/page.h"

#include <zlib.h>

#include "base/status.h"
#include "cli/report/page_parts.h"

namespace strata::detail {
namespace {

std::string deflated(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), Z_BEST_SPEED) != Z_OK) {
    fail(Status::kOutOfMemory, "there is not enough memory to compress the report");
  }
  packed.resize(size);
  return packed;
}

void append_base64(std::string& text, std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (std::size_t start = 0; start < bytes.size(); start += 3) {
    const std::string_view group = bytes.substr(start, 3);
    std::uint32_t bits = 0;
    for (std::size_t i = 0; i < group.size(); ++i) {
      bits |= std::uint32_t{static_cast<unsigned char>(group[i])} << (16 - 8 * i);
    }
    for (std::size_t i = 0; i < 4; ++i) {
      text += i <= group.size() ? kDigits[(bits >> (18 - 6 * i)) % 64] : '=';
    }
  }
}

}  // namespace

std::string report_page(const Trace& trace, const PageText& text) {
  std::string page = kPageMarkup;
  page.append("<style>\n").append(kPageStyle).append("</style>\n");
  page += R"(<script id="data" type="text/plain">)";
  append_base64(page, deflated(page_data(trace, text)));
  return page.append("</script>\n<script>\n").append(kPageScript).append("</script>\n");
}

}  // namespace strata::detail
