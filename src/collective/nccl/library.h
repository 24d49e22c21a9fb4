// NCCL, loaded at run time. These declarations need no NCCL header.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "strata/types.h"

namespace strata::detail::nccl {

struct UniqueId {  // ncclUniqueId
  std::array<char, 128> bytes;
};

using Handle = struct OpaqueCommunicator*;  // ncclComm_t
enum class Result : int { kSuccess = 0, kInProgress = 7 };
enum class Type : int { kI32 = 2, kI64 = 4, kF16 = 6, kF32 = 7, kF64 = 8, kBf16 = 9 };
enum class Op : int { kSum, kProduct, kMax, kMin, kAverage };

/// Each entry is the NCCL function of that name.
struct Library {
  Result (*get_unique_id)(UniqueId*);
  Result (*comm_init_rank)(Handle*, int size, UniqueId, int rank);
  Result (*comm_destroy)(Handle);
  Result (*comm_abort)(Handle);
  Result (*comm_get_async_error)(Handle, Result*);
  const char* (*get_error_string)(Result);
  Result (*all_reduce)(const void*, void*, std::size_t, Type, Op, Handle, StreamHandle);
  Result (*reduce)(const void*, void*, std::size_t, Type, Op, int root, Handle, StreamHandle);
  Result (*broadcast)(const void*, void*, std::size_t, Type, int root, Handle, StreamHandle);
  Result (*all_gather)(const void*, void*, std::size_t, Type, Handle, StreamHandle);
  Result (*reduce_scatter)(const void*, void*, std::size_t, Type, Op, Handle, StreamHandle);
  Result (*send)(const void*, std::size_t, Type, int peer, Handle, StreamHandle);
  Result (*recv)(void*, std::size_t, Type, int peer, Handle, StreamHandle);
  Result (*group_start)();
  Result (*group_end)();

  const char* (*get_last_error)(Handle);  ///< Null in older versions.

  // Null unless this NCCL can register a buffer that spans handles of virtual memory.
  Result (*comm_register)(Handle, void*, std::size_t, void** registration);
  Result (*comm_deregister)(Handle, void* registration);

  /// Throws Error with NCCL's own explanation, unless `result` is success.
  void check(Result result, const char* action) const;
};

/// `resolve` gives the address of a symbol, or null. Throws Error if that NCCL is older than 2.10.
Library bind_library(const std::function<void*(const char* symbol)>& resolve);

/// The process's libnccl.so.2. Throws Error if there is none, or it is too old.
const Library& load();

}  // namespace strata::detail::nccl
