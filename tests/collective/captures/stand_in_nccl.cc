// A libnccl.so.2 with the version in STRATA_TEST_NCCL_VERSION, and NCCL's way of reading a switch.
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int ncclGetVersion(int* version) {
  const char* code = std::getenv("STRATA_TEST_NCCL_VERSION");
  *version = code != nullptr ? static_cast<int>(std::strtol(code, nullptr, 10)) : 0;
  return 0;
}

/// Whether a captured call registers its buffers. The first answer stands.
extern "C" bool stand_in_registers_in_captures() {
  static const char* const kText = std::getenv("NCCL_GRAPH_REGISTER");
  return kText == nullptr || *kText == '\0' || std::strtol(kText, nullptr, 0) != 0;
}
