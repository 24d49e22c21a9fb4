// Kernels that read or write one element outside a block, or in a block that was freed.
#include "planted.h"

constexpr int kOddLength = 1001;  // Its last byte shares a word with the red zone.

__device__ int result;

template <typename T, bool kWrites>
__global__ void touch(T* values, int index) {
  if constexpr (kWrites) {
    values[index] = 7;  // write
  } else {
    result = values[index];  // read
  }
}

template <typename T, bool kWrites>
void touch_element(int count, int index) {
  T* values = nullptr;
  OK(cudaMalloc(&values, count * sizeof(T)));  // allocation
  OK(cudaMemset(values, 1, count * sizeof(T)));
  touch<T, kWrites><<<1, 1>>>(values, index);  // launch
  OK(cudaFree(values));
}

template <typename T, bool kWrites, int kLength>
void before(bool fixed) {
  touch_element<T, kWrites>(kLength, fixed ? 0 : -1);
}

template <typename T, bool kWrites, int kLength>
void after(bool fixed) {
  touch_element<T, kWrites>(kLength, fixed ? kLength - 1 : kLength);
}

template <bool kWrites>
void after_free(bool fixed) {
  int* values = nullptr;
  OK(cudaMalloc(&values, kCount * sizeof(int)));  // allocation
  OK(cudaMemset(values, 1, kCount * sizeof(int)));
  if (!fixed) OK(cudaFree(values));                   // free
  touch<int, kWrites><<<1, 1>>>(values, kCount / 2);  // launch
  if (fixed) OK(cudaFree(values));
}

template <bool kWrites>
void after_ordered_free(bool fixed) {
  const cudaStream_t stream = new_stream();
  int* values = nullptr;
  OK(cudaMallocAsync(&values, kCount * sizeof(int), stream));  // allocation
  OK(cudaMemsetAsync(values, 1, kCount * sizeof(int), stream));
  if (!fixed) OK(cudaFreeAsync(values, stream));                 // free
  touch<int, kWrites><<<1, 1, 0, stream>>>(values, kCount / 2);  // launch
  if (fixed) OK(cudaFreeAsync(values, stream));
}

int main(int argc, char** argv) {
  const Cases cases = {
      {"read_before", before<int, false, kCount>},
      {"write_before", before<int, true, kCount>},
      {"read_after", after<int, false, kCount>},
      {"write_after", after<int, true, kCount>},
      {"read_before_chars", before<char, false, kOddLength>},
      {"write_before_chars", before<char, true, kOddLength>},
      {"read_after_chars", after<char, false, kOddLength>},
      {"write_after_chars", after<char, true, kOddLength>},
      {"read_after_free", after_free<false>},
      {"write_after_free", after_free<true>},
      {"read_after_ordered_free", after_ordered_free<false>},
      {"write_after_ordered_free", after_ordered_free<true>},
  };
  return run_case(cases, argc, argv);
}
