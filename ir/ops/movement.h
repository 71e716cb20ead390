// Composites that rearrange elements in a way that sizes alone decide.
#pragma once

#include "ir/builder/builder.h"

namespace graphc::ops {

// Requires x to have this rank. `what` names it in the message.
void expect_rank(Value x, int rank, std::string_view what);
Shape joined(Shape first, const Shape& second);

// A reshape whose element count the caller knows to be right, so that nothing is checked.
Value reinterpret(Builder& b, Value x, const Shape& shape);
// Replaces a constant -1 by the size that makes `count` elements.
Shape inferred_shape(Shape shape, Size count);
// A reshape in which one size may be the constant -1.
Value reshape_inferring(Builder& b, Value x, Shape shape);
// Merges the axes from `first` to `last`, inclusive.
Value flatten(Builder& b, Value x, int first, int last);
Value flip(Builder& b, Value x, const std::vector<int>& axes);
Value roll(Builder& b, Value x, int axis, Size shift);
// Repeats the whole of x, with one count for each axis.
Value tile(Builder& b, Value x, const std::vector<Size>& repeats);
// Repeats each slice along the axis in turn.
Value repeat_interleave(Builder& b, Value x, int axis, Size repeats);
// Requires that the lengths add up to the axis.
std::vector<Value> split(Builder& b, Value x, int axis, const std::vector<Size>& lengths);
Value stack(Builder& b, const std::vector<Value>& pieces, int axis);
// One slice, without its axis. A negative position counts from the end; its range is checked.
Value pick(Builder& b, Value x, int axis, Size position);

enum class PadMode : uint8_t { kReflect, kEdge, kWrap };
// `low` and `high` have one amount for each axis; negative ones crop.
Value pad(Builder& b, Value x, const std::vector<Size>& low, const std::vector<Size>& high,
          PadMode mode);
// The same with a one-element tensor as the filler.
Value pad_constant(Builder& b, Value x, const std::vector<Size>& low, const std::vector<Size>& high,
                   Value filler);

// Zeroes the last two axes below (upper) or above (lower) the given diagonal.
Value triangle(Builder& b, Value x, bool upper, Size diagonal);
Value eye(Builder& b, Size rows, Size columns, Size diagonal, DType dtype);

// For x[N, C, H, W]. `channels_major` is PyTorch's pixel shuffle and ONNX's CRD order.
Value depth_to_space(Builder& b, Value x, int64_t block, bool channels_major);
Value space_to_depth(Builder& b, Value x, int64_t block, bool channels_major);

}  // namespace graphc::ops
