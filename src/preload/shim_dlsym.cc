// The dlsym intercept. A statically linked CUDA runtime reaches the driver through nothing else.
#include <dlfcn.h>

#include <atomic>
#include <cstring>

#include "platform/cuda_abi.h"
#include "preload/shim.h"

namespace strata::detail::preload {
namespace {

using Dlsym = void* (*)(void*, const char*);

/// Returned in two registers.
struct Diversion {
  void* answer;
  Dlsym forward_to;  ///< If not null, this gives the answer.
};

Dlsym find_next_dlsym() {
  static constinit std::atomic<Dlsym> known{nullptr};
  Dlsym next = known.load(std::memory_order_relaxed);
  if (next != nullptr) return next;
  // Since glibc 2.34 it is in libc. Before, it had each architecture's first version.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    next = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", version));
    if (next != nullptr) break;
  }
  known.store(next, std::memory_order_relaxed);
  return next;
}

const Export* export_named(const char* symbol) {
  if (symbol[0] != 'c' || symbol[1] != 'u') return nullptr;
  for (const Export& entry : shim_exports()) {
    if (std::strcmp(entry.symbol, symbol) == 0) return &entry;
  }
  return nullptr;
}

}  // namespace

void* next_dlsym(void* handle, const char* symbol) {
  // Were this a tail call, RTLD_NEXT would start from whoever called the shim.
  void* volatile found = find_next_dlsym()(handle, symbol);
  return found;
}

extern "C" [[gnu::used]] Diversion strata_divert_dlsym(void* handle, const char* symbol) {
  const Diversion forward{nullptr, find_next_dlsym()};
  if (handle == RTLD_NEXT || symbol == nullptr) return forward;
  if (std::strcmp(symbol, "cuInit") == 0 || std::strstr(symbol, "cuGetProcAddress") == symbol) {
    start_any_watch();
  }
  const Export* intercept = export_named(symbol);
  if (intercept == nullptr) {
    const bool plain = symbol[0] == 's' && std::strcmp(symbol, cuda_abi::kPlainDlsym) == 0;
    return plain ? Diversion{reinterpret_cast<void*>(forward.forward_to), nullptr} : forward;
  }
  void* drivers = driver_symbol(symbol);
  void* found = next_dlsym(handle, symbol);
  if (drivers != nullptr) return {found == drivers ? intercept->address : found, nullptr};
  // A program that probes for the driver must not find the shim instead.
  return {found == intercept->address ? next_dlsym(RTLD_NEXT, symbol) : found, nullptr};
}

}  // namespace strata::detail::preload

// RTLD_NEXT and RTLD_DEFAULT depend on the return address, so forwarding must be a jump, which C++
// cannot promise.
#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call strata_divert_dlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  test %rdx, %rdx
  jz 1f
  jmp *%rdx
1:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .p2align 2
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  hint 34  // bti c
  stp x29, x30, [sp, -32]!
  .cfi_def_cfa_offset 32
  .cfi_offset 29, -32
  .cfi_offset 30, -24
  mov x29, sp
  stp x0, x1, [sp, 16]
  bl strata_divert_dlsym
  mov x16, x1
  cbz x16, 1f
  ldp x0, x1, [sp, 16]
1:
  ldp x29, x30, [sp], 32
  .cfi_restore 29
  .cfi_restore 30
  .cfi_def_cfa_offset 0
  cbz x16, 2f
  br x16
2:
  ret
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
#error "The dlsym intercept is written for x86-64 and AArch64."
#endif
