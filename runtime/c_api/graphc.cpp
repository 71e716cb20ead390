#include "runtime/graphc.h"

#include <array>
#include <new>

#include "core/error.h"
#include "runtime/session.h"

namespace graphc {
namespace {

static_assert(GRAPHC_F64 == static_cast<int>(DType::kF64));
static_assert(GRAPHC_DEVICE_AUTO == static_cast<int>(DeviceChoice::kAuto));
static_assert(GRAPHC_BUG == static_cast<int>(ExitStatus::kBug));

// What a GraphcTensorInfo points into.
struct Description {
  std::string name;
  const manifest::TensorSpec* spec;
  std::vector<int64_t> shape;
  std::string shape_text;
};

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

// A fixed buffer, since the failure may be a lack of memory.
thread_local std::array<char, 4096> last_error;

GraphcStatus fail(GraphcStatus status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

template <typename Work>
GraphcStatus guard(Work&& work) noexcept {
  try {
    std::forward<Work>(work)();
    return GRAPHC_OK;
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

template <typename T>
T* non_null(T* pointer, const char* name) {
  if (pointer == nullptr) throw InputError("the argument `{}` is NULL", name);
  return pointer;
}

int64_t below(int64_t value, int64_t count, const char* name) {
  if (value < 0 || value >= count) throw InputError("the {} {} is out of range", name, value);
  return value;
}

Tensor borrow(const GraphcTensor& tensor) {
  const auto dtype = static_cast<DType>(below(tensor.dtype, GRAPHC_F64 + 1, "dtype"));
  if (below(tensor.rank, INT32_MAX, "rank") > 0) non_null(tensor.shape, "tensor->shape");
  std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.rank);
  const auto bytes = static_cast<size_t>(byte_count(dtype, shape));
  if (bytes > 0) non_null(tensor.data, "tensor->data");
  // Tensor would copy misaligned data, and later runs would then miss the caller's changes.
  if (address_of(tensor.data) % byte_width(dtype) != 0) {
    throw InputError("the data is not aligned for {}", to_string(dtype));
  }
  return Tensor::borrow(dtype, std::move(shape),
                        {static_cast<const std::byte*>(tensor.data), bytes}, nullptr);
}

}  // namespace
}  // namespace graphc

using namespace graphc;

struct GraphcModel {
  std::shared_ptr<const Model> model;
  std::array<std::vector<Description>, 3> roles;
};

struct GraphcSession {
  explicit GraphcSession(std::shared_ptr<const Model> model)
      : session(std::move(model)), outputs(session.model().output_names().size()) {}

  Session session;
  mutable std::vector<std::optional<Tensor>> outputs;  // hold the shapes that were handed out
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
    const auto choice = static_cast<DeviceChoice>(below(device, GRAPHC_DEVICE_AUTO + 1, "device"));
    auto loaded = std::make_unique<GraphcModel>();
    loaded->model = Model::load(non_null(folder, "folder"), {choice, ordinal});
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
    const auto& list = non_null(model, "model")->roles[below(role, GRAPHC_STATE + 1, "role")];
    const Description& tensor = list[below(index, std::ssize(list), "index")];
    *non_null(info, "info") = {tensor.name.c_str(),
                               static_cast<GraphcDType>(tensor.spec->dtype),
                               static_cast<int32_t>(tensor.shape.size()),
                               tensor.shape.data(),
                               tensor.shape_text.c_str(),
                               role == GRAPHC_INPUT && !tensor.spec->initial.empty() ? 1 : 0};
  });
}

GraphcStatus graphc_session_create(const GraphcModel* model, GraphcSession** session) {
  return guard([&] {
    *non_null(session, "session") = nullptr;
    *session = std::make_unique<GraphcSession>(non_null(model, "model")->model).release();
  });
}

void graphc_session_free(GraphcSession* session) {
  delete session;
}

GraphcStatus graphc_session_set_input(GraphcSession* session, const char* name,
                                      const GraphcTensor* tensor) {
  return guard([&] {
    non_null(session, "session")
        ->session.set_input(non_null(name, "name"), borrow(*non_null(tensor, "tensor")));
  });
}

GraphcStatus graphc_session_run(GraphcSession* session) {
  return guard([&] {
    for (std::optional<Tensor>& output : non_null(session, "session")->outputs) output.reset();
    session->session.run();
  });
}

GraphcStatus graphc_session_output(const GraphcSession* session, int32_t index,
                                   GraphcTensor* tensor) {
  return guard([&] {
    auto& outputs = non_null(session, "session")->outputs;
    std::optional<Tensor>& output = outputs[below(index, std::ssize(outputs), "index")];
    if (!output) output = session->session.output_view(index);
    *non_null(tensor, "tensor") = {static_cast<GraphcDType>(output->dtype()),
                                   static_cast<int32_t>(output->shape().size()),
                                   output->shape().data(), output->bytes().data()};
  });
}

GraphcStatus graphc_session_reset_states(GraphcSession* session) {
  return guard([&] { non_null(session, "session")->session.reset_states(); });
}
