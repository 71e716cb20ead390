#include "runtime/c_api/handles.h"
#include "runtime/include/graphc_dlpack.h"

using namespace graphc;
using namespace graphc::c_api;

namespace {

constexpr uint8_t kBoolCode = 6;  // kDLBool, which came with DLPack 0.8

DLDataType dlpack_type(DType dtype) {
  uint8_t code = is_signed_integer(dtype) ? kDLInt : kDLUInt;
  if (is_float(dtype)) code = dtype == DType::kBF16 ? kDLBfloat : kDLFloat;
  if (dtype == DType::kBool) code = kBoolCode;
  return {code, static_cast<uint8_t>(8 * byte_width(dtype)), 1};
}

GraphcDType graphc_type(DLDataType given) {
  for (int index = 0; index <= GRAPHC_F64; ++index) {
    const DLDataType type = dlpack_type(static_cast<DType>(index));
    if (type.code == given.code && type.bits == given.bits && given.lanes == 1) {
      return static_cast<GraphcDType>(index);
    }
  }
  throw InputError("graphc has no type for DLPack's code {} with {} bits and {} lanes", given.code,
                   given.bits, given.lanes);
}

DLDevice dlpack_device(const Model& model) {
  if (model.gpu() == nullptr) return {kDLCPU, 0};
  return {model.gpu()->driver().is_simulator() ? kDLExtDev : kDLCUDA, model.gpu()->ordinal()};
}

GraphcMemory memory_of(const Model& model, DLDevice given) {
  if (given.device_type == kDLCPU || given.device_type == kDLCUDAHost) return GRAPHC_MEMORY_HOST;
  const DLDevice own = dlpack_device(model);
  if (given.device_type == own.device_type && given.device_id == own.device_id) {
    return GRAPHC_MEMORY_DEVICE;
  }
  throw InputError(
      "the tensor is on DLPack's device {} of type {}, but the model is on {} {}; move it there, "
      "or "
      "to the host",
      given.device_id, static_cast<int>(given.device_type), model.device_name(), own.device_id);
}

// An axis of one element may have any stride, and so may every axis of an empty tensor.
void require_dense(const TensorView& view, const int64_t* strides) {
  if (strides == nullptr || view.region().bytes == 0) return;
  int64_t expected = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; expected *= view.shape[axis]) {
    if (view.shape[axis] == 1 || strides[axis] == expected) continue;
    throw InputError(
        "the tensor {} is not dense and row-major: axis {} has the stride {}, not {}; "
        "make it contiguous",
        type_string(view), axis, strides[axis], expected);
  }
}

}  // namespace

GraphcStatus graphc_tensor_from_dlpack(const GraphcModel* model, const DLTensor* source,
                                       GraphcTensor* tensor) {
  return guard([&] {
    const DLTensor& given = *non_null(source, "source");
    const GraphcTensor result = {graphc_type(given.dtype), given.ndim, given.shape,
                                 to_pointer(address_of(given.data) + given.byte_offset),
                                 memory_of(*non_null(model, "model")->model, given.device)};
    require_dense(view_of(result), given.strides);
    *non_null(tensor, "tensor") = result;
  });
}

GraphcStatus graphc_tensor_to_dlpack(const GraphcModel* model, const GraphcTensor* source,
                                     DLTensor* tensor) {
  return guard([&] {
    const TensorView view = view_of(*non_null(source, "source"));
    const DLDevice own = dlpack_device(*non_null(model, "model")->model);
    *non_null(tensor, "tensor") = {to_pointer(view.address),
                                   view.device == Device::kCuda ? own : DLDevice{kDLCPU, 0},
                                   source->rank,
                                   dlpack_type(view.dtype),
                                   const_cast<int64_t*>(source->shape),
                                   nullptr,
                                   0};
  });
}
