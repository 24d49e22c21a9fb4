#include "checks/watch/harmless_reads.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "sites/frame_names.h"

namespace strata::detail {
namespace {

using Frames = std::span<const Location>;

/// How many frames are inside the user's call. Python code counts as the user's wherever it is
/// installed, since a model in a package can have the fault as well as a script can.
std::size_t depth_in_library(const SourceStack& stack) {
  const Frames frames = stack.frames;
  const auto python = std::ranges::find_if(frames, &Location::python);
  if (python != frames.end()) return python - frames.begin();
  return frames.empty() || is_library(frames[stack.lead]) ? frames.size() : stack.lead;
}

/// A runtime that is linked into the program has frames with neither a name nor a line.
bool may_be_users(const Location& frame) {
  return !is_library(frame) && (frame.line != 0 || !frame.function.empty());
}

bool is_same_place(const Location& left, const Location& right) {
  if (left.line != 0) return left.line == right.line && left.file == right.file;
  return left.module == right.module && left.module_offset == right.module_offset;
}

}  // namespace

bool is_librarys_scratch(const SourceStack& allocation, const SourceStack& launch) {
  const Frames allocating = Frames(allocation.frames).first(depth_in_library(allocation));
  const Frames launching = Frames(launch.frames).first(depth_in_library(launch));
  if (allocating.empty() || launching.empty() || std::ranges::any_of(allocating, may_be_users) ||
      !std::ranges::all_of(launching, is_library)) {
    return false;
  }
  const Frames allocator = Frames(allocation.frames).subspan(allocating.size());
  const Frames launcher = Frames(launch.frames).subspan(launching.size());
  // A library's own thread, such as PyTorch's for the backward pass, has no user's frame at all.
  if (allocator.empty() && launcher.empty()) return true;
  // A long stack is cut short at its outer end.
  const std::size_t shared = std::min(allocator.size(), launcher.size());
  const Location& called = allocating.back();
  return shared != 0 &&
         std::ranges::equal(allocator.first(shared), launcher.first(shared), is_same_place) &&
         (called.function.empty() ? is_same_place(called, launching.back())
                                  : called.function == launching.back().function);
}

bool is_librarys_padding(const Fault& fault, const std::string& kernel, const SourceStack& access) {
  const std::string name = fold_name(readable_name(kernel));
  if (contains(name, "fft") && contains(name, "r2c")) {
    return (fault.hit.flags & Hit::kFillsQuad) == 0;
  }
  // In the user's own functor, the compiler says which bytes of a struct are used.
  const bool is_in_library = access.frames.empty() || is_library(access.frames[access.lead]);
  return fault.recurs && is_in_library && (name.starts_with("thrust::") || contains(name, "cub::"));
}

}  // namespace strata::detail
