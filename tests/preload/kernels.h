// Kernels for the stand-in driver, and the ways to launch them.
#pragma once

#include <functional>

#include "preload/injected.h"

namespace strata::detail {

/// Its one parameter is an address, and `body` gets it when the kernel's turn comes.
StandInKernel kernel_named(const char* name, const std::function<void(Address)>& body = nullptr);
/// It writes to an address that no device has.
StandInKernel wild_kernel(const char* name);

Status launch(StandInKernel& kernel, Address argument = 0, StreamHandle stream = nullptr);

/// Launches a kernel whose one parameter is `argument`, on a null stream.
using Launcher = std::function<Status(StandInKernel& kernel, Address argument)>;
/// One for each of the driver's calls, and for each way to pass the parameters.
std::vector<Launcher> every_launcher();

/// The executable graph of what `work` queues on the stream that it is given.
void* capture(const std::function<void(StreamHandle)>& work);

}  // namespace strata::detail
