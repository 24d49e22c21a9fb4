// The stand-in's launches of kernels and graphs.
#include <cstring>

#include "preload/driver/machine.h"
#include "preload/launches/kernel_call.h"

namespace strata::detail {
namespace {

const StandInKernel& kernel_at(void* handle) { return *static_cast<StandInKernel*>(handle); }

Status name_of(void* handle, bool as_function, const char** name) {
  if (kernel_at(handle).is_function != as_function) return Status::kInvalidHandle;
  *name = kernel_at(handle).name;
  return Status::kSuccess;
}

Status describe_parameter(void* handle, bool as_function, std::size_t index, std::size_t* offset,
                          std::size_t* bytes) {
  const StandInKernel& kernel = kernel_at(handle);
  if (kernel.is_function != as_function) return Status::kInvalidHandle;
  if (index >= kernel.parameter_bytes.size()) return Status::kInvalidValue;
  *offset = 0;
  for (std::size_t i = 0; i < index; ++i) *offset += round_up(kernel.parameter_bytes[i], 8);
  *bytes = kernel.parameter_bytes[index];
  return Status::kSuccess;
}

Status launch(void* handle, StreamHandle stream, void** values, void** extra) {
  if (handle == nullptr) return Status::kInvalidHandle;
  const StandInKernel& kernel = kernel_at(handle);
  std::vector<char> packed;
  for (std::size_t index = 0; values != nullptr && index < kernel.parameter_bytes.size(); ++index) {
    const char* value = static_cast<const char*>(values[index]);
    packed.insert(packed.end(), value, value + kernel.parameter_bytes[index]);
    packed.resize(round_up(packed.size(), 8));
  }
  const void* parameters = packed.data();
  for (; extra != nullptr && *extra != nullptr; extra += 2) {
    if (address_of(*extra) == cuda_abi::kParameterBuffer) parameters = extra[1];
  }
  const Status status = machine().launch(stream, kernel.code(parameters));
  const bool blocks = status == Status::kSuccess && std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr;
  return blocks ? machine().synchronize_stream(stream) : status;
}

}  // namespace

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(readability-identifier-naming, misc-unused-parameters)
extern "C" {

Status cuFuncGetName(const char** name, void* function) { return name_of(function, true, name); }
Status cuKernelGetName(const char** name, void* kernel) { return name_of(kernel, false, name); }
Status cuFuncGetParamInfo(void* function, std::size_t index, std::size_t* offset,
                          std::size_t* bytes) {
  return describe_parameter(function, true, index, offset, bytes);
}
Status cuKernelGetParamInfo(void* kernel, std::size_t index, std::size_t* offset,
                            std::size_t* bytes) {
  return describe_parameter(kernel, false, index, offset, bytes);
}

#define STRATA_DEFINE(symbol, since, parameters, arguments)           \
  Status symbol parameters {                                          \
    const bool per_thread = std::strstr(#symbol, "_ptsz") != nullptr; \
    const auto meant = [&](StreamHandle on) {                         \
      return !on && per_thread ? per_thread_stream() : on;            \
    };                                                                \
    return STRATA_LAUNCH;                                             \
  }
#define STRATA_LAUNCH launch(kernel, meant(stream), values, extra)
STRATA_PLAIN_LAUNCHES(STRATA_DEFINE)
#undef STRATA_LAUNCH
#define STRATA_LAUNCH launch(kernel, meant(stream), values, nullptr)
STRATA_COOPERATIVE_LAUNCHES(STRATA_DEFINE)
#undef STRATA_LAUNCH
#define STRATA_LAUNCH \
  launch(kernel, meant(static_cast<const cuda_abi::LaunchConfig*>(config)->stream), values, extra)
STRATA_CONFIGURED_LAUNCHES(STRATA_DEFINE)
#undef STRATA_LAUNCH
#define STRATA_LAUNCH machine().launch_graph(address_of(graph), meant(stream))
STRATA_GRAPH_LAUNCHES(STRATA_DEFINE)
#undef STRATA_LAUNCH
#undef STRATA_DEFINE

Status cuGraphInstantiateWithFlags(void* out, GraphHandle graph, std::uint64_t /*flags*/) {
  return machine().instantiate(graph, static_cast<std::uint64_t*>(out));
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, misc-unused-parameters)

}  // namespace strata::detail
