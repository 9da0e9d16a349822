// A model on one GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "program.h"

namespace dimfuse {

void check(cudaError_t status, const char* action);

// Makes a GPU the current one, for as long as it lives.
class OnDevice {
 public:
  explicit OnDevice(int device);
  OnDevice(const OnDevice&) = delete;
  ~OnDevice() { cudaSetDevice(previous_); }

 private:
  int previous_;
};

class Blas {
 public:
  virtual ~Blas() = default;
  virtual void multiply(const Product& product, Address workspace, cudaStream_t stream) const = 0;
};

// Null for a model without matrix products, which is not linked with cuBLAS.
std::unique_ptr<Blas> open_blas();

class Device {
 public:
  explicit Device(const char* weights_path);
  void run(const Sizes& sizes, Addresses inputs, Addresses outputs, void* workspace, cudaStream_t) const;
  void wait(const void* workspace, cudaStream_t stream) const;

 private:
  int index_;
  std::unique_ptr<void, decltype(&cudaFree)> weights_{nullptr, cudaFree};
  std::unique_ptr<Blas> blas_;
};

}  // namespace dimfuse
