/* A model compiled by dimfuse, for every size that it accepts.
 *
 * `sizes` has one entry for each input dim, in the order of the MODEL_DIM_* constants. Tensors are dense and
 * row-major. Any number of threads may call these functions at once, each call with a workspace of its own.
 */
#ifndef MODEL_H_
#define MODEL_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// @signature

typedef enum {
  MODEL_OK = 0,
  MODEL_ERROR_ARGUMENT = 1,    /* A null or misaligned pointer, a small workspace, or no such tensor. */
  MODEL_ERROR_SIZES = 2,       /* They break a constraint, or lie outside the ranges of this library. */
  MODEL_ERROR_INDEX = 3,       /* A kernel met an index out of range. The outputs are invalid. */
  MODEL_ERROR_WEIGHTS = 4,     /* The file is missing, damaged, or of another model. */
  MODEL_ERROR_DEVICE = 5,      /* The GPU cannot run these kernels. */
  MODEL_ERROR_MEMORY = 6,      /* The GPU or the host is out of memory. */
  MODEL_ERROR_CUDA = 7,        /* CUDA or cuBLAS failed. */
  MODEL_ERROR_UNSUPPORTED = 8  /* The sizes are too large for a GPU, or the library has no kernel for them. */
} model_status;

typedef struct {
  const char* name;
  const char* dtype; /* As NumPy spells it: "float32", "bfloat16", "int64", "bool". */
  int element_bytes;
  int rank;
} model_tensor;

typedef struct model_instance* model_handle;
struct CUstream_st; /* A cudaStream_t points to one. */

/* Why this thread's latest failed call failed. It is valid until the next one fails. */
const char* model_error_message(void);

/* These need no GPU. The first three return NULL for an index out of range. */
const char* model_dim_name(int dim);
const model_tensor* model_input(int input);
const model_tensor* model_output(int output);
model_status model_sizes_of(const int64_t* const* input_shapes, int64_t* sizes);
model_status model_input_shape(const int64_t* sizes, int input, int64_t* shape);
model_status model_output_shape(const int64_t* sizes, int output, int64_t* shape);
model_status model_workspace_bytes(const int64_t* sizes, size_t* bytes);

/* Loads the kernels and the weights onto the current GPU. Later calls use that GPU, whichever is current. */
model_status model_create(const char* weights_path, model_handle* handle);
void model_destroy(model_handle handle);

/* Queues the model on `stream`. It neither waits nor allocates on the GPU, so it can be captured in a graph.
 * All pointers are to device memory, and none may overlap an output or the workspace. Tensors are aligned to
 * 16 bytes, and the workspace to 256, as cudaMalloc has them. The pointer of an empty one may be NULL. */
model_status model_run(model_handle handle, const int64_t* sizes, const void* const* inputs,
                       void* const* outputs, void* workspace, size_t workspace_bytes,
                       struct CUstream_st* stream);

/* Waits for `stream`, and tells whether the latest run in `workspace` met an index out of range. Such a run
 * touches no memory outside its tensors, and the model stays usable. */
model_status model_wait(model_handle handle, const void* workspace, struct CUstream_st* stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
