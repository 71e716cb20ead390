#include "passes/lower/winograd.h"

#include <algorithm>
#include <array>

#include "ir/rewrite.h"
#include "passes/lower/winograd_points.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

using winograd::kFar;
using winograd::kNear;
using winograd::pieces_of;
using winograd::side_of;

constexpr int64_t kPanelWidth = 16;
constexpr int64_t kLongestDilation = 1 << 16;

using Factors = std::array<double, 3>;

// In results.
struct Tile {
  int height;
  int width;

  int64_t positions() const { return int64_t{side_of(height)} * side_of(width); }
};

// Of weights [columns, height, width, channels], where the height may be left out.
struct Taps {
  explicit Taps(const std::vector<int64_t>& shape)
      : columns(shape.front()),
        height(shape.size() == 4 ? static_cast<int>(shape[1]) : 1),
        width(static_cast<int>(shape[shape.size() - 2])),
        channels(shape.back()) {}

  int64_t pieces(Tile tile) const {
    return int64_t{pieces_of(height, tile.height)} * pieces_of(width, tile.width);
  }

  int64_t columns;
  int height;
  int width;
  int64_t channels;
};

// Row i evaluates three taps, as a polynomial, at point i, and the last row at infinity.
std::vector<Factors> tap_transform(int tile) {
  if (tile == 1) return {{1, 0, 0}};
  const std::vector<double> points =
      tile == 2 ? std::vector{0., 1., -1.} : std::vector<double>{0, kNear, -kNear, kFar, -kFar};
  std::vector<Factors> rows;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    rows.push_back({scale, scale * point, scale * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

std::vector<int64_t> transformed_shape(const Taps& taps, Tile tile) {
  return {tile.positions(), ceil_div(taps.columns, kPanelWidth).value(),
          taps.pieces(tile) * taps.channels, kPanelWidth};
}

Tensor transform_taps(const Tensor& weights, Tile tile) {
  using Line = std::array<double, kPanelWidth>;
  const std::vector<Factors> rows = tap_transform(tile.height);
  const std::vector<Factors> columns = tap_transform(tile.width);
  const auto combine = [](const Factors& factors, const Line* three, size_t stride) {
    Line sum;
    for (size_t j = 0; j < sum.size(); ++j) {
      sum[j] = factors[0] * three[0][j] + factors[1] * three[stride][j] +
               factors[2] * three[2 * stride][j];
    }
    return sum;
  };
  const Taps taps(weights.shape());
  Tensor result = Tensor::zeros(DType::kF32, transformed_shape(taps, tile));
  const int64_t depth = result.shape()[2];
  const int64_t lines = result.shape()[1] * depth;
  const int taps_down = tile.height == 1 ? 1 : 3;
  const int pieces_across = pieces_of(taps.width, tile.width);
  const auto* from = weights.data<float>();
  auto* to = result.mutable_data<float>();
  for (int64_t line = 0; line < lines; ++line) {
    std::array<Line, 9> window{};
    const int64_t first = line / depth * kPanelWidth;
    const int64_t piece = line % depth / taps.channels;
    for (int tap = 0; tap < 3 * taps_down; ++tap) {
      const int64_t y = piece / pieces_across * taps_down + tap / 3;
      const int64_t x = piece % pieces_across * 3 + tap % 3;
      if (y >= taps.height || x >= taps.width) continue;
      const float* own = from + (y * taps.width + x) * taps.channels + line % taps.channels;
      for (int64_t j = 0; j < std::min(kPanelWidth, taps.columns - first); ++j) {
        window[tap][j] = own[(first + j) * taps.height * taps.width * taps.channels];
      }
    }
    int64_t position = 0;
    for (const Factors& down : rows) {
      const std::array<Line, 3> partial = {combine(down, window.data(), 3),
                                           combine(down, &window[1], 3),
                                           combine(down, &window[2], 3)};
      for (const Factors& across : columns) {
        std::ranges::transform(combine(across, partial.data(), 1),
                               to + (position++ * lines + line) * kPanelWidth,
                               [](double value) { return static_cast<float>(value); });
      }
    }
  }
  return result;
}

bool is_short_float(DType dtype) {
  return dtype == DType::kF32 || is_half(dtype);
}

// Quantized weights stay compact instead.
bool are_plain_floats(Value taps) {
  if (!is_short_float(taps.dtype()) || !is_made_of_constants(taps)) return false;
  while (taps.is(Op::kCast) || taps.is(Op::kView)) taps = taps.node->operands[0];
  return taps.is(Op::kConstant) && is_float(taps.dtype());
}

bool suits_tiles(const Node& node) {
  if (node.op != Op::kConv || node.device != Device::kHost || node.operands.size() != 2) {
    return false;
  }
  const auto& conv = node.get<attr::Conv>();
  const Value taps = node.operands[1];
  const auto is_one = [](int64_t stride) { return stride == 1; };
  const auto is_short = [](int64_t dilation) { return dilation <= kLongestDilation; };
  return are_plain_floats(taps) && is_short_float(node.type().dtype) && conv.groups == 1 &&
         taps.rank() <= 4 && std::ranges::all_of(conv.strides, is_one) &&
         std::ranges::all_of(conv.dilations, is_short) && taps.type().element_count() != 0 &&
         std::min(taps.size(0).value(), taps.size(-1).value()) >= winograd::kFewestChannels;
}

// Of the taps, about. The direct method skips those that meet only padding.
double share_inside(const Node& conv) {
  const auto& attributes = conv.get<attr::Conv>();
  double share = 1;
  for (int axis = 1; axis + 1 < conv.type().rank(); ++axis) {
    const int64_t taps = conv.operands[1].size(axis).value();
    const int64_t results = std::max<int64_t>(typical_value(conv.value().size(axis)), 1);
    const int64_t dilation = attributes.dilations[axis - 1];
    if (dilation == 1) continue;
    int64_t inside = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t first = tap * dilation - typical_value(attributes.low_pads[axis - 1]);
      const int64_t end = std::min(first + results, typical_value(conv.operands[0].size(axis)));
      inside += std::max<int64_t>(end - std::max<int64_t>(first, 0), 0);
    }
    share *= static_cast<double>(inside) / static_cast<double>(taps * results);
  }
  return share;
}

// In multiplications for each pair of channels. A tile of 1x1 stands for the direct method.
double estimated_cost(const Node& conv, const Taps& taps, Tile tile) {
  // Fetching a weight from memory takes about as long as multiplying by it this many times.
  constexpr double kFetch = 32;
  constexpr double kTransform = 24;  // of one number
  const Value y = conv.value();
  const std::vector<int64_t>& dilations = conv.get<attr::Conv>().dilations;
  const auto along = [&](int axis, int64_t length) {
    const int64_t interleaved = length == 1 ? 1 : dilations[axis - 1];
    return ceil_div(typical_value(y.size(axis)), length * interleaved).value() * interleaved;
  };
  const auto tiles = static_cast<double>(std::max<int64_t>(y.size(0).range().min, 1) *
                                         (y.rank() == 4 ? along(1, tile.height) : 1) *
                                         along(y.rank() - 2, tile.width));
  const auto positions = static_cast<double>(tile.positions());
  const auto pieces = static_cast<double>(taps.pieces(tile));
  const double products = positions * pieces * std::max(tiles, kFetch);
  if (tile.width == 1) return products * share_inside(conv);
  return products +
         kTransform * positions * tiles *
             (pieces / static_cast<double>(taps.columns) + 1 / static_cast<double>(taps.channels));
}

Tile best_tile(const Node& conv) {
  // A small gain is not worth larger weights.
  constexpr double kLeastGain = 1.1;
  const Taps taps(*constant_sizes(conv.operands[1].shape()));
  Tile best = {1, 1};
  double least = estimated_cost(conv, taps, best) / kLeastGain;
  for (const Tile tile : {Tile{2, 2}, Tile{4, 4}, Tile{1, 4}}) {
    if ((tile.height == 1) != (taps.height == 1) ||
        taps.pieces(tile) * taps.channels > winograd::kMostDepth) {
      continue;
    }
    const double cost = estimated_cost(conv, taps, tile);
    if (cost < least) least = cost, best = tile;
  }
  return best;
}

}  // namespace

FunctionRef prepare_winograd(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (!suits_tiles(node)) return std::nullopt;
    const Tile tile = best_tile(node);
    if (tile.width == 1) return std::nullopt;
    // It computes in f32, whatever is stored.
    std::vector<Value> operands = rewriter.operands(node);
    for (Value& operand : operands) operand = builder.cast(operand, DType::kF32);
    operands[1] = stored(builder, operands[1]);
    const auto& taps = operands[1].node->get<attr::Constant>();
    const auto make = [tile](std::span<const Tensor> from) {
      return transform_taps(from[0], tile);
    };
    operands.push_back(builder.constant(
        Tensor::deferred(DType::kF32, transformed_shape(Taps(taps.tensor.shape()), tile),
                         {"winograd " + std::to_string(tile.positions()), {taps.tensor}, make}),
        taps.name + ".winograd"));
    const Type type{DType::kF32, node.type().shape};
    const Node& conv = builder.append(Op::kConv, std::move(operands), {type}, node.attributes);
    return builder.cast(conv.value(), node.type().dtype);
  });
}

}  // namespace graphc
