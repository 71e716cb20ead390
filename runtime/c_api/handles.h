// What the C API's files share: the model's handle, and turning exceptions into statuses.
#pragma once

#include <array>

#include "core/support/error.h"
#include "runtime/include/graphc.h"
#include "runtime/model/model.h"
#include "runtime/session/tensor_view.h"

namespace graphc::c_api {

// What a GraphcTensorInfo points into.
struct Description {
  std::string name;
  const manifest::TensorSpec* spec;
  std::vector<int64_t> shape;
  std::string shape_text;
};

// Keeps the message of the exception that is being handled, for graphc_last_error().
GraphcStatus report_exception() noexcept;

template <typename Work>
GraphcStatus guard(Work&& work) noexcept {
  try {
    std::forward<Work>(work)();
    return GRAPHC_OK;
  } catch (...) {
    return report_exception();
  }
}

template <typename T>
T* non_null(T* pointer, const char* name) {
  if (pointer == nullptr) throw InputError("the argument `{}` is NULL", name);
  return pointer;
}

inline int64_t below(int64_t value, int64_t count, const char* name) {
  if (value < 0 || value >= count) throw InputError("the {} {} is out of range", name, value);
  return value;
}

inline Device device_of(GraphcMemory memory) {
  return below(memory, GRAPHC_MEMORY_DEVICE + 1, "memory") == GRAPHC_MEMORY_HOST ? Device::kHost
                                                                                 : Device::kCuda;
}

inline DeviceChoice choice_of(GraphcDevice device) {
  return static_cast<DeviceChoice>(below(device, GRAPHC_DEVICE_AUTO + 1, "device"));
}

// Checks all that the tensor says of itself.
TensorView view_of(const GraphcTensor& tensor);

}  // namespace graphc::c_api

struct GraphcModel {
  std::shared_ptr<graphc::Model> model;
  std::array<std::vector<graphc::c_api::Description>, 3> roles;
};
