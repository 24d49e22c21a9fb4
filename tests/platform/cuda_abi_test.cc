// Strata's own declarations of the driver's ABI, against the toolkit's.
#include "platform/cuda_abi.h"

// This makes cuda.h declare every exported version of each call under its exported name.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#include <cuda.h>
#include <gtest/gtest.h>

#include <type_traits>

#include "platform/sim/sim_types.h"
#include "preload/intercepted_calls.h"
#include "preload/launches/kernel_call.h"

namespace strata::detail::cuda_abi {
namespace {

/// Whether a value of one type can be passed where the other is declared.
template <typename Ours, typename Theirs>
constexpr bool alike() {
  using Left = std::remove_const_t<Ours>;
  using Right = std::remove_const_t<Theirs>;
  if constexpr (std::is_same_v<Left, Right> || std::is_same_v<Right, CUuserObject_st> ||
                std::is_same_v<Right, CUarray_st>) {
    return true;
  } else if constexpr (std::is_void_v<Left> || std::is_void_v<Right>) {
    return std::is_void_v<Left>;  // A pointer that Strata only passes on.
  } else if constexpr (std::is_pointer_v<Left> && std::is_pointer_v<Right>) {
    return alike<std::remove_pointer_t<Left>, std::remove_pointer_t<Right>>();
  } else {
    // NOLINTNEXTLINE(misc-redundant-expression): the sides differ for other types.
    return sizeof(Left) == sizeof(Right) && alignof(Left) == alignof(Right) &&
           std::is_pointer_v<Left> == std::is_pointer_v<Right> &&
           std::is_class_v<Left> == std::is_class_v<Right>;
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool same_signature(Status (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

template <typename Ours, typename Theirs>
constexpr bool same(Ours ours, Theirs theirs) {
  return static_cast<long>(ours) == static_cast<long>(theirs);
}

TEST(CudaAbi, SignaturesMatchTheToolkit) {
#define STRATA_CHECK(name, ...) \
  static_assert(same_signature(decltype(EntryPoints::name){}, decltype(&::name){}), #name);
  STRATA_CUDA_REQUIRED_CALLS(STRATA_CHECK)
#if CUDA_VERSION >= 12050
  STRATA_CUDA_OPTIONAL_CALLS(STRATA_CHECK)
  static_assert(alike<EdgeData, CUgraphEdgeData>());
#endif
#undef STRATA_CHECK
}

#if CUDA_VERSION < 13050
#undef STRATA_AFTER_13_0
#define STRATA_AFTER_13_0(...)
#endif

#if CUDA_VERSION >= 13000
TEST(CudaAbi, HooksMatchTheToolkit) {
#define STRATA_CHECK(name, since, parameters, arguments)                                      \
  static_assert(same_signature(std::add_pointer_t<Status parameters>{}, decltype(&::name){}), \
                #name);
  STRATA_INTERCEPTED_CALLS(STRATA_CHECK)
#undef STRATA_CHECK
#define STRATA_CHECK(name, ...)                                                                 \
  static_assert(same_signature(std::add_pointer_t<Status(__VA_ARGS__)>{}, decltype(&::name){}), \
                #name);
  STRATA_CONSULTED_CALLS(STRATA_CHECK)
#undef STRATA_CHECK
}

TEST(CudaAbi, CopyShapesMatchTheToolkit) {
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name types.
#define STRATA_SAME_PLACE(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs))
#define STRATA_SAME_SIDE(Ours, side, Theirs, prefix)              \
  STRATA_SAME_PLACE(Ours, side.x, Theirs, prefix##XInBytes);      \
  STRATA_SAME_PLACE(Ours, side.y, Theirs, prefix##Y);             \
  STRATA_SAME_PLACE(Ours, side.type, Theirs, prefix##MemoryType); \
  STRATA_SAME_PLACE(Ours, side.host, Theirs, prefix##Host);       \
  STRATA_SAME_PLACE(Ours, side.device, Theirs, prefix##Device);   \
  STRATA_SAME_PLACE(Ours, side.pitch, Theirs, prefix##Pitch)
  // NOLINTEND(bugprone-macro-parentheses)
  STRATA_SAME_SIDE(Copy2D, from, CUDA_MEMCPY2D, src);
  STRATA_SAME_SIDE(Copy2D, to, CUDA_MEMCPY2D, dst);
  STRATA_SAME_PLACE(Copy2D, width, CUDA_MEMCPY2D, WidthInBytes);
  STRATA_SAME_SIDE(Copy3D, from, CUDA_MEMCPY3D, src);
  STRATA_SAME_SIDE(Copy3D, to, CUDA_MEMCPY3D_PEER, dst);
  STRATA_SAME_PLACE(Copy3D, to.z, CUDA_MEMCPY3D, dstZ);
  STRATA_SAME_PLACE(Copy3D, to.height, CUDA_MEMCPY3D, dstHeight);
  STRATA_SAME_PLACE(Copy3D, extent.depth, CUDA_MEMCPY3D, Depth);
  STRATA_SAME_PLACE(FillNode, element_bytes, CUDA_MEMSET_NODE_PARAMS, elementSize);
  STRATA_SAME_PLACE(FillNode, height, CUDA_MEMSET_NODE_PARAMS, height);
  STRATA_SAME_PLACE(AnyNode, copy.copy, CUgraphNodeParams, memcpy.copyParams);
  STRATA_SAME_PLACE(AnyNode, fill.width, CUgraphNodeParams, memset.width);
  STRATA_SAME_PLACE(BatchCopy, to.pointer, CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.ptr);
  STRATA_SAME_PLACE(BatchCopy, to.layer_height, CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight);
  STRATA_SAME_PLACE(BatchCopy, extent, CUDA_MEMCPY3D_BATCH_OP, extent);
#undef STRATA_SAME_SIDE
#undef STRATA_SAME_PLACE
  static_assert(same(MemoryType::kHost, CU_MEMORYTYPE_HOST) &&
                same(MemoryType::kArray, CU_MEMORYTYPE_ARRAY));
  static_assert(same(kNodeCopy, CU_GRAPH_NODE_TYPE_MEMCPY) &&
                same(kNodeFill, CU_GRAPH_NODE_TYPE_MEMSET));
  static_assert(same(kOperandPointer, CU_MEMCPY_OPERAND_TYPE_POINTER));
}
#endif

TEST(CudaAbi, StructuresMatchTheToolkit) {
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name types.
#define STRATA_SAME_FIELD(Ours, ours, Theirs, theirs)               \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours{}.ours) == sizeof(Theirs{}.theirs))
  // NOLINTEND(bugprone-macro-parentheses)
  using Properties = AllocationProperties;
  STRATA_SAME_FIELD(Location, type, CUmemLocation, type);
  STRATA_SAME_FIELD(Location, id, CUmemLocation, id);
  STRATA_SAME_FIELD(Properties, type, CUmemAllocationProp, type);
  STRATA_SAME_FIELD(Properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
  STRATA_SAME_FIELD(Properties, location, CUmemAllocationProp, location);
  STRATA_SAME_FIELD(Properties, rdma_capable, CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);
  STRATA_SAME_FIELD(AccessDescription, location, CUmemAccessDesc, location);
  STRATA_SAME_FIELD(AccessDescription, flags, CUmemAccessDesc, flags);
  STRATA_SAME_FIELD(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
  static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
  static_assert(kParameterBuffer == CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT &&
                kParameterBufferSize == CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
#undef STRATA_SAME_FIELD
}

TEST(CudaAbi, ConstantsMatchTheToolkit) {
  static_assert(
      same(kAttributeVirtualMemory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED));
  static_assert(same(kAttributePosixHandles,
                     CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED));
  static_assert(same(kAttributeRdmaWithVirtualMemory,
                     CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
  static_assert(
      same(kAttributeConcurrentManagedAccess, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS));
  static_assert(same(kAttachGlobal, CU_MEM_ATTACH_GLOBAL) && same(kAttachHost, CU_MEM_ATTACH_HOST));
  static_assert(same(kUnsetReadMostly, CU_MEM_ADVISE_UNSET_READ_MOSTLY));
  static_assert(same(kUnsetPreferredLocation, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION));
  static_assert(same(kUnsetAccessedBy, CU_MEM_ADVISE_UNSET_ACCESSED_BY));
  static_assert(same(kRangeLastPrefetchLocation, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION));
  static_assert(same(kHostAsDevice, CU_DEVICE_CPU) && same(kNoDevice, CU_DEVICE_INVALID));
  static_assert(same(kPoolFollowsEvents, CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES));
  static_assert(same(kPoolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD));
  static_assert(same(kPoolReserved, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT));
  static_assert(same(kPoolUsedHigh, CU_MEMPOOL_ATTR_USED_MEM_HIGH));
  static_assert(same(kAttributeRegistersInPlace,
                     CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM));
  static_assert(same(kAllocationPinned, CU_MEM_ALLOCATION_TYPE_PINNED));
  static_assert(same(kHandleNone, CU_MEM_HANDLE_TYPE_NONE));
  static_assert(same(kHandlePosixFile, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  static_assert(same(kLocationDevice, CU_MEM_LOCATION_TYPE_DEVICE));
  static_assert(same(kLocationHostNode, CU_MEM_LOCATION_TYPE_HOST_NUMA));
  static_assert(same(kAttributeHostNode, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID));
  static_assert(same(kPointerContext, CU_POINTER_ATTRIBUTE_CONTEXT));
  static_assert(same(kAccessReadWrite, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
  static_assert(same(kGranularityMinimum, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  static_assert(same(kIpcLazyEnablePeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  static_assert(same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING));
  static_assert(same(kEventDisableTiming, CU_EVENT_DISABLE_TIMING));
  static_assert(same(kUserObjectNoDestructorSync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  static_assert(same(kUserObjectMove, CU_GRAPH_USER_OBJECT_MOVE));
  static_assert(same(CaptureStatus::kNone, CU_STREAM_CAPTURE_STATUS_NONE));
  static_assert(same(CaptureStatus::kActive, CU_STREAM_CAPTURE_STATUS_ACTIVE));
  static_assert(same(CaptureStatus::kInvalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED));
  static_assert(same(CaptureMode::kGlobal, CU_STREAM_CAPTURE_MODE_GLOBAL));
  static_assert(same(CaptureMode::kThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  static_assert(same(CaptureMode::kRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT_EQ(legacy_stream(), CU_STREAM_LEGACY);
  EXPECT_EQ(per_thread_stream(), CU_STREAM_PER_THREAD);
}

TEST(CudaAbi, StatusesMatchTheToolkit) {
  static_assert(same(Status::kSuccess, CUDA_SUCCESS));
  static_assert(same(Status::kInvalidValue, CUDA_ERROR_INVALID_VALUE));
  static_assert(same(Status::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
  static_assert(same(Status::kNotInitialized, CUDA_ERROR_NOT_INITIALIZED));
  static_assert(same(Status::kDeinitialized, CUDA_ERROR_DEINITIALIZED));
  static_assert(same(Status::kNoDevice, CUDA_ERROR_NO_DEVICE));
  static_assert(same(Status::kInvalidDevice, CUDA_ERROR_INVALID_DEVICE));
  static_assert(same(Status::kInvalidContext, CUDA_ERROR_INVALID_CONTEXT));
  static_assert(same(Status::kPeerAccessUnsupported, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED));
  static_assert(same(Status::kInvalidHandle, CUDA_ERROR_INVALID_HANDLE));
  static_assert(same(Status::kIllegalState, CUDA_ERROR_ILLEGAL_STATE));
  static_assert(same(Status::kNotReady, CUDA_ERROR_NOT_READY));
  static_assert(same(Status::kIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS));
  static_assert(same(Status::kPeerAccessAlreadyEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED));
  static_assert(same(Status::kContextDestroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED));
  static_assert(same(Status::kNotSupported, CUDA_ERROR_NOT_SUPPORTED));
  static_assert(same(Status::kCaptureUnsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
  static_assert(same(Status::kCaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED));
  static_assert(same(Status::kCaptureImplicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
  static_assert(same(Status::kCapturedEvent, CUDA_ERROR_CAPTURED_EVENT));
  static_assert(same(Status::kUnknown, CUDA_ERROR_UNKNOWN));
  static_assert(same(kCaptureMerge, CUDA_ERROR_STREAM_CAPTURE_MERGE));
  static_assert(same(kCaptureUnmatched, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED));
  static_assert(same(kCaptureUnjoined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED));
  static_assert(same(kCaptureIsolation, CUDA_ERROR_STREAM_CAPTURE_ISOLATION));
  static_assert(same(kCaptureWrongThread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD));
}

}  // namespace
}  // namespace strata::detail::cuda_abi
