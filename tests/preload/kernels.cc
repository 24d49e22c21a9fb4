#include "preload/kernels.h"

#include <array>

#include "preload/launches/kernel_call.h"

namespace strata::detail {

StandInKernel kernel_named(const char* name, const std::function<void(Address)>& body) {
  const auto code = [body](const void* parameters) {
    const Address argument = *static_cast<const Address*>(parameters);
    return body ? SimKernel{[=] { body(argument); }} : SimKernel{};
  };
  return {name, {sizeof(Address)}, code};
}

StandInKernel wild_kernel(const char* name) {
  return {name, {sizeof(Address)}, [](const void*) { return SimKernel{.writes = {{0x1000, 4}}}; }};
}

Status launch(StandInKernel& kernel, Address argument, StreamHandle stream) {
  void* value = &argument;
  return cuLaunchKernel(&kernel, 1, 1, 1, 1, 1, 1, 0, stream, &value, nullptr);
}

std::vector<Launcher> every_launcher() {
  std::vector<Launcher> launchers;
  for (const auto call : {cuLaunchKernel, cuLaunchKernel_ptsz}) {
    launchers.emplace_back([call](StandInKernel& kernel, Address argument) {
      void* value = &argument;
      return call(&kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, &value, nullptr);
    });
  }
  for (const auto call : {cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz}) {
    launchers.emplace_back([call](StandInKernel& kernel, Address argument) {
      void* value = &argument;
      return call(&kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, &value);
    });
  }
  for (const auto call : {cuLaunchKernelEx, cuLaunchKernelEx_ptsz}) {
    launchers.emplace_back([call](StandInKernel& kernel, Address argument) {
      const cuda_abi::LaunchConfig config;
      void* value = &argument;
      return call(&config, &kernel, &value, nullptr);
    });
  }
  launchers.emplace_back([](StandInKernel& kernel, Address argument) {
    std::size_t bytes = sizeof argument;
    std::array<void*, 5> extra{pointer_to(cuda_abi::kParameterBufferSize), &bytes,
                               pointer_to(cuda_abi::kParameterBuffer), &argument, nullptr};
    return cuLaunchKernel(&kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra.data());
  });
  return launchers;
}

void* capture(const std::function<void(StreamHandle)>& work) {
  StreamHandle stream = new_stream();
  GraphHandle graph = nullptr;
  void* executable = nullptr;
  EXPECT_OK(cuStreamBeginCapture_v2(stream, CaptureMode::kGlobal));
  work(stream);
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  EXPECT_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  return executable;
}

}  // namespace strata::detail
