#include "ir/import/fx/archive/stored_tensor.h"

#include <cstring>
#include <functional>
#include <utility>

#include "core/support/error.h"

namespace graphc::fx {
namespace {

std::vector<int64_t> row_major_strides(const std::vector<int64_t>& sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * sizes[axis - 1];
  }
  return strides;
}

// The bytes from the first element to the last.
std::span<const std::byte> covered_bytes(const StoredTensor& tensor) {
  if (byte_count(tensor.dtype, tensor.sizes) == 0) return {};
  const int64_t width = byte_width(tensor.dtype);
  bool valid = tensor.offset >= 0 && tensor.strides.size() == tensor.sizes.size();
  int64_t last = tensor.offset;
  for (size_t axis = 0; valid && axis < tensor.sizes.size(); ++axis) {
    int64_t reach = 0;
    valid = tensor.strides[axis] >= 0 &&
            !__builtin_mul_overflow(tensor.sizes[axis] - 1, tensor.strides[axis], &reach) &&
            !__builtin_add_overflow(last, reach, &last);
  }
  if (valid && tensor.storage.size() == 0) {
    throw InputError("it has no data; the model was saved with fake or meta tensors");
  }
  if (!valid || last >= static_cast<int64_t>(tensor.storage.size()) / width) {
    throw InputError("its sizes and strides do not fit its {} stored bytes", tensor.storage.size());
  }
  return tensor.storage.bytes.subspan(tensor.offset * width, (last - tensor.offset + 1) * width);
}

bool is_row_major(const StoredTensor& tensor) {
  const std::vector<int64_t> expected = row_major_strides(tensor.sizes);
  for (size_t axis = 0; axis < expected.size(); ++axis) {
    if (tensor.sizes[axis] > 1 && tensor.strides[axis] != expected[axis]) return false;
  }
  return true;
}

Tensor gather_elements(const StoredTensor& tensor, const std::byte* first) {
  Tensor dense = Tensor::zeros(tensor.dtype, tensor.sizes);
  const int64_t width = byte_width(tensor.dtype);
  const int64_t count = dense.element_count();
  std::vector<int64_t> coordinates(tensor.sizes.size());
  int64_t position = 0;
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(dense.mutable_data() + i * width, first + position * width, width);
    for (size_t axis = coordinates.size(); axis-- > 0;) {
      if (++coordinates[axis] < tensor.sizes[axis]) {
        position += tensor.strides[axis];
        break;
      }
      position -= (tensor.sizes[axis] - 1) * tensor.strides[axis];
      coordinates[axis] = 0;
    }
  }
  return dense;
}

}  // namespace

StoredTensor StoredTensor::from(const Tensor& tensor) {
  const bool is_empty = tensor.element_count() == 0;
  return {.dtype = tensor.dtype(),
          .sizes = tensor.shape(),
          .strides = is_empty ? tensor.shape() : row_major_strides(tensor.shape()),
          .storage = {tensor.bytes(), std::make_shared<Tensor>(tensor)}};
}

Tensor StoredTensor::load() const {
  if (!problem.empty()) throw InputError("{}", problem);
  const std::span<const std::byte> bytes = covered_bytes(*this);
  if (bytes.empty()) return Tensor::zeros(dtype, sizes);
  if (is_row_major(*this)) return Tensor::borrow(dtype, sizes, bytes, storage.owner);
  return gather_elements(*this, bytes.data());
}

int64_t StoredTensor::copied_bytes() const {
  const bool is_borrowed = !problem.empty() || covered_bytes(*this).empty() || is_row_major(*this);
  return is_borrowed ? 0 : byte_count(dtype, sizes);
}

StoredTensor StoredTensor::as_pairs() const {
  StoredTensor pairs = *this;
  const auto double_it = [](int64_t& value) {
    if (__builtin_add_overflow(value, value, &value)) value = -1;  // load() refuses that
  };
  for (int64_t& stride : pairs.strides) double_it(stride);
  double_it(pairs.offset);
  pairs.sizes.push_back(2);
  pairs.strides.push_back(1);
  return pairs;
}

bool StoredTensor::same_window(const StoredTensor& other) const {
  return storage.bytes.data() == other.storage.bytes.data() && dtype == other.dtype &&
         offset == other.offset && sizes == other.sizes && strides == other.strides;
}

bool StoredTensor::may_overlap(const StoredTensor& other) const {
  if (storage.size() == 0 || storage.bytes.data() != other.storage.bytes.data()) return false;
  const auto mine = covered_bytes(*this);
  const auto theirs = covered_bytes(other);
  return !mine.empty() && !theirs.empty() && mine.data() < theirs.data() + theirs.size() &&
         theirs.data() < mine.data() + mine.size();
}

std::optional<DType> parse_complex_part(std::string_view name) {
  if (name == "complex32") return DType::kF16;
  if (name == "complex64" || name == "complexfloat") return DType::kF32;
  if (name == "complex128" || name == "complexdouble") return DType::kF64;
  return std::nullopt;
}

std::optional<DType> parse_torch_dtype(std::string_view name) {
  using enum DType;
  static constexpr std::pair<std::string_view, DType> kNames[] = {
      {"bool", kBool},  {"int8", kI8},       {"int16", kI16},   {"int32", kI32},
      {"int64", kI64},  {"uint8", kU8},      {"uint16", kU16},  {"uint32", kU32},
      {"uint64", kU64}, {"float16", kF16},   {"float32", kF32}, {"float64", kF64},
      {"short", kI16},  {"bfloat16", kBF16}, {"int", kI32},     {"long", kI64},
      {"half", kF16},   {"float", kF32},     {"double", kF64},  {"byte", kU8},
      {"char", kI8},
  };
  for (const auto& [text, dtype] : kNames) {
    if (text == name) return dtype;
  }
  return std::nullopt;
}

}  // namespace graphc::fx
