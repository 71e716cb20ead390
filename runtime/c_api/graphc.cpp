// Errors, models and buffers.
#include <new>

#include "runtime/c_api/handles.h"
#include "runtime/model/batch_axis.h"

namespace graphc::c_api {
namespace {

static_assert(GRAPHC_F64 == static_cast<int>(DType::kF64));
static_assert(GRAPHC_DEVICE_AUTO == static_cast<int>(DeviceChoice::kAuto));
static_assert(GRAPHC_BUG == static_cast<int>(ExitStatus::kBug));

std::vector<Description> describe(const std::vector<manifest::TensorSpec>& specs) {
  std::vector<Description> descriptions;
  for (const manifest::TensorSpec& spec : specs) {
    descriptions.push_back({spec.name, &spec, {}, to_string(spec.shape)});
    for (const Size size : spec.shape) {
      descriptions.back().shape.push_back(size.constant().value_or(-1));
    }
  }
  return descriptions;
}

const Description& description_of(const GraphcModel* model, GraphcRole role, int32_t index) {
  const auto& list = non_null(model, "model")->roles[below(role, GRAPHC_STATE + 1, "role")];
  return list[below(index, std::ssize(list), "index")];
}

// A fixed buffer, since the failure may be a lack of memory.
thread_local std::array<char, 4096> last_error;

GraphcStatus fail(GraphcStatus status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

}  // namespace

GraphcStatus report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return fail(static_cast<GraphcStatus>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return fail(GRAPHC_ENVIRONMENT, "out of host memory");
  } catch (const std::exception& error) {
    return fail(GRAPHC_BUG, error.what());
  } catch (...) {
    return fail(GRAPHC_BUG, "an unknown exception");
  }
}

TensorView view_of(const GraphcTensor& tensor) {
  const auto dtype = static_cast<DType>(below(tensor.dtype, GRAPHC_F64 + 1, "dtype"));
  if (below(tensor.rank, INT32_MAX, "rank") > 0) non_null(tensor.shape, "tensor->shape");
  TensorView view{dtype,
                  {tensor.shape, tensor.shape + tensor.rank},
                  address_of(tensor.data),
                  device_of(tensor.memory)};
  if (view.region().bytes > 0) non_null(tensor.data, "tensor->data");
  if (view.address % byte_width(dtype) != 0) {
    throw InputError("the data is not aligned for {}", to_string(dtype));
  }
  return view;
}

}  // namespace graphc::c_api

using namespace graphc;
using namespace graphc::c_api;

struct GraphcBuffer {
  Memory memory;
};

const char* graphc_last_error() {
  return last_error.data();
}

const char* graphc_version() {
  return GRAPHC_VERSION;
}

GraphcStatus graphc_model_load(const char* folder, GraphcDevice device, int32_t ordinal,
                               GraphcModel** model) {
  return guard([&] {
    *non_null(model, "model") = nullptr;
    auto loaded = std::make_unique<GraphcModel>();
    loaded->model = Model::load(non_null(folder, "folder"), {choice_of(device), ordinal});
    const manifest::Manifest& manifest = loaded->model->manifest();
    loaded->roles = {describe(manifest.inputs), describe(manifest.outputs),
                     describe(manifest.states)};
    for (size_t index = 0; index < manifest.outputs.size(); ++index) {
      loaded->roles[GRAPHC_OUTPUT][index].name = loaded->model->output_names()[index];
    }
    *model = loaded.release();
  });
}

void graphc_model_free(GraphcModel* model) {
  delete model;
}

const char* graphc_model_device(const GraphcModel* model) {
  return model != nullptr ? model->model->device_name().data() : "";
}

int32_t graphc_model_count(const GraphcModel* model, GraphcRole role) {
  if (model == nullptr || static_cast<size_t>(role) >= model->roles.size()) return 0;
  return static_cast<int32_t>(model->roles[role].size());
}

GraphcStatus graphc_model_describe(const GraphcModel* model, GraphcRole role, int32_t index,
                                   GraphcTensorInfo* info) {
  return guard([&] {
    const Description& tensor = description_of(model, role, index);
    *non_null(info, "info") = {tensor.name.c_str(),
                               static_cast<GraphcDType>(tensor.spec->dtype),
                               static_cast<int32_t>(tensor.shape.size()),
                               tensor.shape.data(),
                               tensor.shape_text.c_str(),
                               role == GRAPHC_INPUT && !tensor.spec->initial.empty() ? 1 : 0};
  });
}

GraphcStatus graphc_model_axis_range(const GraphcModel* model, GraphcRole role, int32_t index,
                                     int32_t axis, GraphcRange* range) {
  return guard([&] {
    const Shape& shape = description_of(model, role, index).spec->shape;
    const Range sizes = shape[below(axis, std::ssize(shape), "axis")].range();
    *non_null(range, "range") = {std::max<int64_t>(sizes.min, 0), sizes.max};
  });
}

GraphcStatus graphc_model_batch_range(const GraphcModel* model, GraphcRange* range) {
  return guard([&] {
    const Range sizes = batch_range(non_null(model, "model")->model->manifest());
    *non_null(range, "range") = {sizes.min, sizes.max};
  });
}

GraphcStatus graphc_model_replace_weights(GraphcModel* model, const char* folder) {
  return guard(
      [&] { non_null(model, "model")->model->replace_weights(non_null(folder, "folder")); });
}

GraphcStatus graphc_buffer_create(const GraphcModel* model, GraphcMemory memory, size_t bytes,
                                  GraphcBuffer** buffer) {
  return guard([&] {
    *non_null(buffer, "buffer") = nullptr;
    const Gpu* gpu = non_null(model, "model")->model->gpu();
    const Device device = device_of(memory);
    if (gpu == nullptr && device == Device::kCuda) {
      throw InputError("the artifact is for the CPU, so there is no device memory");
    }
    const int64_t size = below(static_cast<int64_t>(bytes), int64_t{1} << 60, "size");
    auto made = std::make_unique<GraphcBuffer>();
    in_context(gpu, [&] { made->memory = Memory(gpu, device, size); });
    *buffer = made.release();
  });
}

void graphc_buffer_free(GraphcBuffer* buffer) {
  delete buffer;
}

void* graphc_buffer_data(const GraphcBuffer* buffer) {
  return buffer != nullptr ? to_pointer(buffer->memory.address()) : nullptr;
}
