// Matrix products through cuBLASLt: accumulated in float32 at least, and never in TF32.
#include <cublasLt.h>

#include "device.h"

namespace dimfuse {
namespace {

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error{status == CUBLAS_STATUS_ALLOC_FAILED ? MODEL_ERROR_MEMORY : MODEL_ERROR_CUDA,
              std::string("cuBLAS failed: ") + cublasLtGetStatusString(status)};
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> make(Create create, cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle;
  check(create(&handle, arguments...));
  return {handle, destroy};
}

template <class Value, class Setter, class Descriptor, class Name>
void set(Setter setter, const Descriptor& descriptor, Name name, Value value) {
  check(setter(descriptor.get(), name, &value, sizeof value));
}

cudaDataType data_type(Type type) {
  constexpr cudaDataType types[] = {CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F};
  return types[static_cast<int>(type)];
}

Owned<cublasLtMatrixLayout_t> layout(const Product& product, const Matrices& x, Int rows, Int columns) {
  const int64_t lines = (x.transposed ? columns : rows).narrow();
  const int64_t length = (x.transposed ? rows : columns).narrow();
  // BLAS checks the distance between lines even where there is only one line.
  const int64_t leading = lines == 1 ? length : x.leading.narrow();
  auto made = make(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, data_type(product.type), length,
                   lines, leading);
  if (1 < product.batch) {
    const auto put = cublasLtMatrixLayoutSetAttribute;
    set<int32_t>(put, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, product.batch.narrow());
    set<int64_t>(put, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.batch_stride.narrow());
  }
  return made;
}

// Row-major data read as column-major is the transpose, so the right operand comes first.
Owned<cublasLtMatmulDesc_t> operation(const Product& product) {
  const bool is_double = product.type == Type::float64;
  auto made = make(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                   is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, is_double ? CUDA_R_64F : CUDA_R_32F);
  const auto put = cublasLtMatmulDescSetAttribute;
  const int epilogue =
      (product.bias ? CUBLASLT_EPILOGUE_BIAS : 0) | (product.relu ? CUBLASLT_EPILOGUE_RELU : 0);
  set<int32_t>(put, made, CUBLASLT_MATMUL_DESC_TRANSA, product.right.transposed);
  set<int32_t>(put, made, CUBLASLT_MATMUL_DESC_TRANSB, product.left.transposed);
  set<int32_t>(put, made, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue ? epilogue : CUBLASLT_EPILOGUE_DEFAULT);
  set<Address>(put, made, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  return made;
}

Owned<cublasLtMatmulPreference_t> preference(const Product& product) {
  auto made = make(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
  const auto put = cublasLtMatmulPreferenceSetAttribute;
  set<uint64_t>(put, made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, program().blas_workspace_bytes);
  // The other ways to add up the parts of a split product round each of them to half precision.
  set<uint32_t>(put, made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  const Address bits = product.left.address | product.right.address | product.addend | product.bias | 16;
  for (auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set<uint32_t>(put, made, name, bits & -bits);
  }
  return made;
}

// Descriptors are made for each product, so threads share nothing. cuBLASLt remembers its own choices.
class Lt final : public Blas {
 public:
  void multiply(const Product& product, Address workspace, cudaStream_t stream) const override {
    const auto pointer = [](Address address) { return reinterpret_cast<void*>(address); };
    const auto how = operation(product);
    const auto a = layout(product, product.right, product.k, product.n);
    const auto b = layout(product, product.left, product.m, product.k);
    const Matrices result{product.out, product.m * product.n, product.n, false};
    const auto c = layout(product, result, product.m, product.n);
    cublasLtMatmulHeuristicResult_t choice;
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle_.get(), how.get(), a.get(), b.get(), c.get(), c.get(),
                                         preference(product).get(), 1, &choice, &found));
    if (!found) throw Error{MODEL_ERROR_CUDA, "cuBLAS has no algorithm for a matrix product"};
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    const auto scalar = [&](bool one) -> const void* {
      return product.type == Type::float64 ? static_cast<const void*>(doubles + one) : singles + one;
    };
    check(cublasLtMatmul(handle_.get(), how.get(), scalar(true), pointer(product.right.address), a.get(),
                         pointer(product.left.address), b.get(), scalar(product.addend != 0),
                         pointer(product.addend ? product.addend : product.out), c.get(), pointer(product.out),
                         c.get(), &choice.algo, pointer(workspace), program().blas_workspace_bytes, stream));
  }

 private:
  Owned<cublasLtHandle_t> handle_ = make(cublasLtCreate, cublasLtDestroy);
};

}  // namespace

std::unique_ptr<Blas> open_blas() { return std::make_unique<Lt>(); }

}  // namespace dimfuse
