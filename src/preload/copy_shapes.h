// The driver's descriptions of copies and fills that have more than one dimension.
// tests/platform/cuda_abi_test.cc checks them against cuda.h.
#pragma once

#include <array>
#include <cstddef>

#include "base/bytes.h"

namespace strata::detail::cuda_abi {

using ArrayHandle = struct OpaqueArray*;  // CUarray

enum class MemoryType : int { kHost = 1, kDevice, kArray, kUnified };  // CUmemorytype

struct Side2D {
  std::size_t x = 0;  ///< In bytes.
  std::size_t y = 0;
  MemoryType type = MemoryType::kDevice;
  Address host = 0;
  Address device = 0;
  ArrayHandle array = nullptr;
  std::size_t pitch = 0;
};

struct Copy2D {  // CUDA_MEMCPY2D
  Side2D from;
  Side2D to;
  std::size_t width = 0;  ///< In bytes.
  std::size_t height = 0;
};

struct Side3D {
  std::size_t x = 0;  ///< In bytes.
  std::size_t y = 0;
  std::size_t z = 0;
  std::size_t level = 0;
  MemoryType type = MemoryType::kDevice;
  Address host = 0;
  Address device = 0;
  ArrayHandle array = nullptr;
  void* context = nullptr;
  std::size_t pitch = 0;
  std::size_t height = 0;
};

struct Extent {
  std::size_t width = 0;
  std::size_t height = 1;
  std::size_t depth = 1;
};

struct Copy3D {  // CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER
  Side3D from;
  Side3D to;
  Extent extent;  ///< Its width is in bytes.
};

struct FillNode {  // CUDA_MEMSET_NODE_PARAMS
  Address to = 0;
  std::size_t pitch = 0;
  unsigned value = 0;
  unsigned element_bytes = 1;
  std::size_t width = 0;  ///< In elements.
  std::size_t height = 1;
};

struct CopyNode {  // CUDA_MEMCPY_NODE_PARAMS
  std::array<int, 2> flags;
  void* context;
  Copy3D copy;
};

inline constexpr int kNodeCopy = 1;  // CUgraphNodeType
inline constexpr int kNodeFill = 2;

struct AnyNode {  // CUgraphNodeParams
  int type;
  std::array<int, 3> reserved;
  union {
    std::array<long long, 30> room;
    CopyNode copy;
    FillNode fill;
  };
};

inline constexpr int kOperandPointer = 1;  // CUmemcpy3DOperandType

/// Its lengths are in elements, which are bytes unless the other side is an array. 0 means packed.
struct BatchSide {  // CUmemcpy3DOperand
  int type = kOperandPointer;
  Address pointer = 0;
  std::size_t row_length = 0;
  std::size_t layer_height = 0;
  std::array<int, 2> location{};
};

struct BatchCopy {  // CUDA_MEMCPY3D_BATCH_OP
  BatchSide from;
  BatchSide to;
  Extent extent;
  int order = 1;
  unsigned flags = 0;
};

}  // namespace strata::detail::cuda_abi
