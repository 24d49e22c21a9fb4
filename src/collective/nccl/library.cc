#include "collective/nccl/library.h"

#include <dlfcn.h>

#include <string>

#include "collective/operation/operation.h"
#include "platform/nccl_registration.h"

namespace strata::detail::nccl {
namespace {

/// The first version with bf16 and the average.
constexpr int kOldestVersion = 21000;

[[noreturn]] void refuse(const std::string& cause) {
  fail(Status::kNotSupported, cause +
                                  ". Put NCCL 2.10 or later on the library path, or set "
                                  "collective_transport=shm if the ranks share a machine");
}

/// NCCL_VERSION() gave the minor version one digit until 2.8.
std::string format_release(int code) {
  const int major_unit = code < 10000 ? 1000 : 10000;
  return std::to_string(code / major_unit) + "." + std::to_string(code % major_unit / 100) + "." +
         std::to_string(code % 100);
}

Library open_library() {
  // If a framework has loaded its own copy, this finds that one.
  void* handle = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    refuse(std::string("NCCL could not be loaded: ") + dlerror());
  }
  return bind_library([handle](const char* symbol) { return dlsym(handle, symbol); });
}

}  // namespace

Library bind_library(const std::function<void*(const char* symbol)>& resolve) {
  const auto optional = [&]<typename Entry>(Entry& entry, const char* symbol) {
    entry = reinterpret_cast<Entry>(resolve(symbol));
  };
  const auto required = [&](auto& entry, const char* symbol) {
    optional(entry, symbol);
    if (entry == nullptr) refuse(std::string("NCCL lacks ") + symbol);
  };

  Result (*get_version)(int*) = nullptr;
  required(get_version, "ncclGetVersion");
  int version = 0;
  if (get_version(&version) != Result::kSuccess || version < kOldestVersion) {
    refuse("This NCCL is version " + format_release(version));
  }

  Library library{};
  required(library.get_unique_id, "ncclGetUniqueId");
  required(library.comm_init_rank, "ncclCommInitRank");
  required(library.comm_destroy, "ncclCommDestroy");
  required(library.comm_abort, "ncclCommAbort");
  required(library.comm_get_async_error, "ncclCommGetAsyncError");
  required(library.get_error_string, "ncclGetErrorString");
  required(library.all_reduce, "ncclAllReduce");
  required(library.reduce, "ncclReduce");
  required(library.broadcast, "ncclBroadcast");
  required(library.all_gather, "ncclAllGather");
  required(library.reduce_scatter, "ncclReduceScatter");
  required(library.send, "ncclSend");
  required(library.recv, "ncclRecv");
  required(library.group_start, "ncclGroupStart");
  required(library.group_end, "ncclGroupEnd");
  optional(library.get_last_error, "ncclGetLastError");
  // A rank cannot know where the others' buffers lie, so it registers every buffer or none.
  if (nccl_registers_across_handles(version)) {
    optional(library.comm_register, "ncclCommRegister");
    optional(library.comm_deregister, "ncclCommDeregister");
  }
  return library;
}

void Library::check(Result result, const char* action) const {
  if (result == Result::kSuccess) return;
  if (result == Result::kInProgress) {
    fail(Status::kNotSupported,
         std::string(action) +
             " failed: Strata needs NCCL's calls to block. Unset NCCL_COMM_BLOCKING");
  }
  std::string message = std::string(action) + " failed in NCCL: " + get_error_string(result);
  const char* detail = get_last_error != nullptr ? get_last_error(nullptr) : nullptr;
  if (detail != nullptr && *detail != '\0') message += std::string(": ") + detail;
  fail(Status::kUnknown, message);
}

const Library& load() {
  static const Library kLibrary = open_library();
  return kLibrary;
}

}  // namespace strata::detail::nccl
