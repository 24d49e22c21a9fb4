// One bug at a time in each kind of memory, for the debug flags to find or to mend.
//
//   bugs [CHECK...]
#include "kernels.h"
#include "kinds.h"

namespace {

constexpr std::size_t kBytes = 4000;

template <Kind kind>
void none() {
  char* block = allocate(kind, kBytes);
  paint(block, kBytes, 1);
  release(kind, block);
}

template <Kind kind>
void overflow() {
  char* block = allocate(kind, kBytes);
  paint(block, kBytes + 4, 1);
  release(kind, block);
}

template <Kind kind>
void underflow() {
  char* block = allocate(kind, kBytes);
  paint(block - 4, kBytes, 1);
  release(kind, block);
}

template <Kind kind>
void late_write() {
  char* block = allocate(kind, kBytes);
  release(kind, block);
  paint(block, kBytes, 1);
  OK(cudaDeviceSynchronize());
}

template <Kind kind>
void long_memset() {
  char* block = allocate(kind, kBytes);
  EXPECT_STATUS(cudaMemset(block, 1, kBytes + 4), cudaErrorInvalidValue);
  release(kind, block);
}

template <Kind kind>
void late_memset() {
  char* block = allocate(kind, kBytes);
  release(kind, block);
  EXPECT_STATUS(cudaMemset(block, 1, kBytes), cudaErrorInvalidValue);
}

template <Kind kind>
void relies_on_zeros() {
  for (const std::size_t bytes : {kBytes, kBytes, 4 * kMiB, 4 * kMiB}) {
    char* block = allocate(kind, bytes);
    EXPECT(to_host(block, bytes) == std::vector<char>(bytes));
    paint(block, bytes, 1);
    release(kind, block);
  }
}

}  // namespace

int main(int argc, char** argv) {
  run_checks({CHECK_EACH_KIND(none), CHECK_EACH_KIND(overflow), CHECK_EACH_KIND(underflow),
              CHECK_EACH_KIND(late_write), CHECK_EACH_KIND(long_memset),
              CHECK_EACH_KIND(late_memset), CHECK_EACH_KIND(relies_on_zeros)},
             argc, argv);
}
