// As much of the CUDA runtime as a standalone library uses. Memory is the host's, and launches go to Python.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>

extern "C" {
#pragma GCC visibility push(default)
struct Mock {
  int attributes[3], current_device, launch_status, allocations;
  void (*launch)(const void* function, const int64_t* geometry, void** parameters);
  void (*multiply)(const int64_t* numbers);
};
inline Mock mock;
#pragma GCC visibility pop
}

using cudaStream_t = struct CUstream_st*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation };
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMaxSharedMemoryPerBlockOptin
};
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaLaunchAttributeClusterDimension };

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};
struct cudaFuncAttributes {
  size_t sharedSizeBytes = 0;
};
struct cudaLaunchAttribute {
  int id;
  struct {
    dim3 clusterDim;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "the mock was told to fail"; }
inline cudaError_t cudaGetDevice(int* device) { return *device = mock.current_device, cudaSuccess; }
inline cudaError_t cudaSetDevice(int device) { return mock.current_device = device, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) { return cudaSuccess; }
inline cudaError_t cudaFuncSetAttribute(const void*, int, int) { return cudaSuccess; }
inline cudaError_t cudaFree(void* memory) { return free(memory), --mock.allocations, cudaSuccess; }

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  return *value = mock.attributes[name], cudaSuccess;
}

inline cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return *memory = aligned_alloc(256, bytes / 256 * 256 + 256), ++mock.allocations, cudaSuccess;
}

inline cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, int) {
  return memcpy(to, from, bytes), cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

inline cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  return memset(to, value, bytes), cudaSuccess;
}

inline cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                       void** parameters) {
  const dim3 grid = config->gridDim, block = config->blockDim;
  const int64_t geometry[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z,
                              config->numAttrs ? config->attrs->val.clusterDim.x : 1,
                              static_cast<int64_t>(config->dynamicSmemBytes)};
  mock.launch(function, geometry, parameters);
  return static_cast<cudaError_t>(mock.launch_status);
}
