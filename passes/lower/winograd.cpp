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

constexpr int64_t kPanelWidth = 16;

using Factors = std::array<double, 3>;

// Row i evaluates three taps, as a polynomial, at point i, and the last row at infinity.
std::vector<Factors> tap_transform(int tile) {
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

std::vector<int64_t> transformed_shape(const Tensor& taps, int tile) {
  return {int64_t{tile + 2} * (tile + 2), ceil_div(taps.shape()[0], kPanelWidth).value(),
          taps.shape()[3], kPanelWidth};
}

Tensor transform_taps(const Tensor& taps, int tile) {
  using Line = std::array<double, kPanelWidth>;
  const std::vector<Factors> rows = tap_transform(tile);
  const auto combine = [](const Factors& factors, const Line* three, size_t stride) {
    Line sum;
    for (size_t j = 0; j < sum.size(); ++j) {
      sum[j] = factors[0] * three[0][j] + factors[1] * three[stride][j] +
               factors[2] * three[2 * stride][j];
    }
    return sum;
  };
  Tensor result = Tensor::zeros(DType::kF32, transformed_shape(taps, tile));
  const int64_t columns = taps.shape()[0];
  const int64_t channels = taps.shape()[3];
  const int64_t lines = result.shape()[1] * channels;
  const auto* from = taps.data<float>();
  auto* to = result.mutable_data<float>();
  for (int64_t line = 0; line < lines; ++line) {
    std::array<Line, 9> window{};
    const int64_t first = line / channels * kPanelWidth;
    for (int64_t j = 0; j < std::min(kPanelWidth, columns - first); ++j) {
      for (int tap = 0; tap < 9; ++tap) {
        window[tap][j] = from[((first + j) * 9 + tap) * channels + line % channels];
      }
    }
    int64_t position = 0;
    for (const Factors& down : rows) {
      const std::array<Line, 3> partial = {combine(down, window.data(), 3),
                                           combine(down, &window[1], 3),
                                           combine(down, &window[2], 3)};
      for (const Factors& across : rows) {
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

bool is_eligible(const Node& node) {
  if (node.op != Op::kConv || node.device != Device::kHost || node.operands.size() != 2) {
    return false;
  }
  const auto& conv = node.get<attr::Conv>();
  const Value taps = node.operands[1];
  const std::vector<int64_t> ones = {1, 1};
  return are_plain_floats(taps) && is_short_float(node.type().dtype) && conv.groups == 1 &&
         conv.strides == ones && conv.dilations == ones && taps.size(1) == 3 && taps.size(2) == 3 &&
         std::min(taps.size(0).value(), taps.size(3).value()) >= winograd::kFewestChannels &&
         taps.size(3).value() <= winograd::kMostChannels;
}

// In multiplications for each pair of channels. A tile of 1 stands for the direct method.
double estimated_cost(const Node& conv, int64_t tile) {
  // Fetching a weight from memory takes about as long as multiplying by it this many times.
  constexpr double kFetch = 32;
  constexpr double kTransform = 24;  // of one number
  const Value y = conv.value();
  const auto along = [&](int axis) { return (typical_value(y.size(axis)) + tile - 1) / tile; };
  const auto tiles =
      static_cast<double>(std::max<int64_t>(y.size(0).range().min, 1) * along(1) * along(2));
  const auto positions = static_cast<double>((tile + 2) * (tile + 2));
  const double products = positions * std::max(tiles, kFetch);
  if (tile == 1) return products;
  const auto share = [](Size channels) { return 1 / static_cast<double>(channels.value()); };
  return products +
         kTransform * positions * tiles * (share(y.size(3)) + share(conv.operands[1].size(3)));
}

}  // namespace

FunctionRef prepare_winograd(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    if (!is_eligible(node)) return std::nullopt;
    int tile = 1;
    for (const int larger : {2, 4}) {
      if (estimated_cost(node, larger) < estimated_cost(node, tile)) tile = larger;
    }
    if (tile == 1) return std::nullopt;
    // It computes in f32, whatever is stored.
    std::vector<Value> operands = rewriter.operands(node);
    for (Value& operand : operands) operand = builder.cast(operand, DType::kF32);
    operands[1] = stored(builder, operands[1]);
    const auto& taps = operands[1].node->get<attr::Constant>();
    const auto make = [tile](std::span<const Tensor> from) {
      return transform_taps(from[0], tile);
    };
    operands.push_back(builder.constant(
        Tensor::deferred(DType::kF32, transformed_shape(taps.tensor, tile),
                         {"winograd " + std::to_string(tile), {taps.tensor}, make}),
        taps.name + ".winograd"));
    const Type type{DType::kF32, node.type().shape};
    const Node& conv = builder.append(Op::kConv, std::move(operands), {type}, node.attributes);
    return builder.cast(conv.value(), node.type().dtype);
  });
}

}  // namespace graphc
