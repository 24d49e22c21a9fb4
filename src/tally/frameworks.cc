#include "tally/frameworks.h"

#include <link.h>

namespace strata::detail {

FrameworkSet loaded_frameworks() {
  FrameworkSet loaded = 0;
  const auto visit = [](dl_phdr_info* module, std::size_t /*size*/, void* result) {
    const std::string_view path = module->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    for (std::size_t row = 0; row < kFrameworks.size(); ++row) {
      for (const std::string_view library : kFrameworks[row].libraries) {
        if (name.starts_with(library)) *static_cast<FrameworkSet*>(result) |= framework_bit(row);
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &loaded);
  return loaded;
}

}  // namespace strata::detail
