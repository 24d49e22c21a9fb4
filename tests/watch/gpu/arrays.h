// Device arrays of exactly the size asked for, so that any excess access meets a red zone.
#pragma once

#include "../../preload/gpu/expect.h"

template <typename T>
class Array {
 public:
  /// Nothing is written to it.
  explicit Array(std::size_t count) : count_(count), data_(device_array<T>(count)) {}
  explicit Array(const std::vector<T>& values) : Array(values.size()) {
    OK(cudaMemcpy(data_, values.data(), count_ * sizeof(T), cudaMemcpyDefault));
  }
  Array(std::size_t count, T value) : Array(std::vector<T>(count, value)) {}
  Array(const Array&) = delete;
  ~Array() { OK(cudaFree(data_)); }

  T* get() const { return data_; }
  std::vector<T> read() const { return to_host(data_, count_); }
  std::vector<T> read(std::size_t count) const { return to_host(data_, count); }

 private:
  const std::size_t count_;
  T* const data_;
};
