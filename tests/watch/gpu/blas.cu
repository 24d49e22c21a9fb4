// Correct uses of cuBLAS. With beta = 0 an output need not be written first. The inputs are all
// ones, so each element of a product is the length of its sum.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "arrays.h"

struct Shape {
  int m, n, k;  // bf16 holds each k exactly.
};

constexpr Shape kShapes[] = {{1, 1, 1}, {3, 5, 7}, {127, 65, 33}, {512, 256, 128}, {17, 9, 8192}};
constexpr int kBatch = 3;
constexpr float kOne = 1;
constexpr float kZero = 0;

template <typename T>
bool is_all(const Array<T>& array, double expected) {
  for (const T value : array.read()) {
    if (static_cast<double>(value) != expected) return false;
  }
  return true;
}

template <typename T, typename Scalar>
void products(cublasHandle_t blas, Shape shape, cudaDataType type, cublasComputeType_t compute) {
  const auto [m, n, k] = shape;
  const Scalar one = 1;
  const Scalar zero = 0;
  for (const cublasOperation_t a_is : {CUBLAS_OP_N, CUBLAS_OP_T}) {
    const Array<T> a(m * k, T(1.0F)), b(k * n, T(1.0F)), c(m * n);
    OK(cublasGemmEx(blas, a_is, CUBLAS_OP_N, m, n, k, &one, a.get(), type,
                    a_is == CUBLAS_OP_N ? m : k, b.get(), type, k, &zero, c.get(), type, m, compute,
                    CUBLAS_GEMM_DEFAULT));
    EXPECT(is_all(c, k));
  }
  const Array<T> a(kBatch * m * k, T(1.0F)), b(kBatch * k * n, T(1.0F)), c(kBatch * m * n);
  OK(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a.get(), type, m,
                                m * k, b.get(), type, k, k * n, &zero, c.get(), type, m, m * n,
                                kBatch, compute, CUBLAS_GEMM_DEFAULT));
  EXPECT(is_all(c, k));
}

void products_by_pointers(cublasHandle_t blas, Shape shape) {
  const auto [m, n, k] = shape;
  const Array<float> a(m * k, 1), b(k * n, 1), first(m * n), second(m * n);
  const Array<float*> as(2, a.get()), bs(2, b.get());
  const Array<float*> cs(std::vector<float*>{first.get(), second.get()});
  OK(cublasSgemmBatched(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &kOne, as.get(), m, bs.get(), k,
                        &kZero, cs.get(), m, 2));
  EXPECT(is_all(first, k) && is_all(second, k));
}

void vectors(cublasHandle_t blas, Shape shape) {
  const auto [m, n, k] = shape;
  const Array<float> a(m * k, 1), x(k, 1), y(m), copy(m), across(k);
  OK(cublasSgemv(blas, CUBLAS_OP_N, m, k, &kOne, a.get(), m, x.get(), 1, &kZero, y.get(), 1));
  OK(cublasScopy(blas, m, y.get(), 1, copy.get(), 1));
  OK(cublasSaxpy(blas, m, &kOne, y.get(), 1, copy.get(), 1));
  EXPECT(is_all(copy, 2 * k));
  OK(cublasSgemv(blas, CUBLAS_OP_T, m, k, &kOne, a.get(), m, y.get(), 1, &kZero, across.get(), 1));
  EXPECT(is_all(across, m * k));
  OK(cublasSger(blas, m, k, &kOne, y.get(), 1, x.get(), 1, a.get(), m));
  EXPECT(is_all(a, 1 + k));

  float result = 0;
  OK(cublasSdot(blas, k, x.get(), 1, x.get(), 1, &result));
  EXPECT(result == k);
  OK(cublasSnrm2(blas, k, x.get(), 1, &result));
  EXPECT(std::abs(result * result / k - 1) < 1e-4);
  int largest = 0;
  OK(cublasIsamax(blas, k, x.get(), 1, &largest));
  EXPECT(largest == 1);
}

void product_with_a_bias(cublasLtHandle_t lt, Shape shape) {
  const auto [m, n, k] = shape;
  constexpr std::size_t kWorkspace = 32 * kMiB;
  const Array<float> a(m * k, 1), b(k * n, 1), bias(m, 2), c(m * n);
  const Array<char> workspace(kWorkspace);
  cublasLtMatmulDescOpaque_t how;
  cublasLtMatrixLayoutOpaque_t of_a, of_b, of_c;
  OK(cublasLtMatmulDescInit(&how, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
  const float* biases = bias.get();
  OK(cublasLtMatmulDescSetAttribute(&how, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                    sizeof(epilogue)));
  OK(cublasLtMatmulDescSetAttribute(&how, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &biases,
                                    sizeof(biases)));
  OK(cublasLtMatrixLayoutInit(&of_a, CUDA_R_32F, m, k, m));
  OK(cublasLtMatrixLayoutInit(&of_b, CUDA_R_32F, k, n, k));
  OK(cublasLtMatrixLayoutInit(&of_c, CUDA_R_32F, m, n, m));
  OK(cublasLtMatmul(lt, &how, &kOne, a.get(), &of_a, b.get(), &of_b, &kZero, c.get(), &of_c,
                    c.get(), &of_c, nullptr, workspace.get(), kWorkspace, nullptr));
  EXPECT(is_all(c, k + 2));
}

int main() {
  cublasHandle_t blas = nullptr;
  cublasLtHandle_t lt = nullptr;
  OK(cublasCreate(&blas));
  OK(cublasLtCreate(&lt));
  // Partial sums that are rounded to 16 bits would not be exact.
  OK(cublasSetMathMode(blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  for (const Shape shape : kShapes) {
    products<float, float>(blas, shape, CUDA_R_32F, CUBLAS_COMPUTE_32F);
    products<float, float>(blas, shape, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
    products<double, double>(blas, shape, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    products<__half, float>(blas, shape, CUDA_R_16F, CUBLAS_COMPUTE_32F);
    products<__nv_bfloat16, float>(blas, shape, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
    products_by_pointers(blas, shape);
    vectors(blas, shape);
    product_with_a_bias(lt, shape);
  }
  OK(cublasLtDestroy(lt));
  OK(cublasDestroy(blas));
}
