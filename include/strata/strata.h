/* Strata's C API. Each call keeps the contract of its CUDA namesake, so adopting it is a rename.
 *
 * Calls return a cudaError_t and never touch cudaGetLastError(). After a failure,
 * strata_last_error() explains it. All of them use strata::Allocator::global(), and align each
 * block to 512 bytes. The frees pass a pointer that the driver owns on to the driver. */
#ifndef STRATA_STRATA_H_
#define STRATA_STRATA_H_

#include <stddef.h>
#include <stdint.h>

#include "strata/detail/cuda_types.h"
#include "strata/detail/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A place is a device's ordinal or one of these. */
enum { STRATA_PLACE_CPU = -1, STRATA_PLACE_PINNED = -2 };

/* Device memory on the current device. strata_free() waits for the device, as cudaFree() does. */
STRATA_API cudaError_t strata_malloc(void** pointer, size_t bytes);
STRATA_API cudaError_t strata_malloc_pitch(void** pointer, size_t* pitch, size_t width_bytes,
                                           size_t height);
/* A whole driver allocation, which cudaIpcGetMemHandle() exports exactly. */
STRATA_API cudaError_t strata_malloc_unpooled(void** pointer, size_t bytes);
/* Managed memory. The flags are cudaMallocManaged()'s. */
STRATA_API cudaError_t strata_malloc_managed(void** pointer, size_t bytes, unsigned flags);
STRATA_API cudaError_t strata_free(void* pointer);

/* Stream-ordered memory on the stream's device. strata_free_async() takes pinned blocks too. */
STRATA_API cudaError_t strata_malloc_async(void** pointer, size_t bytes, cudaStream_t stream);
STRATA_API cudaError_t strata_free_async(void* pointer, cudaStream_t stream);

/* Pinned host memory. The flags are cudaHostAlloc()'s. */
STRATA_API cudaError_t strata_malloc_host(void** pointer, size_t bytes);
STRATA_API cudaError_t strata_host_alloc(void** pointer, size_t bytes, unsigned flags);
STRATA_API cudaError_t strata_free_host(void* pointer);

/* Pageable memory. These make no CUDA call. */
STRATA_API cudaError_t strata_malloc_cpu(void** pointer, size_t bytes);
STRATA_API cudaError_t strata_free_cpu(void* pointer);

/* Delays the block's reuse until the work that `stream` is given before the free has finished. */
STRATA_API cudaError_t strata_record_stream(const void* pointer, cudaStream_t stream);

/* Shares memory among the graphs whose captures name the same `pool`. They must not run at once. */
STRATA_API cudaError_t strata_share_graph_pool(cudaStream_t capturing_stream, uint64_t pool);

/* Lets kernels on `peer` use all present and future Strata memory on `device`. */
STRATA_API cudaError_t strata_enable_peer_access(int device, int peer);

/* Names device memory to another process. Equal handles mean the same memory. For memory from
 * cuMemAlloc(), `bytes` is the allocation's cudaIpcMemHandle_t and `offset` the distance from its
 * base. For virtual memory, only Strata can open `bytes`. */
typedef struct strata_ipc_handle {
  unsigned char bytes[64]; /* NOLINT(*-avoid-c-arrays) */
  uint64_t offset;
} strata_ipc_handle;

/* Makes a handle for a range in adjacent live blocks, or in an allocation of the driver's. With 0
 * `bytes`, the range ends with its block. The thread needs no current context. */
STRATA_API cudaError_t strata_export(const void* pointer, size_t bytes, strata_ipc_handle* handle);
/* Opens the memory on the current device. The exporter must be running, and keep the memory
 * allocated until each import is closed. */
STRATA_API cudaError_t strata_import(const strata_ipc_handle* handle, void** pointer);
/* Takes what strata_import() gave, once for each import. It may wait for the device. */
STRATA_API cudaError_t strata_close_import(void* pointer);

/* Returns the idle memory of every place to the system. It may wait for the devices. */
STRATA_API cudaError_t strata_trim(void);

/* Gives a tag to the device memory that this thread allocates from now on. Null means no tag.
 * `previous`, if it is not null, gets the tag until now, whose text lasts as long as the process.
 */
STRATA_API cudaError_t strata_set_tag(const char* tag, const char** previous);
/* Waits for the devices, and gives the tag's device memory back to the driver. Its bytes go to the
 * host or, if `keep` is 0, are dropped. A null tag means all. After a failure none has slept. */
STRATA_API cudaError_t strata_sleep(const char* tag, int keep);
/* Brings the blocks back at the same addresses. The host memory that held their bytes is released,
 * or kept for the next sleep. A null tag means all. After a failure none has woken. */
STRATA_API cudaError_t strata_wake(const char* tag, int keep_host_copy);
/* Lists the tags that have been allocated in, from the oldest. Past the last it gives null. */
STRATA_API cudaError_t strata_get_tag_name(size_t index, const char** tag);
/* Reads one field of strata::TagStats by name, such as "resident_bytes". */
STRATA_API cudaError_t strata_get_tag_stat(const char* tag, const char* name, uint64_t* value);

/* Describes the live block that holds `pointer`. Each output may be null. */
STRATA_API cudaError_t strata_find(const void* pointer, void** base, size_t* bytes, int* place);

/* Reads one field of strata::Stats by name, such as "peak_live_bytes". */
STRATA_API cudaError_t strata_get_stat(int place, const char* name, uint64_t* value);
STRATA_API cudaError_t strata_reset_peaks(int place);

/* Waits for the devices, and verifies every red zone and every block in quarantine. `findings`, if
 * it is not null, gets how many the checks have reported so far. */
STRATA_API cudaError_t strata_check(uint64_t* findings);

/* Sets any option before Strata's first use, and a debug option at any time. */
STRATA_API cudaError_t strata_set_option(const char* name, const char* value);
/* Writes an option's value as text that strata_set_option() accepts. It fails if `capacity` bytes
 * are too few, and does not count as Strata's first use. */
STRATA_API cudaError_t strata_get_option(const char* name, char* value, size_t capacity);

/* Runs after each allocation. `stream` is null if the call had none. `id` may be null. */
typedef void (*strata_hook)(void* pointer, size_t bytes, int place, cudaStream_t stream,
                            void* user_data);
STRATA_API cudaError_t strata_add_hook(strata_hook hook, void* user_data, uint64_t* id);
STRATA_API cudaError_t strata_remove_hook(uint64_t id);

/* Runs when a request does not fit, and returns nonzero to have it tried again. Null removes it. */
typedef int (*strata_out_of_memory_callback)(int place, size_t bytes, void* user_data);
STRATA_API cudaError_t strata_set_out_of_memory_callback(strata_out_of_memory_callback callback,
                                                         void* user_data);

/* The message of this thread's latest failed call, or "". It is valid until the next failure. */
STRATA_API const char* strata_last_error(void);

/* The same calls with stream 0 meaning the per-thread stream. The macros below choose them. */
STRATA_API cudaError_t strata_malloc_async_ptsz(void** pointer, size_t bytes, cudaStream_t stream);
STRATA_API cudaError_t strata_free_async_ptsz(void* pointer, cudaStream_t stream);
STRATA_API cudaError_t strata_record_stream_ptsz(const void* pointer, cudaStream_t stream);
STRATA_API cudaError_t strata_share_graph_pool_ptsz(cudaStream_t capturing_stream, uint64_t pool);

#if STRATA_PER_THREAD_DEFAULT_STREAM
#define strata_malloc_async strata_malloc_async_ptsz
#define strata_free_async strata_free_async_ptsz
#define strata_record_stream strata_record_stream_ptsz
#define strata_share_graph_pool strata_share_graph_pool_ptsz
#endif

#ifdef __cplusplus
} /* extern "C" */

/* This part works in C++11, and inside a program's own extern "C". */
extern "C++" {
namespace strata {
namespace detail {
template <typename T>
void** untyped(T** pointer) {
  return static_cast<void**>(static_cast<void*>(pointer));
}
} /* namespace detail */
} /* namespace strata */

/* Typed pointers need no cast, as in cuda_runtime.h. */
template <typename T>
cudaError_t strata_malloc(T** pointer, size_t bytes) {
  return strata_malloc(strata::detail::untyped(pointer), bytes);
}
template <typename T>
cudaError_t strata_malloc_pitch(T** pointer, size_t* pitch, size_t width_bytes, size_t height) {
  return strata_malloc_pitch(strata::detail::untyped(pointer), pitch, width_bytes, height);
}
template <typename T>
cudaError_t strata_malloc_unpooled(T** pointer, size_t bytes) {
  return strata_malloc_unpooled(strata::detail::untyped(pointer), bytes);
}
template <typename T>
cudaError_t strata_malloc_managed(T** pointer, size_t bytes, unsigned flags = 1) {
  return strata_malloc_managed(strata::detail::untyped(pointer), bytes, flags);
}
template <typename T>
cudaError_t strata_malloc_async(T** pointer, size_t bytes, cudaStream_t stream) {
  return strata_malloc_async(strata::detail::untyped(pointer), bytes, stream);
}
/* The form of cudaMallocAsync() that names a cudaMemPool_t. Such a block is that pool's. */
template <typename T, typename Pool>
cudaError_t strata_malloc_async(T** pointer, size_t bytes, Pool* pool, cudaStream_t stream) {
#if STRATA_PER_THREAD_DEFAULT_STREAM
  return cudaMallocFromPoolAsync_ptsz(strata::detail::untyped(pointer), bytes, pool, stream);
#else
  return cudaMallocFromPoolAsync(strata::detail::untyped(pointer), bytes, pool, stream);
#endif
}
template <typename T>
cudaError_t strata_malloc_host(T** pointer, size_t bytes, unsigned flags = 0) {
  return strata_host_alloc(strata::detail::untyped(pointer), bytes, flags);
}
template <typename T>
cudaError_t strata_host_alloc(T** pointer, size_t bytes, unsigned flags) {
  return strata_host_alloc(strata::detail::untyped(pointer), bytes, flags);
}
template <typename T>
cudaError_t strata_malloc_cpu(T** pointer, size_t bytes) {
  return strata_malloc_cpu(strata::detail::untyped(pointer), bytes);
}
} /* extern "C++" */
#endif /* __cplusplus */

#endif /* STRATA_STRATA_H_ */
