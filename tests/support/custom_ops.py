"""Custom ops with CUDA kernels, as users would write them. Each function defines its op anew."""

import numpy as np

import dimfuse
from dimfuse import TensorType

AXPY = """
#include <cuda_fp16.h>
#define SCALED(a, x) (a * float(x))
template <class T>
__global__ void axpy(const T* x, const T* bias, T* y, long long n, long long width, float a) {
  const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < n) y[i] = SCALED(a, x[i]) + (bias ? float(bias[i % width]) : 0.f);
}
"""

ROW_STATISTICS = """
extern "C" __global__ void __launch_bounds__(256) statistics(float* x, float* total, int64_t* above, int n) {
  __shared__ float sums[BLOCK / 32];
  extern __shared__ int counts[];
  float sum = 0;
  counts[threadIdx.x] = 0;
  for (int i = threadIdx.x; i < n; i += BLOCK) {
    sum += x[blockIdx.x * n + i];
    counts[threadIdx.x] += x[blockIdx.x * n + i] > 0;
  }
  for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
  if (threadIdx.x % warpSize == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x) return;
  for (int k = 1; k < BLOCK / 32; ++k) sum += sums[k];
  for (int k = 1; k < BLOCK; ++k) counts[0] += counts[k];
  total[blockIdx.x] = sum;
  above[blockIdx.x] = counts[0];
}
"""


def axpy(**options):
    """``a*x + bias``, with a kernel and nothing else."""

    @dimfuse.custom_op(**options)
    def axpy(ctx, x, bias=None, *, a=1.0):
        if bias is not None:
            ctx.require_equal(x.shape[-1], *ctx.require_rank(bias, 1), what="the widths")
        return x

    @axpy.cuda(AXPY)
    def _(launch, y, x, bias, *, a):
        launch("axpy", x, bias, y, x.size, x.shape[-1], a, grid=(x.size + 127) // 128, block=128)

    return axpy


def row_statistics(**options):
    """The sum of each row, and how many of its elements are positive."""

    @dimfuse.custom_op(**options)
    def row_statistics(ctx, x):
        rows, _ = ctx.require_rank(x, 2)
        return x.with_shape([rows]), TensorType(np.int64, [rows])

    @row_statistics.decomposition
    def _(x):
        return x.sum(1), (x > 0).sum(1)

    @row_statistics.cuda(ROW_STATISTICS, dtypes=[np.float32])
    def _(launch, results, x):
        rows, n = x.shape
        block = 32 if n <= 64 else 128
        sizes = {"grid": rows, "block": block, "shared_bytes": 4 * block, "defines": {"BLOCK": block}}
        launch("statistics", x, *results, n, **sizes)

    return row_statistics
