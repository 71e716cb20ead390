// Lowerings that more than one group of operators builds on.
#pragma once

#include <functional>
#include <span>

#include "ir/import/onnx/call.h"
#include "ir/ops/attention.h"
#include "ir/ops/window.h"

namespace graphc::onnx {

inline constexpr Range kNotNegative = {0, kUnbounded};

// An activation that an attribute names. It takes its parameters from the front of the two lists,
// and uses its operator's defaults when they run out.
std::function<Value(Value)> named_activation(Builder& b, std::string_view name,
                                             std::span<const double>& alphas,
                                             std::span<const double>& betas);

// Before opset 7, an attribute could ask for training.
void refuse_old_training_mode(const Call& n);

// The spatial axes of x[N, C, spatial...].
Shape spatial_shape(Value x);
// From the attributes strides, dilations, pads and auto_pad.
ops::Window window_of(const Call& n, const Shape& image, const Shape& kernel);
Value lower_conv(Builder& b, const Call& n, Value x, Value weight, Value bias);
Value lower_average_pool(Builder& b, const Call& n, Value x);
Value lower_gemm(Builder& b, const Call& n);
// Before opset 13, the axis and all later ones are normalized together.
Value lower_softmax(Builder& b, const Call& n, Value x, int64_t opset,
                    Value (*normalize)(Builder&, Value, int));

Items lower_loop(Builder& b, const Call& n);

Items lower_quantize(Builder& b, const Call& n);
Value lower_dequantize(Builder& b, const Call& n);
// The u8 values, their scale and their zero point.
Items dynamic_quantize(Builder& b, Value x);
// The exact i32 product. A vector of zero points runs along the left's rows or the right's columns.
Value integer_matmul(Builder& b, Value left, Value left_zero, Value right, Value right_zero);
// x, quantized by its own range, times a quantized matrix.
Value dynamic_matmul(Builder& b, Value x, Value levels, Value scale, Value zero_point);
// Rounds sums * scale to the output's levels.
Value requantize(Builder& b, Value sums, Value scale, Value output_scale, Value output_zero);

// Further restricts a mask (none, bool or additive) to where `allowed` is true.
void restrict_mask(Builder& b, Value& mask, Value allowed);
// The attribute "scale" of the com.microsoft operators, where 0 asks for the usual one.
std::optional<double> attention_scale(const Call& n);
// x[batch, heads, sequence, E] rotated by the tables' rows at positions[batch, sequence].
Value rotated(Builder& b, Value x, Value positions, Value cos, Value sin, bool interleaved);
// Appends to a cache of keys or values, if there is one.
Value after_past(Builder& b, Value past, Value current);

}  // namespace graphc::onnx
