// The driver's copies and fills, listed as in intercepted_calls.h. The calls in each list name the
// parameters that say what they touch alike.
#pragma once

#include "preload/copy_shapes.h"

// A call, and its form in which a null stream is the per-thread one.
#define STRATA_WITH_FORM(X, symbol, suffix, since, parameters, arguments) \
  X(symbol, since, parameters, arguments)                                 \
  X(symbol##suffix, ((since) < 7000 ? 7000 : (since)), parameters, arguments)
#define STRATA_WITH_PTDS(X, symbol, ...) STRATA_WITH_FORM(X, symbol, _ptds, __VA_ARGS__)
#define STRATA_WITH_PTSZ(X, symbol, ...) STRATA_WITH_FORM(X, symbol, _ptsz, __VA_ARGS__)

// A call, and its twin that takes a stream last.
#define STRATA_UNWRAP(...) __VA_ARGS__
#define STRATA_WITH_ASYNC(X, symbol, async, since, parameters, arguments)            \
  STRATA_WITH_PTDS(X, symbol, since, parameters, arguments)                          \
  STRATA_WITH_PTSZ(X, async, since, (STRATA_UNWRAP parameters, StreamHandle stream), \
                   (STRATA_UNWRAP arguments, stream))

// clang-format off

/// `bytes` at `to` and at `from`.
#define STRATA_LINEAR_COPIES(X)                                                                    \
  STRATA_WITH_ASYNC(X, cuMemcpy, cuMemcpyAsync, 4000,                                              \
    (Address to, Address from, std::size_t bytes), (to, from, bytes))                              \
  STRATA_WITH_ASYNC(X, cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, 3020,                                \
    (Address to, Address from, std::size_t bytes), (to, from, bytes))                              \
  STRATA_WITH_ASYNC(X, cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, 3020,                                \
    (Address to, const void* from, std::size_t bytes), (to, from, bytes))                          \
  STRATA_WITH_ASYNC(X, cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, 3020,                                \
    (void* to, Address from, std::size_t bytes), (to, from, bytes))                                \
  STRATA_WITH_ASYNC(X, cuMemcpyPeer, cuMemcpyPeerAsync, 4000,                                      \
    (Address to, ContextHandle receiver, Address from, ContextHandle sender, std::size_t bytes),   \
    (to, receiver, from, sender, bytes))                                                           \
  STRATA_WITH_ASYNC(X, cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, 3020,                                \
    (cuda_abi::ArrayHandle to, std::size_t offset, const void* from, std::size_t bytes),           \
    (to, offset, from, bytes))                                                                     \
  STRATA_WITH_ASYNC(X, cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, 3020,                                \
    (void* to, cuda_abi::ArrayHandle from, std::size_t offset, std::size_t bytes),                 \
    (to, from, offset, bytes))                                                                     \
  STRATA_WITH_PTDS(X, cuMemcpyDtoA_v2, 3020,                                                       \
    (cuda_abi::ArrayHandle to, std::size_t offset, Address from, std::size_t bytes),               \
    (to, offset, from, bytes))                                                                     \
  STRATA_WITH_PTDS(X, cuMemcpyAtoD_v2, 3020,                                                       \
    (Address to, cuda_abi::ArrayHandle from, std::size_t offset, std::size_t bytes),               \
    (to, from, offset, bytes))                                                                     \
  STRATA_AFTER_13_0(STRATA_WITH_PTSZ(X, cuMemcpyWithAttributesAsync, 13020,                        \
    (Address to, Address from, std::size_t bytes, void* attributes, StreamHandle stream),          \
    (to, from, bytes, attributes, stream)))

/// `width` times `value` at `to`.
#define STRATA_LINEAR_FILL(X, bits)                                                                \
  STRATA_WITH_ASYNC(X, cuMemsetD##bits##_v2, cuMemsetD##bits##Async, 3020,                         \
    (Address to, std::uint##bits##_t value, std::size_t width), (to, value, width))
#define STRATA_LINEAR_FILLS(X)                                                                     \
  STRATA_LINEAR_FILL(X, 8) STRATA_LINEAR_FILL(X, 16) STRATA_LINEAR_FILL(X, 32)

/// The same in each of `height` rows, which are `pitch` bytes apart.
#define STRATA_PITCHED_FILL(X, bits)                                                               \
  STRATA_WITH_ASYNC(X, cuMemsetD2D##bits##_v2, cuMemsetD2D##bits##Async, 3020,                     \
    (Address to, std::size_t pitch, std::uint##bits##_t value, std::size_t width,                  \
     std::size_t height),                                                                          \
    (to, pitch, value, width, height))
#define STRATA_PITCHED_FILLS(X)                                                                    \
  STRATA_PITCHED_FILL(X, 8) STRATA_PITCHED_FILL(X, 16) STRATA_PITCHED_FILL(X, 32)

#define STRATA_NODE_CALLS(X, kind, Shape)                                                          \
  X(cuGraphAdd##kind##Node, 10000,                                                                 \
    (void* out, GraphHandle graph, const void* after, std::size_t count,                           \
     const cuda_abi::Shape* shape, ContextHandle context),                                         \
    (out, graph, after, count, shape, context))                                                    \
  X(cuGraph##kind##NodeSetParams, 10000, (void* node, const cuda_abi::Shape* shape),               \
    (node, shape))                                                                                 \
  X(cuGraphExec##kind##NodeSetParams, 10020,                                                       \
    (void* executable, void* node, const cuda_abi::Shape* shape, ContextHandle context),           \
    (executable, node, shape, context))
#define STRATA_ADD_NODE(X, symbol, since)                                                          \
  X(symbol, since,                                                                                 \
    (void* out, GraphHandle graph, const void* after, const void* edges, std::size_t count,        \
     cuda_abi::AnyNode* shape),                                                                    \
    (out, graph, after, edges, count, shape))

/// What `shape` describes.
#define STRATA_SHAPED_COPIES(X)                                                                    \
  STRATA_WITH_ASYNC(X, cuMemcpy2D_v2, cuMemcpy2DAsync_v2, 3020,                                    \
    (const cuda_abi::Copy2D* shape), (shape))                                                      \
  STRATA_WITH_PTDS(X, cuMemcpy2DUnaligned_v2, 3020, (const cuda_abi::Copy2D* shape), (shape))      \
  STRATA_WITH_ASYNC(X, cuMemcpy3D_v2, cuMemcpy3DAsync_v2, 3020,                                    \
    (const cuda_abi::Copy3D* shape), (shape))                                                      \
  STRATA_WITH_ASYNC(X, cuMemcpy3DPeer, cuMemcpy3DPeerAsync, 4000,                                  \
    (const cuda_abi::Copy3D* shape), (shape))                                                      \
  STRATA_NODE_CALLS(X, Memcpy, Copy3D)                                                             \
  STRATA_NODE_CALLS(X, Memset, FillNode)                                                           \
  STRATA_AFTER_13_0(STRATA_ADD_NODE(X, cuGraphAddNode_v3, 13040))                                  \
  STRATA_ADD_NODE(X, cuGraphAddNode_v2, 12030)                                                     \
  X(cuGraphAddNode, 12020,                                                                         \
    (void* out, GraphHandle graph, const void* after, std::size_t count,                           \
     cuda_abi::AnyNode* shape),                                                                    \
    (out, graph, after, count, shape))                                                             \
  STRATA_AFTER_13_0(X(cuGraphNodeSetParams_v2, 13040, (void* node, cuda_abi::AnyNode* shape),      \
    (node, shape)))                                                                                \
  X(cuGraphNodeSetParams, 12020, (void* node, cuda_abi::AnyNode* shape), (node, shape))            \
  X(cuGraphExecNodeSetParams, 12020, (void* executable, void* node, cuda_abi::AnyNode* shape),     \
    (executable, node, shape))                                                                     \
  STRATA_AFTER_13_0(STRATA_WITH_PTSZ(X, cuMemcpy3DWithAttributesAsync, 13020,                      \
    (cuda_abi::BatchCopy* shape, std::uint64_t flags, StreamHandle stream),                        \
    (shape, flags, stream)))

/// `count` linear copies.
#define STRATA_LINEAR_BATCHES(X)                                                                   \
  STRATA_WITH_PTSZ(X, cuMemcpyBatchAsync_v2, 13000,                                                \
    (Address* to, Address* from, std::size_t* bytes, std::size_t count, void* attributes,          \
     std::size_t* firsts, std::size_t kinds, StreamHandle stream),                                 \
    (to, from, bytes, count, attributes, firsts, kinds, stream))                                   \
  STRATA_WITH_PTSZ(X, cuMemcpyBatchAsync, 12080,                                                   \
    (Address* to, Address* from, std::size_t* bytes, std::size_t count, void* attributes,          \
     std::size_t* firsts, std::size_t kinds, std::size_t* failed, StreamHandle stream),            \
    (to, from, bytes, count, attributes, firsts, kinds, failed, stream))

/// `count` of `shapes`.
#define STRATA_SHAPED_BATCHES(X)                                                                   \
  STRATA_WITH_PTSZ(X, cuMemcpy3DBatchAsync_v2, 13000,                                              \
    (std::size_t count, cuda_abi::BatchCopy* shapes, std::uint64_t flags, StreamHandle stream),    \
    (count, shapes, flags, stream))                                                                \
  STRATA_WITH_PTSZ(X, cuMemcpy3DBatchAsync, 12080,                                                 \
    (std::size_t count, cuda_abi::BatchCopy* shapes, std::size_t* failed, std::uint64_t flags,     \
     StreamHandle stream),                                                                         \
    (count, shapes, failed, flags, stream))

#define STRATA_COPY_CALLS(X)                                                                       \
  STRATA_LINEAR_COPIES(X) STRATA_LINEAR_FILLS(X) STRATA_PITCHED_FILLS(X)                           \
  STRATA_SHAPED_COPIES(X) STRATA_LINEAR_BATCHES(X) STRATA_SHAPED_BATCHES(X)

// clang-format on
