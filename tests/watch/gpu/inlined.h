// Device code of the user's own that lies in a header.
#pragma once

__device__ __forceinline__ float square_at(const float* values, int index) {
  const float value = values[index];  // access
  return value * value;
}
