// The part of the Sanitizer API that the watch uses, so that the build needs none of its headers.
// Each struct has only the fields up to the last that is read. A test compares them with NVIDIA's.
#pragma once

#include <cstdint>

#include "platform/driver.h"

namespace strata::detail::sanitizer {

using Result = int;
using Subscriber = struct OpaqueSubscriber*;
using Stream = struct OpaqueStream*;
using LaunchHandle = struct OpaqueLaunch*;
using Executable = struct OpaqueExecutable*;  // CUgraphExec

enum class Domain : int {
  kDriverCall = 1,
  kResource = 3,
  kSynchronize = 4,
  kLaunch = 5,
  kCopy = 6,
  kGraph = 10,
};

enum Event : std::uint32_t {
  kContextStarting = 2,  // kResource
  kContextCreated = 3,
  kContextEnding = 4,
  kModuleLoaded = 9,
  kModuleUnloading = 10,
  kDeviceMemoryFreed = 12,
  kHostMemoryFreed = 14,
  kStreamSynchronized = 1,  // kSynchronize
  kContextSynchronized = 2,
  kLaunchBegins = 1,       // kLaunch
  kCopyStarting = 1,       // kCopy
  kExecutableCreated = 2,  // kGraph
  kExecutableEnding = 3,
  kNodeBegins = 4,
  kGraphBegins = 6,
};

enum class Instruction : int { kGlobalAccess = 3, kAsyncCopy = 14 };
enum class Direction : int { kToHost = 3 };
enum class NodeType : int { kKernel = 0, kCopy = 1 };

struct CallData {
  int is_exit;
  const char* name;
  const void* parameters;
  const Status* result;
  const char* kernel;
};

struct ContextData {
  ContextHandle context;  // Releases differ from here on.
};

struct ModuleData {
  ContextHandle context;
  ModuleHandle module;
  std::size_t cubin_bytes;
  const char* cubin;
};

struct MemoryData {
  Address address;
  std::size_t bytes;
};

struct SynchronizeData {
  ContextHandle context;
  StreamHandle stream;
};

struct LaunchData {
  ContextHandle context;
  StreamHandle stream;
  Stream sanitizer_stream;
  ModuleHandle module;
  KernelHandle function;
  const char* name;
  std::array<std::uint32_t, 9> dimensions;
  std::uint64_t grid;
  LaunchHandle handle;
};

struct CopyData {
  std::array<void*, 6> contexts_and_streams;
  Address from;
  Address to;
  std::size_t bytes;
  std::size_t width;
  std::size_t height;
  std::size_t depth;
  std::size_t from_pitch;
  std::size_t to_pitch;
  std::uint32_t is_async;
  Direction direction;
};

struct ExecutableData {
  GraphHandle graph;
  Executable executable;
};

struct NodeData {
  Executable executable;
  std::uint32_t launch;
  NodeHandle node;
  NodeType type;
  union {
    LaunchData kernel;
    CopyData copy;
  };
};

struct GraphData {
  ContextHandle context;
  StreamHandle stream;
  Stream sanitizer_stream;
  Executable executable;
};

/// The parameters of cuLaunchKernel and cuLaunchCooperativeKernel.
struct LaunchParameters {
  KernelHandle function;
  std::array<unsigned, 7> sizes;
  StreamHandle stream;
};

using Callback = void (*)(void*, Domain, std::uint32_t, const void*);

#define STRATA_SANITIZER_CALLS(X)                                                     \
  X(sanitizerSubscribe, Subscriber*, Callback, void*)                                 \
  X(sanitizerEnableDomain, std::uint32_t, Subscriber, Domain)                         \
  X(sanitizerGetResultString, Result, const char**)                                   \
  X(sanitizerAddPatches, const void*, ContextHandle)                                  \
  X(sanitizerPatchInstructions, Instruction, ModuleHandle, const char*)               \
  X(sanitizerPatchModule, ModuleHandle)                                               \
  X(sanitizerSetLaunchCallbackData, LaunchHandle, KernelHandle, Stream, const void*)  \
  X(sanitizerGetFunctionPcAndSize, ModuleHandle, const char*, Address*, std::size_t*) \
  X(sanitizerAlloc, ContextHandle, void**, std::size_t)                               \
  X(sanitizerAllocHost, ContextHandle, void**, std::size_t)                           \
  X(sanitizerMemset, void*, int, std::size_t, Stream)                                 \
  X(sanitizerMemcpyDeviceToHost, void*, void*, std::size_t, Stream)                   \
  X(sanitizerGetStreamHandle, ContextHandle, StreamHandle, Stream*)                   \
  X(sanitizerStreamSynchronize, Stream)

struct Api {
  /// Loads the library. Throws Error.
  Api();
  /// Throws an Error that names `action` and the result, unless that is success.
  void check(Result result, const char* action) const;

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define STRATA_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  STRATA_SANITIZER_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE
  // NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
};

}  // namespace strata::detail::sanitizer
