// What must happen before a program's own use of NCCL. Nothing refers to this file, so only
// libstrata.so has it: the `strata` command must not decide for the programs that it starts.
#include "platform/nccl_registration.h"

namespace strata::detail::nccl {
namespace {

// Every rank loads the library at the same point of the program. Its first allocation may come at
// any point, and after NCCL has read its variables.
[[gnu::constructor]] void guard_captured_calls() { keep_nccl_off_virtual_memory(); }

}  // namespace
}  // namespace strata::detail::nccl
