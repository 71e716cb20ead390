// Convolution and pooling.
#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/detection.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

enum class AutoPad : uint8_t { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad auto_pad_of(const Call& n) {
  return n.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kExplicit},
                                        {"", AutoPad::kExplicit},
                                        {"VALID", AutoPad::kValid},
                                        {"SAME_UPPER", AutoPad::kSameUpper},
                                        {"SAME_LOWER", AutoPad::kSameLower}});
}

bool keeps_size(AutoPad mode) {
  return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower;
}

Size low_share(Size total, AutoPad mode) {
  return mode == AutoPad::kSameUpper ? floor_div(total, 2) : ceil_div(total, 2);
}

ops::Window explicit_window(const Call& n, const Shape& image, const Shape& kernel) {
  if (kernel.size() != image.size()) {
    throw ShapeError("a kernel of {} does not fit an image of {}", to_string(kernel),
                     to_string(image));
  }
  n.ignore({"kernel_shape"});  // a weight has it too, and pooling has read it
  Shape pads = n.shape("pads");
  if (auto_pad_of(n) != AutoPad::kExplicit) pads.clear();
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  const ops::Window window{
      n.integers("strides"), n.integers("dilations"), {pads.begin(), middle}, {middle, pads.end()}};
  return window.completed(static_cast<int>(image.size()));
}

Size reach(const ops::Window& window, const Shape& kernel, size_t i) {
  return (kernel[i] - 1) * window.dilations[i] + 1;
}

// The size that a transposed convolution or an unpooling spreads an axis to, before padding.
Size spread_size(const ops::Window& window, const Shape& image, const Shape& kernel, size_t i) {
  return (image[i] - 1) * window.strides[i] + reach(window, kernel, i);
}

Value conv(Builder& b, const Call& n) {
  return lower_conv(b, n, n.input(0), n.input(1), n.optional(2));
}

Value conv_transpose(Builder& b, const Call& n) {
  const Shape image = spatial_shape(n.input(0));
  const Shape kernel = spatial_shape(n.input(1));
  ops::Window window = explicit_window(n, image, kernel);
  Shape extra = n.shape("output_padding");
  extra.resize(image.size(), 0);
  // Some exporters list the batch and channel sizes too.
  Shape output = n.shape("output_shape");
  if (output.size() == image.size() + 2) output.erase(output.begin(), output.begin() + 2);
  if (!output.empty() && output.size() != image.size()) {
    throw InputError("output_shape needs one size for each spatial axis");
  }
  const AutoPad mode = auto_pad_of(n);
  for (size_t i = 0; i < image.size(); ++i) {
    if (!output.empty() || keeps_size(mode)) {
      const Size wanted = output.empty() ? image[i] * window.strides[i] : output[i];
      const Size total = spread_size(window, image, kernel, i) + extra[i] - wanted;
      window.low_pads[i] = low_share(max(total, 0), mode);
      window.high_pads[i] = total - window.low_pads[i];
    }
    window.high_pads[i] += -extra[i];
  }
  return ops::transposed_convolution(b, n.input(0), n.input(1), n.optional(2), window,
                                     n.integer("group", 1));
}

Items causal_conv_with_state(Builder& b, const Call& n) {
  const Value x = n.input(0);
  ops::expect_rank(x, 3, "the input");
  const int64_t dilation = n.integer("dilation", 1);
  const auto channels = n.input(1).size(0).constant();
  if (!channels) throw InputError("the number of channels must be known when compiling");
  const Shape state = {x.size(0), x.size(1), max((n.input(1).size(2) - 1) * dilation, 0)};
  const Value past = n.optional(3) ? b.reshape(n.input(3), state) : b.fill(x.dtype(), 0, state);
  const Value samples = b.concat({past, x}, 2);
  Value result =
      ops::convolution(b, samples, n.input(1), n.optional(2), {{}, {dilation}}, *channels);
  if (n.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    result = ops::silu(b, result);
  }
  return {result, b.narrow(samples, 2, x.size(2), state[2])};
}

Value deform_conv(Builder& b, const Call& n) {
  const ops::Window window =
      explicit_window(n, spatial_shape(n.input(0)), spatial_shape(n.input(1)));
  return ops::deformable_convolution(b, n.input(0), n.input(1), n.optional(3), window,
                                     n.integer("group", 1),
                                     {n.input(2), n.optional(4), n.integer("offset_group", 1)});
}

ops::Pooling pooling_of(const Call& n, Value x) {
  const Shape kernel = n.shape("kernel_shape");
  for (const Size size : kernel) {
    if (size.value() < 1) throw InputError("kernel_shape must be positive");
  }
  return {kernel, window_of(n, spatial_shape(x), kernel), n.flag("ceil_mode")};
}

// The same positions, counted with the first spatial axis fastest.
Value column_major(Builder& b, Value positions, const Shape& image) {
  Value result = b.fill(DType::kI64, 0);
  for (auto size = image.rbegin(); size != image.rend(); ++size) {
    result = b.add(b.mul(result, *size), b.binary(Op::kRem, positions, *size));
    positions = b.div(positions, *size);
  }
  return result;
}

Items max_pool(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const ops::Pooling pooling = pooling_of(n, x);
  const Value maxima = ops::max_pool(b, x, pooling);
  const bool by_columns = n.flag("storage_order");
  if (!n.wants(1)) return {maxima};
  const Shape image = spatial_shape(x);
  Value positions = ops::max_pool_positions(b, x, pooling);
  if (by_columns) positions = column_major(b, positions, image);
  const auto plane = [&](const Shape& at) { return (at[0] * x.size(1) + at[1]) * product(image); };
  return {maxima, b.add(positions, b.index_tensor(maxima.shape(), plane))};
}

Value max_unpool(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const Shape image = spatial_shape(x);
  const Shape kernel = n.shape("kernel_shape");
  const ops::Window window = explicit_window(n, image, kernel);
  Shape shape = {x.size(0), x.size(1)};
  for (size_t i = 0; i < image.size(); ++i) {
    shape.push_back(spread_size(window, image, kernel, i) - window.low_pads[i] -
                    window.high_pads[i]);
  }
  if (n.optional(2)) shape = n.sizes(2, kNotNegative);
  const Value zeros = b.fill(x.dtype(), 0, {product(shape)});
  return b.reshape(b.scatter(zeros, x, {n.input(1)}, {attr::Indexing::kIndexed}), shape);
}

Value average_pool(Builder& b, const Call& n) {
  return lower_average_pool(b, n, n.input(0));
}

Value lp_pool(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const auto order = static_cast<double>(n.integer("p", 2));
  const Value powers = ops::power(b, b.unary(Op::kAbs, ops::widen(b, x)), order);
  return b.cast(ops::power(b, ops::sum_pool(b, powers, pooling_of(n, x)), 1 / order), x.dtype());
}

std::vector<int> spatial_axes(const Call& n) {
  return ops::axes_from(2, n.input(0).rank());
}

Value global_average_pool(Builder& b, const Call& n) {
  return ops::mean(b, n.input(0), spatial_axes(n), true);
}

Value global_max_pool(Builder& b, const Call& n) {
  return b.reduce(Op::kMax, n.input(0), spatial_axes(n), true);
}

Value global_lp_pool(Builder& b, const Call& n) {
  return ops::norm(b, n.input(0), static_cast<double>(n.integer("p", 2)), spatial_axes(n), true);
}

Value col_to_im(Builder& b, const Call& n) {
  const Shape image = n.sizes(1, kNotNegative);
  const Shape kernel = n.sizes(2, {1, kUnbounded});
  return ops::columns_to_image(b, n.input(0), image, kernel, explicit_window(n, image, kernel));
}

constexpr Operator kWindowsOperators[] = {
    {"AveragePool", 1, average_pool},
    {"CausalConvWithState", 27, causal_conv_with_state},
    {"Col2Im", 18, col_to_im},
    {"Conv", 1, conv},
    {"ConvTranspose", 1, conv_transpose},
    {"DeformConv", 19, deform_conv},
    {"GlobalAveragePool", 1, global_average_pool},
    {"GlobalLpPool", 2, global_lp_pool},
    {"GlobalMaxPool", 1, global_max_pool},
    {"LpPool", 2, lp_pool},
    {"MaxPool", 1, max_pool},
    {"MaxUnpool", 9, max_unpool},
};

}  // namespace

Shape spatial_shape(Value x) {
  if (x.rank() < 3) throw ShapeError("{} has no spatial axis", x.type().to_string());
  return {x.shape().begin() + 2, x.shape().end()};
}

ops::Window window_of(const Call& n, const Shape& image, const Shape& kernel) {
  ops::Window window = explicit_window(n, image, kernel);
  const AutoPad mode = auto_pad_of(n);
  for (size_t i = 0; keeps_size(mode) && i < image.size(); ++i) {
    const int64_t stride = window.strides[i];
    Size total = (ceil_div(image[i], stride) - 1) * stride + reach(window, kernel, i) - image[i];
    if (!provably_less_equal(stride, reach(window, kernel, i))) total = max(total, 0);
    window.low_pads[i] = low_share(total, mode);
    window.high_pads[i] = total - window.low_pads[i];
  }
  return window;
}

Value lower_conv(Builder& b, const Call& n, Value x, Value weight, Value bias) {
  const ops::Window window = window_of(n, spatial_shape(x), spatial_shape(weight));
  return ops::convolution(b, x, weight, bias, window, n.integer("group", 1));
}

Value lower_average_pool(Builder& b, const Call& n, Value x) {
  return ops::average_pool(b, x, pooling_of(n, x), n.flag("count_include_pad"));
}

Operators window_operators() {
  return kWindowsOperators;
}

}  // namespace graphc::onnx
