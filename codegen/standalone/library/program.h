// What the generated code says about a model, and what it may ask of a call. Nothing here needs CUDA.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "../model.h"
#include "integers.h"

namespace dimfuse {

struct Error {
  model_status status;
  std::string message;
};

using Sizes = std::vector<Int>;
using Address = uint64_t;
using Addresses = std::vector<Address>;

constexpr int64_t GRANULE = 256;  // The alignment of all that lies in a workspace.

struct Kernel {
  void (*function)();
  const char* name;
  bool can_fault;
};

struct Launch {
  int kernel;
  std::array<Int, 3> grid, block;
  Int cluster, shared_bytes;
  std::initializer_list<Int> scalars;
  std::optional<Int> times = {};  // Launch it so often, each time with its number as a last scalar.
};

// Element [b, i, j] is at b*batch_stride + i*leading + j; `transposed` swaps i and j.
struct Matrices {
  Address address;
  Int batch_stride, leading;
  bool transposed;
};

enum class Type { float16, bfloat16, float32, float64 };

// out[batch, m, n] = left[batch, m, k] @ right[batch, k, n] + addend + bias, and perhaps a ReLU.
struct Product {
  Type type;
  Int batch, m, n, k;
  Matrices left, right;
  Address out, bias, addend;  // The last two may be 0.
  bool relu;
};

// Where launches go.
class Queue {
 public:
  virtual void launch(const Launch& launch, Addresses addresses, int64_t turn) = 0;
  virtual void multiply(const Product& product, Address workspace) = 0;
};

// One pass through a case's steps. With no queue, it only measures the workspace and finds errors.
class Call {
 public:
  Call(Queue* queue, Addresses inputs, Addresses outputs, Address weights, Address workspace);
  void run(const Sizes& sizes);
  Int workspace_bytes() const { return arena_start() + arena_bytes_ + most_stacked_; }
  // The workspace starts with a word for each case, to which kernels write the number of a failed check.
  static int64_t arena_start();

  Address input(int position) const { return inputs_[position]; }
  Address output(int position) const { return outputs_[position]; }
  Address weight(int64_t offset) const { return weights_ + offset; }
  Address arena(Int offset) const { return workspace_ + (arena_start() + offset).narrow(); }

  void lay_out(Int stack_offset, Int arena_bytes) { stack_offset_ = stack_offset, arena_bytes_ = arena_bytes; }
  void begin_step() { stacked_ = 0; }
  Address stack(Int bytes);  // Memory that lasts until the next step.
  void launch(const Addresses& given, Int scratch_bytes, std::initializer_list<Launch> launches);
  void multiply(const Product& product);
  [[noreturn]] void refuse() const;

 private:
  Queue* queue_;
  Addresses inputs_, outputs_;
  Address weights_, workspace_, fault_ = 0;
  Int stack_offset_ = 0, arena_bytes_ = 0, stacked_ = 0, most_stacked_ = 0;
};

struct Dim {
  const char* name;
  int input, axis;  // Where its size can be read.
};

struct Tensor {
  model_tensor facts;
  std::vector<Int> (*shape)(const Sizes&);
};

struct Constraint {
  bool (*holds)(const Sizes&);
  const char* text;
};

struct Case {
  bool (*serves)(const Sizes&);
  void (*run)(Call&, const Sizes&);
  std::vector<const char*> faults;
};

// The GPU that the schedules were chosen for.
struct Target {
  int major, minor, shared_bytes;
  int64_t grid[2];
};

struct Program {
  Target target;
  std::vector<Dim> dims;
  std::vector<Tensor> inputs, outputs;
  std::vector<Constraint> constraints;
  std::vector<Case> cases;
  std::vector<Kernel> kernels;
  int64_t blas_workspace_bytes;
  int64_t weight_bytes;
  std::string weights_heading;  // What the file of the weights starts with.
  uint32_t weights_crc32;
};

const Program& program();

}  // namespace dimfuse
