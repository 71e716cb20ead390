#include "passes/lower/legalize.h"

#include <numeric>

#include "ir/casts.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/analysis/bisect.h"
#include "passes/weights/recipe.h"

namespace graphc {
namespace {

// On the GPU, groups with fewer output channels than a tensor-core tile is wide are summed
// directly. The host has vectors for that only in a depthwise convolution.
constexpr int64_t kNarrowestGroup = 8;
// A kernel tests each piece of a concatenation in turn, and takes each as an argument.
constexpr size_t kMostPieces = 32;

// Whether the device has a template for the product's types.
bool has_matmul(const Node& product) {
  const DType left = product.operands[0].dtype();
  if (left == DType::kF32 || is_half(left)) return true;
  const bool has_levels =
      product.type().dtype == DType::kI32 && product.operands[1].dtype() == DType::kI8;
  return has_levels && (product.device == Device::kHost ? left == DType::kU8 : is_byte(left));
}

Value sum_of_products(Builder& builder, Value a, Value b, const std::vector<int>& axes,
                      DType result) {
  const DType wide = is_half(result) ? DType::kF32 : result;
  const Value products = builder.mul(builder.cast(a, wide), builder.cast(b, wide));
  return builder.cast(builder.reduce(Op::kAdd, products, axes), result);
}

std::optional<Value> legalize_matmul(Builder& builder, const Node& matmul, Value a, Value b) {
  if (has_matmul(matmul) && a.size(-1) != 1 && b.size(-1) != 1) return std::nullopt;
  Shape shape = a.shape();
  shape.insert(shape.end() - 1, b.size(-1));
  return sum_of_products(
      builder, builder.broadcast_to(builder.unsqueeze(a, -2), shape),
      builder.broadcast_to(builder.unsqueeze(builder.move_axis(b, -1, -2), -3), shape), {-1},
      matmul.type().dtype);
}

// A constant amount keeps the padded size a simple expression.
Size padding_for(Size overhang, Size span) {
  const auto suffices = [&](int64_t amount) { return provably_less_equal(overhang, amount); };
  if (!span.is_constant() || span.value() < 1 || !suffices(span.value() - 1))
    return max(overhang, 0);
  return last_passing(span.value() - 1, -1, suffices);
}

// [N, output..., kernel..., C]. `more_channels` are zeros.
Value sliding_windows(Builder& builder, const Node& conv, Value x, const Shape& weight,
                      Size more_channels = 0) {
  const auto& attributes = conv.get<attr::Conv>();
  const size_t axes = attributes.strides.size();
  std::vector<Size> low(axes + 2);
  std::vector<Size> high(axes + 2);
  Shape shape = conv.type().shape;
  shape.pop_back();
  for (size_t axis = 1; axis <= axes; ++axis) {
    const Size span = (weight[axis] - 1) * attributes.dilations[axis - 1] + 1;
    const Size reach = (shape[axis] - 1) * attributes.strides[axis - 1] + span;
    low[axis] = attributes.low_pads[axis - 1];
    high[axis] = padding_for(reach - low[axis] - x.shape()[axis], span);
    shape.push_back(weight[axis]);
  }
  high.back() = more_channels;
  shape.push_back(x.size(-1) + more_channels);
  const Value padded = builder.pad(x, low, high, Scalar::from_int(x.dtype(), 0));
  return builder.view(padded, shape, [&](const std::vector<Size>& at) {
    std::vector<Size> source = {at.front()};
    for (size_t axis = 0; axis < axes; ++axis) {
      source.push_back(at[1 + axis] * attributes.strides[axis] +
                       at[1 + axes + axis] * attributes.dilations[axis]);
    }
    source.push_back(at.back());
    return source;
  });
}

// Neighbouring threads take neighbouring output channels.
Value direct_convolution(Builder& builder, const Node& conv, Value windows, Value weight) {
  const int axes = weight.rank() - 2;
  const Size channels = weight.size(-1);
  const Size per_group = floor_div(weight.size(0), conv.get<attr::Conv>().groups);
  Shape shape = conv.type().shape;  // [N, output..., O, kernel..., C/groups]
  shape.insert(shape.end(), weight.shape().begin() + 1, weight.shape().end());
  const Value inputs = builder.view(windows, shape, [&](std::vector<Size> at) {
    at.back() += floor_div(at[axes + 1], per_group) * channels;
    at.erase(at.begin() + axes + 1);
    return at;
  });
  Value moved = builder.move_axis(weight, 0, -1);
  // --precision leaves a weight under a cast.
  const bool is_rounded = is_half(weight.dtype()) && is_made_of_constants(moved);
  if (is_weight(moved) || is_rounded) moved = stored(builder, moved);
  const Value taps = builder.view(moved, shape, [&](const std::vector<Size>& at) {
    std::vector<Size> source(at.begin() + axes + 2, at.end());
    source.push_back(at[axes + 1]);
    return source;
  });
  std::vector<int> summed(axes + 1);
  std::iota(summed.begin(), summed.end(), axes + 2);
  return sum_of_products(builder, inputs, taps, summed, conv.type().dtype);
}

// Whether the windows are rows of a channels-first image, with no padding, as ViT's patches are.
bool reads_planes(Value windows) {
  constexpr int64_t kShortestRun = 4;
  if (!windows.is(Op::kView) || windows.node->operands[0].is(Op::kPad)) return false;
  const auto strided = as_strided(windows.node->get<attr::IndexMap>().expression, windows.shape());
  return strided && strided->strides[windows.rank() - 2] == 1 &&
         provably_less_equal(kShortestRun, windows.size(-2));
}

// Whether the GPU's tensor cores take several narrow groups as one matmul, each group's channels
// being one vector.
bool merges_groups(const Node& conv, Value weight) {
  const int64_t groups = conv.get<attr::Conv>().groups;
  const int64_t columns = floor_div(weight.size(0), groups).constant().value_or(0);
  const int64_t channels = weight.size(-1).constant().value_or(0);
  return conv.device == Device::kCuda && byte_width(weight.dtype()) < 4 && has_matmul(conv) &&
         (columns == 2 || columns == 4 || columns == 8) && groups % (16 / columns) == 0 &&
         (channels == 2 || channels == 4 || channels == 8);
}

// Whether the host had better write a view of an image out once than work it out for every tap.
bool is_slow_to_read(const Node& conv, Value x, Value weight) {
  constexpr int64_t kLeastElements = 16384;  // that are worth a launch
  constexpr int64_t kFewChannels = 4;
  constexpr int64_t kFewProducts = 4096;  // of a tap, beside which its address costs much
  bool overlaps = false;
  for (int axis = 1; axis + 1 < x.rank(); ++axis) {
    overlaps |= provably_less(conv.get<attr::Conv>().strides[axis - 1], weight.size(axis));
  }
  if (conv.device != Device::kHost || !overlaps || !x.is(Op::kView) || is_reshape(*x.node) ||
      typical_value(x.type().element_count()) < kLeastElements) {
    return false;
  }
  if (provably_less_equal(x.size(-1), kFewChannels)) return true;
  const Size position = x.node->get<attr::IndexMap>().expression;
  const auto along = linear_in(position, coordinates(x.shape()).back());
  return !along || along->coefficient != 1 ||
         (!as_strided(position, x.shape()) &&
          provably_less_equal(weight.size(0) * x.size(-1), kFewProducts));
}

Value legalize_convolution(Builder& builder, const Node& conv, Value x, Value weight) {
  const int64_t groups = conv.get<attr::Conv>().groups;
  if (groups == 1 && is_slow_to_read(conv, x, weight)) {
    const attr::Pad nothing{Shape(x.rank()), Scalar::from_int(x.dtype(), 0)};
    x = builder.append(Op::kPad, {x}, {x.type()}, nothing).value();
  }
  Value windows = sliding_windows(builder, conv, x, weight.shape());
  const Size columns = floor_div(weight.size(0), groups);
  int64_t narrowest = groups > 1 && conv.device == Device::kCuda ? kNarrowestGroup : 2;
  // The host's matmul can take its vectors along the channels.
  if (groups == 1 && conv.device == Device::kHost && x.dtype() == DType::kF32 &&
      exact_quotient(x.size(-1), 16))
    narrowest = 1;
  const bool merges = merges_groups(conv, weight);
  if (!merges && (!has_matmul(conv) || provably_less(columns, narrowest))) {
    // Padded as bytes, the windows are guarded loads and no more.
    if (x.is(Op::kCast) && is_byte(x.node->operands[0].dtype())) {
      windows = sliding_windows(builder, conv, x.node->operands[0], weight.shape());
    }
    return direct_convolution(builder, conv, windows, weight);
  }
  if (groups == 1 && reads_planes(windows)) {
    windows = builder.move_axis(windows, -1, weight.rank() - 1);
    weight = builder.move_axis(weight, -1, 1);
  } else if (groups == 1 && x.size(-1) == 3 && conv.device == Device::kCuda) {
    // A fourth colour lets the kernel load a pixel at once.
    windows = sliding_windows(builder, conv, x, weight.shape(), 1);
    std::vector<Size> high(weight.rank());
    high.back() = 1;
    const Value padded =
        builder.pad(weight, Shape(high.size()), high, Scalar::from_int(x.dtype(), 0));
    weight = is_weight(weight) ? stored(builder, padded) : padded;
  }
  const Shape& shape = conv.type().shape;
  const Size rows = product(std::span(shape).first(shape.size() - 1));
  const Size taps = product(std::span(weight.shape()).subspan(1, shape.size() - 2));
  const Size depth = taps * weight.size(-1);
  const Value by_group = builder.reshape(windows, {rows, taps, groups, weight.size(-1)});
  const Value a = builder.reshape(builder.move_axis(by_group, 2, 0), {groups, rows, depth});
  const Value b = builder.move_axis(builder.reshape(weight, {groups, columns, depth}), 1, 2);
  const Type type{conv.type().dtype, {groups, rows, columns}};
  const Value products = builder.append(Op::kMatMul, {a, b}, {type}).value();
  return builder.reshape(builder.move_axis(products, 0, 1), shape);
}

Value concat_in_stages(Builder& builder, std::vector<Value> pieces, int axis) {
  while (pieces.size() > kMostPieces) {
    std::vector<Value> joined;
    for (size_t first = 0; first < pieces.size(); first += kMostPieces) {
      const auto part =
          std::span(pieces).subspan(first, std::min(kMostPieces, pieces.size() - first));
      joined.push_back(builder.concat({part.begin(), part.end()}, axis));
    }
    pieces = std::move(joined);
  }
  return builder.concat(pieces, axis);
}

// Atomic operations are at least 32 bits wide.
std::optional<Value> widen_scatter(Builder& builder, const Node& node,
                                   std::vector<Value> operands) {
  const DType dtype = node.type().dtype;
  if (!node.get<attr::Indexing>().combiner || byte_width(dtype) >= 4) return std::nullopt;
  const DType wide = is_float(dtype) ? DType::kF32 : DType::kI32;
  for (const int which : {0, 1}) operands[which] = builder.cast(operands[which], wide);
  const Node& scatter =
      builder.append(node.op, std::move(operands), {{wide, node.type().shape}}, node.attributes);
  return builder.cast(scatter.value(), dtype);
}

}  // namespace

FunctionRef legalize(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  return rewriter.run([&](const Node& node) -> std::optional<Value> {
    const auto operand = [&](int which) { return rewriter[node.operands[which]]; };
    if (node.op == Op::kConv && node.operands.size() == 2)
      return legalize_convolution(builder, node, operand(0), operand(1));
    if (node.op == Op::kMatMul) {
      return legalize_matmul(builder, node, operand(0), operand(1));
    }
    if (node.op == Op::kScatter) return widen_scatter(builder, node, rewriter.operands(node));
    if (node.op == Op::kConcat && node.operands.size() > kMostPieces) {
      return concat_in_stages(builder, rewriter.operands(node), node.get<attr::Concat>().axis);
    }
    return std::nullopt;
  });
}

}  // namespace graphc
