#include "ir/eval/lanes.h"

#include "core/tensor/half.h"

namespace graphc::eval {
namespace {

template <typename From, typename To, typename Convert>
void convert(const From* from, int64_t count, To* to, const Convert& one) {
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign.
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(one(from[i]));
}

template <typename From, typename To>
void convert(const From* from, int64_t count, To* to) {
  convert(from, count, to, [](From value) { return value; });
}

// Scalar::cast rounds to a narrow float by way of double, but for a signed integer to f32.
template <typename Lane>
float to_single(Lane value) {
  return static_cast<float>(static_cast<double>(value));
}

template <typename Lane>
void store_integers(const Lane* lanes, Tensor& tensor, int64_t start, int64_t count) {
  if constexpr (std::is_floating_point_v<Lane>) {
    for (int64_t i = 0; i < count; ++i) {
      tensor.set(start + i, Scalar::from_double(tensor.dtype(), lanes[i]));
    }
  } else {
    switch (byte_width(tensor.dtype())) {
      case 1: return convert(lanes, count, tensor.mutable_data<uint8_t>() + start);
      case 2: return convert(lanes, count, tensor.mutable_data<uint16_t>() + start);
      case 4: return convert(lanes, count, tensor.mutable_data<uint32_t>() + start);
      default: return convert(lanes, count, tensor.mutable_data<uint64_t>() + start);
    }
  }
}

}  // namespace

template <typename Lane>
void load(const Tensor& tensor, int64_t start, int64_t count, Lane* lanes) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return convert(tensor.data<uint8_t>() + start, count, lanes,
                     [](uint8_t byte) { return byte != 0; });
    case DType::kI8: return convert(tensor.data<int8_t>() + start, count, lanes);
    case DType::kI16: return convert(tensor.data<int16_t>() + start, count, lanes);
    case DType::kI32: return convert(tensor.data<int32_t>() + start, count, lanes);
    case DType::kI64: return convert(tensor.data<int64_t>() + start, count, lanes);
    case DType::kU8: return convert(tensor.data<uint8_t>() + start, count, lanes);
    case DType::kU16: return convert(tensor.data<uint16_t>() + start, count, lanes);
    case DType::kU32: return convert(tensor.data<uint32_t>() + start, count, lanes);
    case DType::kU64: return convert(tensor.data<uint64_t>() + start, count, lanes);
    case DType::kF16:
      return convert(tensor.data<uint16_t>() + start, count, lanes,
                     [](uint16_t bits) { return half_to_float(bits); });
    case DType::kBF16:
      return convert(tensor.data<uint16_t>() + start, count, lanes,
                     [](uint16_t bits) { return bfloat_to_float(bits); });
    case DType::kF32: return convert(tensor.data<float>() + start, count, lanes);
    case DType::kF64: return convert(tensor.data<double>() + start, count, lanes);
  }
}

template <typename Lane>
void store(const Lane* lanes, Tensor& tensor, int64_t start, int64_t count) {
  switch (tensor.dtype()) {
    case DType::kBool:
      return convert(lanes, count, tensor.mutable_data<uint8_t>() + start,
                     [](Lane value) { return value != 0; });
    case DType::kF16:
      return convert(lanes, count, tensor.mutable_data<uint16_t>() + start,
                     [](Lane value) { return float_to_half(to_single(value)); });
    case DType::kBF16:
      return convert(lanes, count, tensor.mutable_data<uint16_t>() + start,
                     [](Lane value) { return float_to_bfloat(to_single(value)); });
    case DType::kF32:
      return convert(lanes, count, tensor.mutable_data<float>() + start, [](Lane value) {
        return std::is_unsigned_v<Lane> ? to_single(value) : static_cast<float>(value);
      });
    case DType::kF64: return convert(lanes, count, tensor.mutable_data<double>() + start);
    default: return store_integers(lanes, tensor, start, count);
  }
}

template void load(const Tensor&, int64_t, int64_t, float*);
template void load(const Tensor&, int64_t, int64_t, double*);
template void load(const Tensor&, int64_t, int64_t, int64_t*);
template void load(const Tensor&, int64_t, int64_t, uint64_t*);
template void store(const float*, Tensor&, int64_t, int64_t);
template void store(const double*, Tensor&, int64_t, int64_t);
template void store(const int64_t*, Tensor&, int64_t, int64_t);
template void store(const uint64_t*, Tensor&, int64_t, int64_t);

}  // namespace graphc::eval
