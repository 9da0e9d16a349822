// The functions of the header. They check their arguments, and let no exception out.
#include <algorithm>

#include "device.h"

using namespace dimfuse;

struct model_instance : Device {
  using Device::Device;
};

namespace {

thread_local std::string latest_error;

template <class Body>
model_status guarded(Body body) {
  try {
    body();
    return MODEL_OK;
  } catch (Error& error) {
    latest_error = std::move(error.message);
    return error.status;
  } catch (const std::bad_alloc&) {
    latest_error = "out of memory";
    return MODEL_ERROR_MEMORY;
  }
}

void require(bool is_fine, const char* fault) {
  if (!is_fine) throw Error{MODEL_ERROR_ARGUMENT, fault};
}

template <class T>
const T* find(const std::vector<T>& items, int index) {
  return index >= 0 && static_cast<size_t>(index) < items.size() ? &items[index] : nullptr;
}

std::string spelt(const Sizes& sizes) {
  std::string text;
  for (size_t k = 0; k < sizes.size(); ++k) {
    text += (k ? ", " : "") + std::string(program().dims[k].name) + " = " + std::to_string(sizes[k].narrow());
  }
  return text;
}

Sizes checked(const int64_t* given) {
  require(given || program().dims.empty(), "sizes is NULL");
  const Sizes sizes(given, given + program().dims.size());
  for (const Constraint& constraint : program().constraints) {
    if (constraint.holds(sizes)) continue;
    throw Error{MODEL_ERROR_SIZES, constraint.text + (" (got " + spelt(sizes) + ")")};
  }
  return sizes;
}

model_status write_shape(const Tensor* tensor, const int64_t* sizes, int64_t* shape) {
  return guarded([&] {
    require(tensor, "the model has no tensor with this index");
    require(shape || !tensor->facts.rank, "shape is NULL");
    for (Int size : tensor->shape(checked(sizes))) *shape++ = size.narrow();
  });
}

size_t measure_workspace(const Sizes& sizes) {
  Call call(nullptr, Addresses(program().inputs.size()), Addresses(program().outputs.size()), 0, 0);
  call.run(sizes);
  return call.workspace_bytes().narrow();
}

Addresses addresses_of(const std::vector<Tensor>& tensors, const void* const* pointers, const Sizes& sizes) {
  require(pointers || tensors.empty(), "the list of inputs or outputs is NULL");
  Addresses addresses;
  for (const Tensor& tensor : tensors) {
    const Address address = reinterpret_cast<Address>(*pointers++);
    const auto shape = tensor.shape(sizes);
    if (address % 16 || !(address || std::count(shape.begin(), shape.end(), 0))) {
      const char* fault = address ? "' is not aligned to 16 bytes" : "' is NULL";
      throw Error{MODEL_ERROR_ARGUMENT, std::string("the pointer of '") + tensor.facts.name + fault};
    }
    addresses.push_back(address);
  }
  return addresses;
}

}  // namespace

const char* model_error_message() { return latest_error.c_str(); }

const char* model_dim_name(int dim) {
  const Dim* found = find(program().dims, dim);
  return found ? found->name : nullptr;
}

const model_tensor* model_input(int input) {
  const Tensor* found = find(program().inputs, input);
  return found ? &found->facts : nullptr;
}

const model_tensor* model_output(int output) {
  const Tensor* found = find(program().outputs, output);
  return found ? &found->facts : nullptr;
}

model_status model_sizes_of(const int64_t* const* input_shapes, int64_t* sizes) {
  return guarded([&] {
    const auto& inputs = program().inputs;
    require(sizes || program().dims.empty(), "sizes is NULL");
    for (size_t k = 0; k < inputs.size(); ++k) {
      require(input_shapes && (input_shapes[k] || !inputs[k].facts.rank), "the shape of an input is NULL");
    }
    int64_t* next = sizes;
    for (const Dim& dim : program().dims) *next++ = input_shapes[dim.input][dim.axis];
    const Sizes found = checked(sizes);
    for (size_t k = 0; k < inputs.size(); ++k) {
      const auto shape = inputs[k].shape(found);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == input_shapes[k][axis]) continue;
        throw Error{MODEL_ERROR_SIZES, "axis " + std::to_string(axis) + " of input '" + inputs[k].facts.name +
                                           "' must be " + std::to_string(shape[axis].narrow()) + ", got " +
                                           std::to_string(input_shapes[k][axis])};
      }
    }
  });
}

model_status model_input_shape(const int64_t* sizes, int input, int64_t* shape) {
  return write_shape(find(program().inputs, input), sizes, shape);
}

model_status model_output_shape(const int64_t* sizes, int output, int64_t* shape) {
  return write_shape(find(program().outputs, output), sizes, shape);
}

model_status model_workspace_bytes(const int64_t* sizes, size_t* bytes) {
  return guarded([&] {
    require(bytes, "bytes is NULL");
    *bytes = measure_workspace(checked(sizes));
  });
}

model_status model_create(const char* weights_path, model_handle* handle) {
  return guarded([&] {
    require(handle, "handle is NULL");
    *handle = nullptr;
    require(weights_path, "weights_path is NULL");
    *handle = new model_instance(weights_path);
  });
}

void model_destroy(model_handle handle) { delete handle; }

model_status model_run(model_handle handle, const int64_t* sizes, const void* const* inputs,
                       void* const* outputs, void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return guarded([&] {
    require(handle, "handle is NULL");
    const Sizes valid = checked(sizes);
    const size_t needed = measure_workspace(valid);  // So that a call which is refused has queued nothing.
    if (const size_t given = workspace ? workspace_bytes : 0; given < needed) {
      throw Error{MODEL_ERROR_ARGUMENT, "the workspace must have " + std::to_string(needed) + " bytes, got " +
                                            std::to_string(given)};
    }
    require(reinterpret_cast<Address>(workspace) % GRANULE == 0, "the workspace is not aligned to 256 bytes");
    Addresses from = addresses_of(program().inputs, inputs, valid);
    handle->run(valid, std::move(from), addresses_of(program().outputs, outputs, valid), workspace, stream);
  });
}

model_status model_wait(model_handle handle, const void* workspace, cudaStream_t stream) {
  return guarded([&] {
    require(handle, "handle is NULL");
    require(workspace || !Call::arena_start(), "workspace is NULL");
    handle->wait(workspace, stream);
  });
}
