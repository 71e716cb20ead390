// The calls of cuBLASLt that graphc makes, by the real header, for the simulator. The product is
// done on the host, in stream order, so it counts no instructions and wins any tuning there.
// With GRAPHC_TEST_WRONG_PRODUCT set, it leaves out the last term of each sum.
#include <cublasLt.h>
#include <cuda.h>

#include <cstdlib>
#include <cstring>

#include "core/tensor/half.h"

namespace {

struct Matrix {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
  void* staged = nullptr;

  size_t bytes() const { return ((columns - 1) * pitch + rows) * (type == CUDA_R_32F ? 4 : 2); }

  float at(int64_t row, int64_t column) const {
    const int64_t index = row + column * pitch;
    return type == CUDA_R_32F ? static_cast<float*>(staged)[index]
                              : graphc::half_to_float(static_cast<uint16_t*>(staged)[index]);
  }

  void set(int64_t row, int64_t column, float value) const {
    const int64_t index = row + column * pitch;
    if (type == CUDA_R_32F) {
      static_cast<float*>(staged)[index] = value;
    } else {
      static_cast<uint16_t*>(staged)[index] = graphc::float_to_half(value);
    }
  }
};

struct Product {
  int32_t transposes_a = CUBLAS_OP_N;
  int32_t transposes_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias_address = nullptr;
  Matrix a, b, d, bias;

  bool has_bias() const { return epilogue == CUBLASLT_EPILOGUE_BIAS; }
};

void multiply(void* argument) {
  const Product& p = *static_cast<Product*>(argument);
  const bool turn_a = p.transposes_a == CUBLAS_OP_T;
  const bool turn_b = p.transposes_b == CUBLAS_OP_T;
  const int64_t left_out = std::getenv("GRAPHC_TEST_WRONG_PRODUCT") != nullptr ? 1 : 0;
  for (int64_t row = 0; row < p.d.rows; ++row) {
    for (int64_t column = 0; column < p.d.columns; ++column) {
      float sum = p.has_bias() ? p.bias.at(row, 0) : 0;
      for (int64_t k = 0; k < (turn_a ? p.a.rows : p.a.columns) - left_out; ++k) {
        sum += (turn_a ? p.a.at(k, row) : p.a.at(row, k)) *
               (turn_b ? p.b.at(column, k) : p.b.at(k, column));
      }
      p.d.set(row, column, sum);
    }
  }
}

template <typename Field>
cublasStatus_t assign(Field& field, const void* value, size_t bytes) {
  if (bytes != sizeof(Field)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t valid_if(bool condition) {
  return condition ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  static int object;
  *handle = reinterpret_cast<cublasLtHandle_t>(&object);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
  auto* matrix = new Matrix{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), pitch};
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(matrix);
  return valid_if((type == CUDA_R_32F || type == CUDA_R_16F) && pitch >= matrix->rows);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete reinterpret_cast<Matrix*>(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  *operation = reinterpret_cast<cublasLtMatmulDesc_t>(new Product);
  return valid_if(scale == CUDA_R_32F &&
                  (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  delete reinterpret_cast<Product*>(operation);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  Product& product = *reinterpret_cast<Product*>(operation);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(product.transposes_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(product.transposes_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(product.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(product.bias_address, value, bytes);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  static cublasLtMatmulPreferenceOpaque_t object;
  *preference = &object;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t /*preference*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*preference*/,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* /*value*/, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return valid_if(bytes == sizeof(uint64_t));
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return valid_if(bytes == sizeof(uint32_t));
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

// Allocates, so it fails during a capture. The memory goes with the context.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t /*preference*/, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t results[], int* found) {
  Product& p = *reinterpret_cast<Product*>(operation);
  p.a = *reinterpret_cast<Matrix*>(a);
  p.b = *reinterpret_cast<Matrix*>(b);
  p.d = *reinterpret_cast<Matrix*>(d);
  p.bias = {p.d.type, p.d.rows, 1, p.d.rows};
  for (Matrix* matrix : {&p.a, &p.b, &p.d, &p.bias}) {
    if (cuMemAllocHost(&matrix->staged, matrix->bytes()) != CUDA_SUCCESS)
      return CUBLAS_STATUS_ALLOC_FAILED;
  }
  static_assert(sizeof(results[0]) == 96, "the runtime declares this type for itself");
  results[0] = {};
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t /*a_layout*/,
                              const void* b, cublasLtMatrixLayout_t /*b_layout*/, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t /*d_layout*/,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  Product& p = *reinterpret_cast<Product*>(operation);
  const auto address = [](const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); };
  const auto fetch = [&](const Matrix& matrix, const void* from) {
    return cuMemcpyDtoHAsync(matrix.staged, address(from), matrix.bytes(), stream) == CUDA_SUCCESS;
  };
  return valid_if(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0 &&
                  address(workspace) % 256 == 0 &&
                  cuMemsetD8Async(address(workspace), 1, workspace_bytes, stream) == CUDA_SUCCESS &&
                  fetch(p.a, a) && fetch(p.b, b) &&
                  (!p.has_bias() || fetch(p.bias, p.bias_address)) &&
                  cuLaunchHostFunc(stream, multiply, &p) == CUDA_SUCCESS &&
                  cuMemcpyHtoDAsync(address(d), p.d.staged, p.d.bytes(), stream) == CUDA_SUCCESS);
}
