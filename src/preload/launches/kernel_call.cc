#include "preload/launches/kernel_call.h"

#include <cstring>

#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

struct Identity {
  const char* name = "";
  decltype(DriverCalls::cuFuncGetParamInfo) describe_parameter = nullptr;
};

/// A launch takes either kind of handle, and only the driver's refusal tells them apart.
Identity identify(void* kernel) {
  const DriverCalls& driver = real();
  const char* name = nullptr;
  const auto is_named_by = [&](auto get_name) {
    return get_name != nullptr && get_name(&name, kernel) == Status::kSuccess && name != nullptr;
  };
  if (kernel == nullptr) return {};
  if (is_named_by(driver.cuFuncGetName)) return {name, driver.cuFuncGetParamInfo};
  if (is_named_by(driver.cuKernelGetName)) return {name, driver.cuKernelGetParamInfo};
  return {};
}

std::optional<std::vector<Address>> words_in_buffer(void** extra) {
  const void* buffer = nullptr;
  const void* size = nullptr;
  for (; *extra != nullptr; extra += 2) {
    if (address_of(*extra) == cuda_abi::kParameterBuffer) {
      buffer = extra[1];
    } else if (address_of(*extra) == cuda_abi::kParameterBufferSize) {
      size = extra[1];
    } else {
      return std::nullopt;
    }
  }
  std::vector<Address> words;
  if (size != nullptr) append_words(words, buffer, *static_cast<const std::size_t*>(size));
  return words;
}

}  // namespace

void append_words(std::vector<Address>& words, const void* start, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(Address);
  if (start == nullptr || count == 0) return;
  words.resize(words.size() + count);
  std::memcpy(&words[words.size() - count], start, count * sizeof(Address));
}

std::string KernelCall::name() const { return identify(kernel).name; }

std::optional<std::vector<Address>> KernelCall::parameter_words() const {
  if (is_graph()) return std::nullopt;
  if (values == nullptr) return extra != nullptr ? words_in_buffer(extra) : std::vector<Address>();
  const auto describe_parameter = identify(kernel).describe_parameter;
  if (describe_parameter == nullptr) return std::nullopt;
  std::vector<Address> words;
  for (std::size_t index = 0;; ++index) {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const Status status = describe_parameter(kernel, index, &offset, &bytes);
    if (status == Status::kInvalidValue) return words;  // Past the last one.
    if (status != Status::kSuccess) return std::nullopt;
    append_words(words, values[index], bytes);
  }
}

}  // namespace strata::detail::preload
