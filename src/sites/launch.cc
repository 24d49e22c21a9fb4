#include "sites/launch.h"

#include <algorithm>

#include "base/text.h"
#include "sites/frame_names.h"

namespace strata::detail {
namespace {

/// Debug info may give a function without its namespaces.
std::string_view unqualified(std::string_view name) { return name.substr(name.rfind(':') + 1); }

}  // namespace

SourceStack without_launch_stubs(SourceStack stack, const std::string& kernel) {
  const std::string name = readable_name(kernel);
  std::vector<Location>& frames = stack.frames;
  const auto is_stub = [&](const Location& frame) {
    return !frame.python &&
           (contains(frame.function, "__device_stub_") || frame.file.ends_with(".stub.c") ||
            frame.function.starts_with("cudaLaunch") ||
            frame.function.starts_with("cudaGraphLaunch") ||
            base_name(frame.module).starts_with("libcuda.") ||
            base_name(frame.module).starts_with("libsanitizer"));
  };
  auto first = std::find_if(frames.rbegin(), frames.rend(), is_stub).base();
  // The host function that has the kernel's name is a stub too, though it has the kernel's line.
  if (first != frames.end() && !first->python && !name.empty() &&
      unqualified(first->function.substr(0, first->function.find('<'))) == unqualified(name)) {
    ++first;
  }
  if (first != frames.end()) frames.erase(frames.begin(), first);
  stack.lead = users_frame(frames);
  return stack;
}

}  // namespace strata::detail
