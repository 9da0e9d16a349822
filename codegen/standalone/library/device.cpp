#include "device.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace dimfuse {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // It is reported here, and not again by the application's next check.
  throw Error{status == cudaErrorMemoryAllocation ? MODEL_ERROR_MEMORY : MODEL_ERROR_CUDA,
              std::string("CUDA failed in ") + action + ": " + cudaGetErrorString(status)};
}

OnDevice::OnDevice(int device) {
  check(cudaGetDevice(&previous_), "cudaGetDevice");
  check(cudaSetDevice(device), "cudaSetDevice");
}

#ifndef WITH_CUBLAS
std::unique_ptr<Blas> open_blas() { return nullptr; }
#endif

namespace {

// The number of multiprocessors matters only to the speed.
void require_target(int device) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value;
    check(cudaDeviceGetAttribute(&value, name, device), "cudaDeviceGetAttribute");
    return value;
  };
  const auto described = [](int major, int minor, int shared_bytes) {
    return "compute capability " + std::to_string(major) + "." + std::to_string(minor) + " and " +
           std::to_string(shared_bytes / 1024) + " KiB of shared memory for a block";
  };
  const Target& target = program().target;
  const int major = attribute(cudaDevAttrComputeCapabilityMajor);
  const int minor = attribute(cudaDevAttrComputeCapabilityMinor);
  const int shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  if (major != target.major || minor < target.minor || shared_bytes < target.shared_bytes) {
    throw Error{MODEL_ERROR_DEVICE,
                "the library needs " + described(target.major, target.minor, target.shared_bytes) +
                    ", but the GPU has " + described(major, minor, shared_bytes) +
                    "; emit it again with --gpu"};
  }
}

// Now, so that no run pays for it.
void load_kernels() {
  const Target& target = program().target;
  for (const Kernel& kernel : program().kernels) {
    const void* function = reinterpret_cast<const void*>(kernel.function);
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, function), kernel.name);
    const int most = target.shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, most), kernel.name);
  }
}

uint32_t crc32(uint32_t crc, const std::vector<unsigned char>& bytes) {
  static const auto table = [] {
    std::array<uint32_t, 256> entries;
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t& entry = entries[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0);
    }
    return entries;
  }();
  crc = ~crc;
  for (unsigned char byte : bytes) crc = table[(crc ^ byte) & 0xff] ^ crc >> 8;
  return ~crc;
}

void load_weights(const char* path, char* target) {
  constexpr int64_t CHUNK = 16 << 20;
  const auto require = [&](bool is_fine, const std::string& fault) {
    if (!is_fine) throw Error{MODEL_ERROR_WEIGHTS, std::string("cannot load ") + path + ": " + fault};
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "rb"), std::fclose);
  const int reason = errno;
  require(file != nullptr, std::generic_category().message(reason));
  const auto read = [&](auto& into) {
    return std::fread(into.data(), 1, into.size(), file.get()) == into.size();
  };
  std::string heading = program().weights_heading;
  require(read(heading) && heading == program().weights_heading, "it was not written with this library");
  uint32_t crc = 0;
  std::vector<unsigned char> chunk;
  for (int64_t done = 0; done < program().weight_bytes; done += CHUNK) {
    chunk.resize(std::min(CHUNK, program().weight_bytes - done));
    require(read(chunk), "it is cut short");
    crc = crc32(crc, chunk);
    check(cudaMemcpy(target + done, chunk.data(), chunk.size(), cudaMemcpyHostToDevice), "cudaMemcpy");
  }
  require(crc == program().weights_crc32, "it is damaged");
  // The last copy may still be under way, and a non-blocking stream would not wait for it.
  check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
}

class Stream final : public Queue {
 public:
  Stream(cudaStream_t stream, const Blas* blas) : stream_(stream), blas_(blas) {}

  void launch(const Launch& launch, Addresses words, int64_t turn) override {
    // CUDA knows the width of each parameter, and a narrow one is the start of its word.
    for (Int scalar : launch.scalars) words.push_back(scalar.bits());
    if (launch.times) words.push_back(turn);
    std::vector<void*> parameters;
    for (Address& word : words) parameters.push_back(&word);
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim.x = launch.cluster.narrow();
    cluster.val.clusterDim.y = cluster.val.clusterDim.z = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(launch.grid[0].narrow(), launch.grid[1].narrow(), launch.grid[2].narrow());
    config.blockDim = dim3(launch.block[0].narrow(), launch.block[1].narrow(), launch.block[2].narrow());
    config.dynamicSmemBytes = launch.shared_bytes.narrow();
    config.stream = stream_;
    config.attrs = &cluster;
    config.numAttrs = 1 < launch.cluster;
    const Kernel& kernel = program().kernels[launch.kernel];
    const void* function = reinterpret_cast<const void*>(kernel.function);
    check(cudaLaunchKernelExC(&config, function, parameters.data()), kernel.name);
  }

  void multiply(const Product& product, Address workspace) override {
    blas_->multiply(product, workspace, stream_);
  }

 private:
  cudaStream_t stream_;
  const Blas* blas_;
};

}  // namespace

Device::Device(const char* weights_path) {
  if (const cudaError_t status = cudaGetDevice(&index_)) {
    throw Error{MODEL_ERROR_DEVICE, std::string("there is no usable GPU: ") + cudaGetErrorString(status)};
  }
  require_target(index_);
  load_kernels();
  void* weights = nullptr;
  check(cudaMalloc(&weights, program().weight_bytes), "cudaMalloc, for the weights");
  weights_.reset(weights);
  load_weights(weights_path, static_cast<char*>(weights));
  blas_ = open_blas();
}

void Device::run(const Sizes& sizes, Addresses inputs, Addresses outputs, void* workspace,
                 cudaStream_t stream) const {
  const OnDevice current(index_);
  if (Call::arena_start()) check(cudaMemsetAsync(workspace, 0, Call::arena_start(), stream), "cudaMemsetAsync");
  Stream queue(stream, blas_.get());
  const Address weights = reinterpret_cast<Address>(weights_.get());
  Call(&queue, std::move(inputs), std::move(outputs), weights, reinterpret_cast<Address>(workspace)).run(sizes);
}

void Device::wait(const void* workspace, cudaStream_t stream) const {
  const OnDevice current(index_);
  std::vector<uint32_t> words(Call::arena_start() ? program().cases.size() : 0);
  if (!words.empty()) {
    const size_t bytes = words.size() * sizeof(uint32_t);
    check(cudaMemcpyAsync(words.data(), workspace, bytes, cudaMemcpyDeviceToHost, stream), "cudaMemcpyAsync");
  }
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  for (size_t k = 0; k < words.size(); ++k) {
    const auto& faults = program().cases[k].faults;
    if (words[k] > faults.size()) throw Error{MODEL_ERROR_ARGUMENT, "the workspace holds no run of this model"};
    if (words[k]) throw Error{MODEL_ERROR_INDEX, faults[words[k] - 1]};
  }
}

}  // namespace dimfuse
