// Keeps NCCL from registering virtual memory where it would get that wrong.
//
// A block in virtual memory may span handles, and whether it does differs from rank to rank. Before
// 2.28, NCCL registers such a buffer's first handle alone. 2.28 passes over the buffer, on that
// rank alone, though all ranks must register or none. So nothing here depends on a block: it
// depends on NCCL's version and variables, which the ranks of a job share.
#pragma once

namespace strata::detail {

/// Whether an NCCL of this version code, with this process's variables, can register any block.
bool nccl_registers_across_handles(int version);

/// NCCL registers the buffers of captured calls by itself. Unless one that can do so is loaded,
/// this sets NCCL_GRAPH_REGISTER=0 where the variable is not set. Returns whether virtual memory is
/// then safe from NCCL, which it is not if the variable has another value or may have been read.
bool keep_nccl_off_virtual_memory() noexcept;

}  // namespace strata::detail
