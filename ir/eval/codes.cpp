// The operators that turn codes into numbers, and numbers into levels.
#include "ir/eval/codes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/support/error.h"
#include "ir/encoding.h"
#include "ir/eval/index_values.h"
#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"
#include "ir/index_map.h"

namespace graphc::eval {
namespace {

int64_t padded_count(const Layout& layout, const Extents& shape) {
  return product(padded_shape({shape.begin(), shape.end()}, layout)).value();
}

Extents offsets_along(Digit::Axis axis, int64_t extent, const Layout& layout, const Shape& shape) {
  IndexValues values(offset_along(axis, coordinates({extent})[0], layout, shape), {extent});
  Extents offsets;
  for (int64_t left = extent; left > 0; left -= kChunk) {
    for (const int64_t offset : values.next(std::min(kChunk, left))) offsets.push_back(offset);
  }
  return offsets;
}

// Calls `visit` with each element's row-major position and its stored one, in square tiles, so that
// both sides use whole cache lines.
template <typename Visitor>
void for_each_place(const Layout& layout, const Extents& shape, int64_t count, Visitor visit) {
  constexpr int64_t kTile = 64;
  if (layout.empty() || count == 0) {
    for (int64_t i = 0; i < count; ++i) visit(i, i);
    return;
  }
  const int64_t depth = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t stride = padded_count(layout, {depth, columns});
  const Extents by_depth = offsets_along(Digit::kDepth, depth, layout, {depth, columns});
  const Extents by_column = offsets_along(Digit::kColumns, columns, layout, {depth, columns});
  const int64_t* across = by_column.data();
  for (int64_t matrix = 0; matrix < count / (depth * columns); ++matrix) {
    for (int64_t top = 0; top < depth; top += kTile) {
      for (int64_t left = 0; left < columns; left += kTile) {
        const int64_t right = std::min(left + kTile, columns);
        for (int64_t k = top; k < std::min(top + kTile, depth); ++k) {
          const int64_t row = (matrix * depth + k) * columns;
          const int64_t start = matrix * stride + by_depth[k];
          for (int64_t n = left; n < right; ++n) visit(row + n, start + across[n]);
        }
      }
    }
  }
}

// Calls `visit` with an unsigned integer that holds a code, and the bits of it that count.
template <typename Visitor>
void with_code(Format format, const Visitor& visit) {
  switch (bits_of(format)) {
    case 2: return visit(uint8_t{}, std::integral_constant<int, 2>{});
    case 4: return visit(uint8_t{}, std::integral_constant<int, 4>{});
    case 8: return visit(uint8_t{}, std::integral_constant<int, 8>{});
    case 16: return visit(uint16_t{}, std::integral_constant<int, 16>{});
    default: return visit(uint32_t{}, std::integral_constant<int, 32>{});
  }
}

template <typename Level>
Tensor looked_up(const Tensor& codes, DType dtype, const std::array<Level, 256>& table) {
  Tensor levels = Tensor::zeros(dtype, codes.shape());
  const auto* from = codes.data<uint8_t>();
  std::transform(from, from + codes.element_count(), levels.mutable_data<Level>(),
                 [&](uint8_t code) { return table[code]; });
  return levels;
}

Tensor levels_of(const Tensor& codes, Format format) {
  const FormatInfo& row = info(format);
  if (row.levels == row.codes) return codes;
  if (row.small_float) {
    std::array<float, 256> table{};
    for (int code = 0; code < 256; ++code) table[code] = small_float_value(code, format);
    return looked_up(codes, row.levels, table);
  }
  const int sign = 1 << (row.bits - 1);
  std::array<int8_t, 256> table{};
  for (int code = 0; code < 2 * sign; ++code) table[code] = (code ^ sign) - sign;
  return looked_up(codes, row.levels, table);
}

}  // namespace

int64_t stored_count(Format format, const Layout& layout, const Extents& shape) {
  const int64_t count = padded_count(layout, shape);
  return bits_of(format) < 8 ? (count * bits_of(format) + 7) / 8 : count;
}

Tensor store_codes(const Tensor& codes, Format format, const Layout& layout) {
  Tensor stored = Tensor::zeros(info(format).codes, {stored_count(format, layout, codes.shape())});
  with_code(format, [&]<typename Code, int kBits>(Code, std::integral_constant<int, kBits>) {
    const auto* from = codes.data<Code>();
    auto* to = stored.mutable_data<Code>();
    for_each_place(layout, codes.shape(), codes.element_count(), [=](int64_t i, uint64_t place) {
      if constexpr (kBits < 8) {
        to[place * kBits / 8] |= (from[i] & ((1 << kBits) - 1)) << (place * kBits % 8);
      } else {
        to[place] = from[i];
      }
    });
  });
  return stored;
}

Tensor load_codes(const Tensor& stored, Format format, const Layout& layout, const Extents& shape) {
  if (stored.element_count() < stored_count(format, layout, shape)) {
    throw InputError("{} holds too few codes", stored.type_string());
  }
  Tensor codes = Tensor::zeros(info(format).codes, shape);
  with_code(format, [&]<typename Code, int kBits>(Code, std::integral_constant<int, kBits>) {
    const auto* from = stored.data<Code>();
    auto* to = codes.mutable_data<Code>();
    for_each_place(layout, shape, codes.element_count(), [=](int64_t i, uint64_t place) {
      if constexpr (kBits < 8) {
        to[i] = (from[place * kBits / 8] >> (place * kBits % 8)) & ((1 << kBits) - 1);
      } else {
        to[i] = from[place];
      }
    });
  });
  return codes;
}

void unpack(const Tensor& stored, const attr::Unpack& attributes, Tensor& result) {
  const Tensor levels = levels_of(
      load_codes(stored, attributes.format, attributes.layout, result.shape()), attributes.format);
  if (levels.dtype() != result.dtype()) return elementwise(Op::kCast, {&levels, 1}, result);
  result = levels;
}

void dequantize(std::span<const Tensor> operands, const attr::Dequantize& attributes,
                Tensor& result) {
  const int64_t columns = result.shape().back();
  const int64_t depth = result.shape()[result.shape().size() - 2];
  const int64_t blocks = (depth + attributes.block - 1) / attributes.block;
  std::vector<float> values(columns);
  std::vector<float> scales(columns);
  std::vector<float> zeros(columns, static_cast<float>(attributes.zero));
  for (int64_t row = 0; row < result.element_count() / columns; ++row) {
    const int64_t start = (row / depth * blocks + row % depth / attributes.block) * columns;
    load(operands[0], row * columns, columns, values.data());
    load(operands[1], start, columns, scales.data());
    if (operands.size() > 2) load(operands[2], start, columns, zeros.data());
    for (int64_t n = 0; n < columns; ++n) values[n] = (values[n] - zeros[n]) * scales[n];
    store(values.data(), result, row * columns, columns);
  }
}

void quantize(const Tensor& steps, const Tensor& zero_points, Tensor& result) {
  const double lowest = Scalar::lowest(result.dtype()).as_double();
  const double highest = Scalar::highest(result.dtype()).as_double();
  const std::vector<float> real = load_all<float>(steps);
  std::vector<int64_t> levels = load_all<int64_t>(zero_points);
  for (size_t i = 0; i < levels.size(); ++i) {
    const double level = std::nearbyint(real[i]) + static_cast<double>(levels[i]);
    levels[i] = static_cast<int64_t>(level > lowest ? std::min(level, highest) : lowest);
  }
  store(levels.data(), result, 0, result.element_count());
}

}  // namespace graphc::eval
