// Runs the model once, from .npy files to .npy files:  ./example WEIGHTS INPUT.npy... OUTPUT.npy...
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <regex>
#include <string>
#include <vector>

#include "model.h"

namespace {

using Shape = std::vector<int64_t>;

struct Array {
  Shape shape;
  std::string data;
};

void require(bool is_fine, const std::string& fault) {
  if (is_fine) return;
  std::fprintf(stderr, "error: %s\n", fault.c_str());
  std::exit(1);
}

void check(model_status status) { require(status == MODEL_OK, model_error_message()); }
void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

size_t bytes_of(const model_tensor& tensor, const Shape& shape) {
  size_t bytes = tensor.element_bytes;
  for (int64_t size : shape) bytes *= size;
  return bytes;
}

// Such as "f4". NumPy's files have no bfloat16, and hold it as two plain bytes.
std::string type_code(const model_tensor& tensor) {
  const char kind = std::string(tensor.dtype) == "bfloat16" ? 'V' : tensor.dtype[0];
  return kind + std::to_string(tensor.element_bytes);
}

Array read_npy(const std::string& path, const model_tensor& tensor) {
  std::ifstream file(path, std::ios::binary);
  unsigned char start[10];
  require(!!file.read(reinterpret_cast<char*>(start), sizeof start), "cannot read " + path);
  require(std::string(start, start + 7) == "\x93NUMPY\x01", path + " is not an .npy file of version 1");
  std::string heading(start[8] + 256 * start[9], ' ');
  file.read(heading.data(), heading.size());
  const std::regex form(
      "'[<|]" + type_code(tensor) + "', 'fortran_order': False, 'shape': \\(([^)]{0,999})\\)");
  const std::string expected =
      path + " must hold a row-major " + tensor.dtype + " array of rank " + std::to_string(tensor.rank);
  std::smatch match;
  require(std::regex_search(heading, match, form), expected);
  Array array;
  const std::regex number("[0-9]{1,18}");
  for (std::sregex_iterator at(match[1].first, match[1].second, number), end; at != end; ++at) {
    array.shape.push_back(std::stoll(at->str()));
  }
  require(array.shape.size() == size_t(tensor.rank), expected);
  array.data.assign(std::istreambuf_iterator<char>(file), {});
  require(array.data.size() == bytes_of(tensor, array.shape), path + " does not have the size of its shape");
  return array;
}

void write_npy(const std::string& path, const model_tensor& tensor, const Array& array) {
  std::string heading = "{'descr': '<" + type_code(tensor) + "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape) heading += std::to_string(size) + ",";
  heading += ")}";
  heading += std::string(63 - (10 + heading.size()) % 64, ' ') + "\n";
  std::ofstream file(path, std::ios::binary);
  file << "\x93NUMPY\x01" << '\0' << char(heading.size() % 256) << char(heading.size() / 256);
  require(!!(file << heading << array.data).flush(), "cannot write " + path);
}

void* allocate(size_t bytes) {
  void* pointer = nullptr;
  check(cudaMalloc(&pointer, bytes));
  return pointer;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 + MODEL_INPUTS + MODEL_OUTPUTS) {
    std::fprintf(stderr, "usage: %s WEIGHTS INPUT.npy... OUTPUT.npy...\n", argv[0]);
    for (int k = 0; k < MODEL_INPUTS; ++k) std::fprintf(stderr, "  input  %s\n", model_input(k)->name);
    for (int k = 0; k < MODEL_OUTPUTS; ++k) std::fprintf(stderr, "  output %s\n", model_output(k)->name);
    return 2;
  }
  model_handle handle;
  check(model_create(argv[1], &handle));

  std::vector<Array> given(MODEL_INPUTS), results(MODEL_OUTPUTS);
  std::vector<const int64_t*> shapes;
  std::vector<void*> inputs, outputs;
  for (int k = 0; k < MODEL_INPUTS; ++k) {
    const Array& x = given[k] = read_npy(argv[2 + k], *model_input(k));
    shapes.push_back(x.shape.data());
    inputs.push_back(allocate(x.data.size()));
    check(cudaMemcpy(inputs[k], x.data.data(), x.data.size(), cudaMemcpyHostToDevice));
  }
  Shape sizes(MODEL_DIMS);
  check(model_sizes_of(shapes.data(), sizes.data()));
  for (int k = 0; k < MODEL_OUTPUTS; ++k) {
    results[k].shape.resize(model_output(k)->rank);
    check(model_output_shape(sizes.data(), k, results[k].shape.data()));
    outputs.push_back(allocate(bytes_of(*model_output(k), results[k].shape)));
  }
  size_t workspace_bytes;
  check(model_workspace_bytes(sizes.data(), &workspace_bytes));
  void* workspace = allocate(workspace_bytes);

  check(model_run(handle, sizes.data(), inputs.data(), outputs.data(), workspace, workspace_bytes, nullptr));
  check(model_wait(handle, workspace, nullptr));

  for (int k = 0; k < MODEL_OUTPUTS; ++k) {
    Array& y = results[k];
    y.data.resize(bytes_of(*model_output(k), y.shape));
    check(cudaMemcpy(y.data.data(), outputs[k], y.data.size(), cudaMemcpyDeviceToHost));
    write_npy(argv[2 + MODEL_INPUTS + k], *model_output(k), y);
  }
  model_destroy(handle);
}
