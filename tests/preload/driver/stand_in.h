// A libcuda.so.1 made from the simulator, for programs that are run under injection with no GPU.
//
// Device memory is host memory and fresh segments are zero, so a test's kernel can be plain C++.
// STRATA_TEST_DEVICE_MB and STRATA_TEST_DEVICES size the machine, and STRATA_TEST_DRIVER_VERSION
// sets its release. With STRATA_TEST_HUGE_PAGES=1, Strata may pin memory that it has mapped
// itself. Calls that the simulator cannot stand for return kNotSupported.
#pragma once

#include <cstdlib>

#include "platform/sim/sim_types.h"
#include "preload/intercepted_calls.h"

namespace strata::detail {

using cuda_abi::AccessDescription;
using cuda_abi::AllocationProperties;
using cuda_abi::EdgeData;
using cuda_abi::HostFunction;
using cuda_abi::UserObject;

/// From this version on, cuGetProcAddress answers every name with a signature that is new to
/// Strata.
inline constexpr int kFutureVersion = 99000;

/// A kernel's handle points to one of these. With CUDA_LAUNCH_BLOCKING, its launch waits for it.
struct StandInKernel {
  const char* name = "";
  std::vector<std::size_t> parameter_bytes{};  ///< Each parameter is aligned to eight.
  SimKernelCode code{};                        ///< It gets them all in one buffer.
  bool is_function = false;  ///< A CUfunction, and not a CUkernel as the runtime passes.
};

#pragma GCC visibility push(default)
extern "C" {
// NOLINTBEGIN(readability-identifier-naming, readability-redundant-declaration)

#define STRATA_DECLARE(symbol, ...) Status symbol(__VA_ARGS__);
STRATA_CUDA_REQUIRED_CALLS(STRATA_DECLARE)
STRATA_CUDA_OPTIONAL_CALLS(STRATA_DECLARE)
STRATA_CONSULTED_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE
#define STRATA_DECLARE(symbol, since, parameters, arguments) Status symbol parameters;
STRATA_INTERCEPTED_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE

Status cuGetProcAddress(const char* name, void** function, int version, std::uint64_t flags);
Status cuGetProcAddress_v2(const char* name, void** function, int version, std::uint64_t flags,
                           int* outcome);
Status cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active);
Status cuGraphDestroy(GraphHandle graph);
Status cuMemPoolCreate(void** pool, const void* properties);

// Controls for tests.

/// Stops `stream` here until standInRelease().
std::uint64_t standInHold(StreamHandle stream);
void standInRelease(std::uint64_t hold);
/// What cuCtxSynchronize says of a fault from now on.
void standInReportFaultsAs(Status status);
/// A green context of the current one, with one stream. Only its stream and its place as the
/// current context are simulated, and any use of it after standInEndGreenContext() aborts.
ContextHandle standInGreenContext(StreamHandle* stream);
void standInEndGreenContext(ContextHandle green);
/// Whether the managed allocation has advice or an attachment.
bool standInIsAdvised(Address address);
bool standInIsRegistered(Address address);
/// How often the driver was asked about a stream's id or capture.
std::uint64_t standInStreamQuestions();
std::uint64_t standInManagedAllocations();
/// What the driver has handed out, whatever Strata says.
std::size_t standInDeviceBytes(int device);
std::size_t standInPinnedBytes();
int standInContextsCreated(int device);
bool standInCanReach(int device, Address address);
/// From now on, a forked child that calls the driver aborts.
void standInForbidCallsInChildren();
/// The simulator's violations since the last call, one on each line.
const char* standInViolations();

// NOLINTEND(readability-identifier-naming, readability-redundant-declaration)
}
#pragma GCC visibility pop

}  // namespace strata::detail

namespace strata::stand_in {

/// Starts CUDA and makes the device's primary context current, as the runtime would.
inline detail::ContextHandle open_device(int device = 0) {
  using detail::Status;
  detail::ContextHandle context = nullptr;
  if (detail::cuInit(0) != Status::kSuccess ||
      detail::cuDevicePrimaryCtxRetain(&context, device) != Status::kSuccess ||
      detail::cuCtxSetCurrent(context) != Status::kSuccess) {
    std::abort();
  }
  return context;
}

}  // namespace strata::stand_in
