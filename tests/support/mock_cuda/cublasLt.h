// As much of cuBLASLt as a standalone library uses. A descriptor is a row of numbers, which go to Python.
#pragma once

#include "cuda_runtime_api.h"

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_ALLOC_FAILED };
enum cudaDataType { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 };
enum { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2 };
enum { CUBLASLT_EPILOGUE_DEFAULT = 1, CUBLASLT_EPILOGUE_RELU = 2, CUBLASLT_EPILOGUE_BIAS = 4 };

// Positions in a row. What a descriptor is created with comes first.
enum { CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 4, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET };
enum {
  CUBLASLT_MATMUL_DESC_TRANSA = 2,
  CUBLASLT_MATMUL_DESC_TRANSB,
  CUBLASLT_MATMUL_DESC_EPILOGUE,
  CUBLASLT_MATMUL_DESC_BIAS_POINTER
};
enum {
  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES
};

struct Row {
  int64_t at[6];
};
using cublasLtHandle_t = Row*;
using cublasLtMatrixLayout_t = Row*;
using cublasLtMatmulDesc_t = Row*;
using cublasLtMatmulPreference_t = Row*;
struct cublasLtMatmulHeuristicResult_t {
  int algo;
};

constexpr auto create_row = [](Row** row, auto... numbers) {
  return *row = new Row{{numbers...}}, CUBLAS_STATUS_SUCCESS;
};
inline cublasStatus_t destroy_row(Row* row) { return delete row, CUBLAS_STATUS_SUCCESS; }
inline cublasStatus_t set_in_row(Row* row, int name, const void* value, size_t bytes) {
  return memcpy(&row->at[name], value, bytes), CUBLAS_STATUS_SUCCESS;
}

constexpr auto cublasLtCreate = create_row, cublasLtMatrixLayoutCreate = create_row,
               cublasLtMatmulDescCreate = create_row, cublasLtMatmulPreferenceCreate = create_row;
constexpr auto cublasLtDestroy = destroy_row, cublasLtMatrixLayoutDestroy = destroy_row,
               cublasLtMatmulDescDestroy = destroy_row, cublasLtMatmulPreferenceDestroy = destroy_row;
constexpr auto cublasLtMatrixLayoutSetAttribute = set_in_row, cublasLtMatmulDescSetAttribute = set_in_row,
               cublasLtMatmulPreferenceSetAttribute = set_in_row;

inline const char* cublasLtGetStatusString(cublasStatus_t) { return "the mock was told to fail"; }

inline cublasStatus_t cublasLtMatmulAlgoGetHeuristic(Row*, Row*, Row*, Row*, Row*, Row*, Row*, int,
                                                     cublasLtMatmulHeuristicResult_t*, int* found) {
  return *found = 1, CUBLAS_STATUS_SUCCESS;
}

inline cublasStatus_t cublasLtMatmul(Row*, Row* how, const void*, void* a, Row* of_a, void* b, Row* of_b,
                                     const void* beta, void* c, Row*, void* d, Row* of_d, const int*,
                                     void* workspace, size_t, cudaStream_t) {
  const bool adds = how->at[0] == CUBLAS_COMPUTE_64F ? *(const double*)beta : *(const float*)beta;
  const Row rows[] = {*how, *of_a, *of_b, *of_d,
                      {{(int64_t)a, (int64_t)b, adds ? (int64_t)c : 0, (int64_t)d, (int64_t)workspace}}};
  mock.multiply(rows[0].at);
  return CUBLAS_STATUS_SUCCESS;
}
