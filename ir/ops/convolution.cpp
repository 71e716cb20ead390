#include <utility>

#include "core/support/error.h"
#include "ir/builder/shape_error.h"
#include "ir/index_map.h"
#include "ir/ops/movement.h"
#include "ir/ops/window.h"

namespace graphc::ops {
namespace {

template <typename T>
void complete(std::vector<T>& list, int count, T fallback, std::string_view what) {
  if (list.empty()) list.assign(count, fallback);
  if (std::ssize(list) != count) {
    throw InputError("there are {} {} for {} spatial axes", list.size(), what, count);
  }
}

int spatial_axes_of(Value x, Value weight, int64_t groups) {
  if (x.rank() < 3) throw ShapeError("the input {} has no spatial axis", x.type().to_string());
  if (groups < 1) throw InputError("the group count must be positive, but is {}", groups);
  expect_rank(weight, x.rank(), "the weight");
  return x.rank() - 2;
}

// Puts `factor` - 1 zeros between neighbours along the axis.
Value spread_out(Builder& b, Value x, int axis, int64_t factor) {
  const Shape none(x.rank() + 1, 0);
  Shape high = none;
  high[axis + 1] = factor - 1;
  const Value padded = b.pad(b.unsqueeze(x, axis + 1), none, high, Scalar::from_int(x.dtype(), 0));
  return b.narrow(flatten(b, padded, axis, axis + 1), axis, 0, (x.size(axis) - 1) * factor + 1);
}

// Output position q * stride + phase of a transposed convolution reads x[q - t] with tap
// t * stride + phase. So each phase is a plain convolution with a short kernel, and no
// multiplication is spent on the zeros between input elements.
struct Phases {
  Shape strides;
  Shape taps;
  Shape output;
  Shape first_phase;  // of output position 0
  attr::Conv conv;
  Shape high_pads;
};

// Pads the weight's spatial axes to a whole number of taps for each phase.
Phases plan_phases(Builder& b, Value x, Value& weight, const Window& window) {
  Phases phases;
  for (int i = 0; i + 2 < x.rank(); ++i) {
    const int64_t stride = window.strides[i];
    int64_t dilation = window.dilations[i];
    const Size length = x.size(i + 2);
    const Size full = (length - 1) * stride + (weight.size(i + 2) - 1) * dilation + 1;
    const Size output = full - window.low_pads[i] - window.high_pads[i];
    b.require(is_less_equal(0, output), "the pads must not be larger than the result");
    if (stride > 1 && dilation > 1) {
      weight = spread_out(b, weight, i + 2, std::exchange(dilation, 1));
    }
    const Size taps = ceil_div(weight.size(i + 2), stride);
    const Size first = floor_div(window.low_pads[i], stride);
    const Size end = ceil_div(window.low_pads[i] + output, stride);
    phases.strides.emplace_back(stride);
    phases.taps.push_back(taps);
    phases.output.push_back(output);
    phases.first_phase.push_back(mod(window.low_pads[i], stride));
    phases.conv.strides.push_back(1);
    phases.conv.dilations.push_back(dilation);
    phases.conv.low_pads.push_back((taps - 1) * dilation - first);
    phases.high_pads.push_back(end - length);
  }
  const Shape none(x.rank(), 0);
  Shape high = none;
  for (int i = 0; i + 2 < x.rank(); ++i) {
    high[i + 2] = phases.taps[i] * phases.strides[i] - weight.size(i + 2);
  }
  weight = b.pad(weight, none, high, Scalar::from_int(weight.dtype(), 0));
  return phases;
}

}  // namespace

Window Window::completed(int spatial_axes) const {
  Window window = *this;
  complete<int64_t>(window.strides, spatial_axes, 1, "strides");
  complete<int64_t>(window.dilations, spatial_axes, 1, "dilations");
  complete<Size>(window.low_pads, spatial_axes, 0, "pairs of pads");
  complete<Size>(window.high_pads, spatial_axes, 0, "pairs of pads");
  for (int i = 0; i < spatial_axes; ++i) {
    if (window.strides[i] < 1 || window.dilations[i] < 1) {
      throw InputError("strides and dilations must be positive");
    }
  }
  return window;
}

Value channels_last(Builder& b, Value x) {
  return b.move_axis(x, 1, -1);
}

Value channels_first(Builder& b, Value x) {
  return b.move_axis(x, -1, 1);
}

Value convolution(Builder& b, Value x, Value weight, Value bias, const Window& window,
                  int64_t groups) {
  const Window full = window.completed(spatial_axes_of(x, weight, groups));
  const Value input = channels_last(b, x);
  Value result = b.conv(input, channels_last(b, weight),
                        {full.strides, full.dilations, full.low_pads, groups}, full.high_pads);
  if (bias) result = b.add(result, b.reshape(bias, {weight.size(0)}));
  return channels_first(b, result);
}

Value transposed_convolution(Builder& b, Value x, Value weight, Value bias, const Window& window,
                             int64_t groups) {
  const int spatial = spatial_axes_of(x, weight, groups);
  Phases phases = plan_phases(b, x, weight, window.completed(spatial));
  phases.conv.groups = groups;
  const Size inputs = floor_div(weight.size(0), groups);
  const Size outputs = weight.size(1);
  b.unify(inputs * groups, x.size(1), "the channels of the weight and of the input");

  // The plain convolution's channels are [group, phase..., output].
  const Shape channels = joined(joined({groups}, phases.strides), {outputs});
  const Shape kernel_shape = joined(joined({product(channels)}, phases.taps), {inputs});
  const Value kernel = b.view(weight, kernel_shape, [&](const Shape& at) {
    const Shape channel = delinearize(at.front(), channels);
    Shape source = {channel.front() * inputs + at.back(), channel.back()};
    for (int i = 0; i < spatial; ++i) {
      source.push_back((phases.taps[i] - 1 - at[i + 1]) * phases.strides[i] + channel[i + 1]);
    }
    return source;
  });
  Value result = b.conv(channels_last(b, x), kernel, phases.conv, phases.high_pads);
  if (bias) {
    const auto source = [&](const Shape& at) {
      const Shape channel = delinearize(at.front(), channels);
      return Shape{channel.front(), channel.back()};
    };
    result = b.add(result, b.view(b.reshape(bias, {groups, outputs}), {product(channels)}, source));
  }

  const Shape shape = joined(joined({x.size(0)}, phases.output), {outputs * groups});
  const Value interleaved = b.view(result, shape, [&](const Shape& at) {
    Shape source = {at.front()};
    Shape channel = {floor_div(at.back(), outputs)};
    for (int i = 0; i < spatial; ++i) {
      const Size position = at[i + 1] + phases.first_phase[i];
      source.push_back(floor_div(position, phases.strides[i]));
      channel.push_back(mod(position, phases.strides[i]));
    }
    channel.push_back(mod(at.back(), outputs));
    source.push_back(linearize(channel, channels));
    return source;
  });
  return channels_first(b, interleaved);
}

}  // namespace graphc::ops
