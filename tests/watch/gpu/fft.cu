// Correct uses of cuFFT. Each transform is undone, which must give back the signal.
#include <cufft.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "arrays.h"

using Sizes = std::vector<int>;

class Plan {
 public:
  Plan(Sizes sizes, cufftType type, int batch) {
    OK(cufftPlanMany(&handle_, static_cast<int>(sizes.size()), sizes.data(), nullptr, 1, 0, nullptr,
                     1, 0, type, batch));
  }
  Plan(const Plan&) = delete;
  ~Plan() { OK(cufftDestroy(handle_)); }

  cufftHandle get() const { return handle_; }

 private:
  cufftHandle handle_ = 0;
};

int points_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1, std::multiplies<>());
}

template <typename T>
std::vector<T> signal_of(int count) {
  std::vector<T> signal(count);
  for (int i = 0; i < count; ++i) signal[i] = std::sin(i);
  return signal;
}

/// The inverse transform leaves out the division by the number of points.
template <typename T>
bool is_restored(const std::vector<T>& found, const std::vector<T>& signal, int points) {
  for (std::size_t i = 0; i < signal.size(); ++i) {
    if (!(std::abs(found[i] / points - signal[i]) < 1e-3)) return false;
  }
  return true;
}

void complex_doubles(const Sizes& sizes, int batch) {
  const int count = points_of(sizes) * batch;
  const std::vector<double> signal = signal_of<double>(2 * count);
  const Array<double> input(signal);
  const Array<cufftDoubleComplex> output(count);
  const Plan plan(sizes, CUFFT_Z2Z, batch);
  OK(cufftExecZ2Z(plan.get(), reinterpret_cast<cufftDoubleComplex*>(input.get()), output.get(),
                  CUFFT_FORWARD));
  OK(cufftExecZ2Z(plan.get(), output.get(), output.get(), CUFFT_INVERSE));
  const auto* result = reinterpret_cast<const double*>(output.get());
  EXPECT(is_restored(to_host(result, signal.size()), signal, points_of(sizes)));
}

void reals(const Sizes& sizes, int batch) {
  const int width = sizes.back();
  const int rows = points_of(sizes) / width * batch;
  const int bins = width / 2 + 1;
  const std::vector<float> signal = signal_of<float>(rows * width);
  const Plan forward(sizes, CUFFT_R2C, batch), inverse(sizes, CUFFT_C2R, batch);

  const Array<float> input(signal), output(signal.size());
  const Array<cufftComplex> spectrum(rows * bins);
  OK(cufftExecR2C(forward.get(), input.get(), spectrum.get()));
  OK(cufftExecC2R(inverse.get(), spectrum.get(), output.get()));
  EXPECT(is_restored(output.read(), signal, points_of(sizes)));

  // In place, each row has room for its bins. That padding is not written first.
  const Array<cufftComplex> padded(rows * bins);
  auto* samples = reinterpret_cast<float*>(padded.get());
  const std::size_t row = width * sizeof(float);
  const std::size_t pitch = bins * sizeof(cufftComplex);
  OK(cudaMemcpy2D(samples, pitch, signal.data(), row, row, rows, cudaMemcpyDefault));
  OK(cufftExecR2C(forward.get(), samples, padded.get()));
  OK(cufftExecC2R(inverse.get(), padded.get(), samples));
  std::vector<float> found(signal.size());
  OK(cudaMemcpy2D(found.data(), row, samples, pitch, row, rows, cudaMemcpyDefault));
  EXPECT(is_restored(found, signal, points_of(sizes)));
}

int main() {
  const std::vector<Sizes> all_sizes = {{7},       {105},    {1009},   {4096},
                                        {100'003}, {33, 31}, {64, 50}, {9, 10, 11}};
  for (const Sizes& sizes : all_sizes) {
    for (const int batch : {1, 5}) {
      complex_doubles(sizes, batch);
      reals(sizes, batch);
    }
  }
}
