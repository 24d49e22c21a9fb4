#include "checks/kernel_fault.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace strata::detail {
namespace {

constexpr std::size_t kMostNamed = 5;

struct Fault {
  int code;
  const char* kind;
  const char* deed;
};

// Two more errors poison a context, and neither is the program's doing: the end of an MPS client
// (810), and an error of an external device (911).
constexpr auto kFaults = std::to_array<Fault>({
    {700, "illegal address", "touched an unmapped address"},
    {717, "illegal address", "used an address in the wrong address space"},
    {716, "misaligned address", "used a misaligned address"},
    {710, "device assert", "failed an assertion"},
    {226, "kernel fault", "made a bad access to a peer's memory, or the hardware failed"},
    {702, "kernel fault", "ran past the device's time limit"},
    {714, "kernel fault", "overflowed or corrupted its stack"},
    {715, "kernel fault", "ran an illegal instruction"},
    {718, "kernel fault", "jumped to an invalid address"},
    {719, "kernel fault", "trapped or raised an exception"},
    {721, "kernel fault", "ended without freeing its tensor memory"},
});

}  // namespace

std::optional<Finding> kernel_fault(Status status, std::vector<Launch> suspects) {
  const auto* fault = std::ranges::find(kFaults, static_cast<int>(status), &Fault::code);
  if (fault == kFaults.end()) return std::nullopt;
  Finding finding{fault->kind, std::string("a kernel ") + fault->deed + " (CUDA error " +
                                   std::to_string(fault->code) + ")."};
  if (suspects.size() > kMostNamed) {
    suspects.resize(kMostNamed);
    finding.detail += " It may be an earlier one than those listed.";
  }
  if (suspects.size() > 1) finding.detail += " CUDA_LAUNCH_BLOCKING=1 narrows the list to one.";
  finding.launches = std::move(suspects);
  return finding;
}

}  // namespace strata::detail
