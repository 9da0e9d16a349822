#include <algorithm>

#include "program.h"

namespace dimfuse {

static Int in_granules(Int bytes) { return ceil_div(bytes, GRANULE) * GRANULE; }

Call::Call(Queue* queue, Addresses inputs, Addresses outputs, Address weights, Address workspace)
    : queue_(queue),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      weights_(weights),
      workspace_(workspace) {}

int64_t Call::arena_start() {
  static const int64_t start = [] {
    const auto& cases = program().cases;
    const bool can_fault = std::any_of(cases.begin(), cases.end(), [](auto& c) { return !c.faults.empty(); });
    return can_fault ? in_granules(cases.size() * sizeof(int32_t)).narrow() : 0;
  }();
  return start;
}

void Call::run(const Sizes& sizes) {
  fault_ = workspace_;
  for (const Case& candidate : program().cases) {
    if (candidate.serves(sizes)) return candidate.run(*this, sizes);
    fault_ += sizeof(int32_t);
  }
  refuse();
}

Address Call::stack(Int bytes) {
  const Address address = arena(stack_offset_ + stacked_);
  stacked_ = stacked_ + in_granules(bytes);
  most_stacked_ = max(most_stacked_, stacked_);
  return address;
}

void Call::launch(const Addresses& given, Int scratch_bytes, std::initializer_list<Launch> launches) {
  Addresses buffers = given;
  if (program().kernels[launches.begin()->kernel].can_fault) buffers.push_back(fault_);
  if (scratch_bytes) buffers.push_back(stack(scratch_bytes));
  for (const Launch& launch : launches) {
    if (program().target.grid[0] < launch.grid[0] || program().target.grid[1] < launch.grid[1]) {
      throw Error{MODEL_ERROR_UNSUPPORTED, "a tensor needs more blocks than a GPU can launch"};
    }
    const int64_t times = queue_ ? launch.times.value_or(1).narrow() : 0;
    for (int64_t turn = 0; turn < times; ++turn) queue_->launch(launch, buffers, turn);
  }
}

void Call::multiply(const Product& product) {
  if (INT32_MAX < product.batch) {
    throw Error{MODEL_ERROR_UNSUPPORTED, "a batch has more matrices than cuBLAS can count"};
  }
  begin_step();
  const Address workspace = stack(program().blas_workspace_bytes);
  if (queue_) queue_->multiply(product, workspace);
}

void Call::refuse() const {
  throw Error{MODEL_ERROR_UNSUPPORTED,
              "the library has no kernel for these sizes; emit it again with ranges around them"};
}

}  // namespace dimfuse
