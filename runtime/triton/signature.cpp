#include "runtime/triton/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace graphc::triton {
namespace {

// In the order of GraphcDType.
constexpr std::array<ElementType, GRAPHC_F64 + 1> kTypes = {{
    {GRAPHC_BOOL, DataType::kBool, "TYPE_BOOL", 1},
    {GRAPHC_I8, DataType::kI8, "TYPE_INT8", 1},
    {GRAPHC_I16, DataType::kI16, "TYPE_INT16", 2},
    {GRAPHC_I32, DataType::kI32, "TYPE_INT32", 4},
    {GRAPHC_I64, DataType::kI64, "TYPE_INT64", 8},
    {GRAPHC_U8, DataType::kU8, "TYPE_UINT8", 1},
    {GRAPHC_U16, DataType::kU16, "TYPE_UINT16", 2},
    {GRAPHC_U32, DataType::kU32, "TYPE_UINT32", 4},
    {GRAPHC_U64, DataType::kU64, "TYPE_UINT64", 8},
    {GRAPHC_F16, DataType::kF16, "TYPE_FP16", 2},
    {GRAPHC_BF16, DataType::kBf16, "TYPE_BF16", 2},
    {GRAPHC_F32, DataType::kF32, "TYPE_FP32", 4},
    {GRAPHC_F64, DataType::kF64, "TYPE_FP64", 8},
}};

std::vector<Port> ports_of(const api::Model& model, GraphcRole role) {
  std::vector<Port> ports;
  for (const GraphcTensorInfo& info : model.describe(role)) {
    const auto index = static_cast<int32_t>(ports.size());
    std::vector<GraphcRange> ranges(info.rank);
    for (int32_t axis = 0; axis < info.rank; ++axis) {
      ranges[axis] = model.axis_range(role, index, axis);
    }
    ports.push_back({info.name, index, kTypes.at(info.dtype),
                     Dims(info.shape, info.shape + info.rank), std::move(ranges), info.shape_text,
                     info.has_default != 0});
  }
  return ports;
}

}  // namespace

std::string to_string(const Dims& dims) {
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

Signature::Signature(const api::Model& model)
    : inputs(ports_of(model, GRAPHC_INPUT)),
      outputs(ports_of(model, GRAPHC_OUTPUT)),
      has_states(!model.describe(GRAPHC_STATE).empty()) {
  try {
    batch = model.batch_range();
  } catch (const api::Failure& failure) {
    why_no_batch = failure.what();
  }
}

const Port* find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found != ports.end() ? &*found : nullptr;
}

}  // namespace graphc::triton
