// Pooling over one, two or three spatial axes.
#include "core/support/error.h"
#include "ir/import/fx/aten/windows.h"
#include "ir/import/fx/operators.h"
#include "ir/index_map.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

// Without a stride, the windows touch.
ops::Pooling pooling_of(Call& c, int axes) {
  ops::Pooling pooling{c.sizes("kernel_size", axes), window_of(c, axes), c.flag("ceil_mode")};
  if (c.sizes("stride").empty()) pooling.window.strides = c.integers("kernel_size", axes);
  return pooling;
}

template <int kAxes>
Value pooled(Call& c, Value (*pool)(Builder&, Value, const ops::Pooling&)) {
  return batched(c.b, c.self(), kAxes, [&](Value x) { return pool(c.b, x, pooling_of(c, kAxes)); });
}

template <int kAxes>
Object average_pool(Call& c) {
  return batched(c.b, c.self(), kAxes, [&](Value x) {
    if (c.has("divisor_override")) {
      const Value sums = ops::sum_pool(c.b, ops::widen(c.b, x), pooling_of(c, kAxes));
      return c.b.cast(c.b.div(sums, c.size("divisor_override")), x.dtype());
    }
    return ops::average_pool(c.b, x, pooling_of(c, kAxes), c.flag("count_include_pad"));
  });
}

// Works inwards from the last axis, so that of equal maxima the first in row-major order wins.
Object adaptive_max_pool(Call& c, int axes) {
  Builder& b = c.b;
  const Shape output = c.sizes("output_size", axes);
  const Value x = c.self();
  const int first = normalize_axis(-axes, x.rank());
  const Shape image(x.shape().begin() + first, x.shape().end());
  Value best = x;
  Value positions = b.broadcast_to(
      b.index_tensor(image, [&](const Shape& at) { return linearize(at, image); }), x.shape());
  for (int axis = x.rank() - 1; axis >= first; --axis) {
    const Size size = x.size(axis);
    const Size count = output[axis - first];
    Shape shape = best.shape();
    shape[axis] = count;
    shape.push_back(ceil_div(size, count) + 1);
    const auto source = [&](const Shape& at) {
      Shape from(at.begin(), at.end() - 1);
      from[axis] = min(floor_div(at[axis] * size, count) + at.back(),
                       ceil_div((at[axis] + 1) * size, count) - 1);
      return from;
    };
    const Value windows = b.view(best, shape, source);
    const Value winner = ops::arg_extreme(b, Op::kMax, windows, -1, true);
    positions =
        b.squeeze(ops::gather_elements(b, b.view(positions, shape, source), winner, -1), -1);
    best = b.reduce(Op::kMax, windows, {-1});
  }
  return List{ops::adaptive_max_pool(b, x, output), positions};
}

Object max_unpool(Call& c) {
  const Value x = c.self();
  const Shape image = c.sizes("output_size");
  const int first = normalize_axis(-std::ssize(image), x.rank());
  const Shape leading(x.shape().begin(), x.shape().begin() + first);
  const Value zeros = c.b.fill(x.dtype(), 0, ops::joined(leading, {product(image)}));
  const Value spread = ops::scatter_elements(
      c.b, zeros, ops::flatten(c.b, ops::from_start(c.b, c.tensor("indices")), first, -1),
      ops::flatten(c.b, x, first, -1), first);
  return c.b.reshape(spread, ops::joined(leading, image));
}

template <int kAxes>
void add_pools(OperatorTable& t) {
  const std::string suffix = std::to_string(kAxes) + "d";
  const std::string window = "self, kernel_size, stride=[], padding=0, ";
  const std::string maximum = window + "dilation=1, ceil_mode=False";
  t.add("max_pool" + suffix, maximum, kKeepsLayout,
        [](Call& c) { return pooled<kAxes>(c, ops::max_pool); });
  t.add("max_pool" + suffix + "_with_indices", maximum, kKeepsLayout, [](Call& c) {
    return List{pooled<kAxes>(c, ops::max_pool), pooled<kAxes>(c, ops::max_pool_positions)};
  });
  t.add("avg_pool" + suffix,
        window + "ceil_mode=False, count_include_pad=True, divisor_override=None", kKeepsLayout,
        average_pool<kAxes>);
  const std::string adaptive = "adaptive_avg_pool" + suffix;
  t.add(kAxes == 1 ? adaptive : adaptive + " _" + adaptive, "self, output_size", kKeepsLayout,
        [](Call& c) {
          return ops::adaptive_average_pool(c.b, c.self(), c.sizes("output_size", kAxes));
        });
  t.add("adaptive_max_pool" + suffix, "self, output_size", kKeepsLayout,
        [](Call& c) { return adaptive_max_pool(c, kAxes); });
}

// Inductor's max_pool. Its second result is read only through an operator of its own.
Object low_memory_max_pool(Call& c) {
  const bool is_volume = c.sizes("kernel_size").size() == 3;
  return List{is_volume ? pooled<3>(c, ops::max_pool) : pooled<2>(c, ops::max_pool),
              only_for_training()};
}

}  // namespace

void add_pooling(OperatorTable& t) {
  add_pools<1>(t);
  add_pools<2>(t);
  add_pools<3>(t);
  t.add("max_unpool2d", "self, indices, output_size", kKeepsLayout, max_unpool);
  t.add("max_unpool3d", "self, indices, output_size, stride, padding", kKeepsLayout, max_unpool);
  t.add("prims::_low_memory_max_pool_with_offsets prims::_low_memory_max_pool2d_with_offsets",
        "self, kernel_size, stride, padding, dilation, ceil_mode", kKeepsLayout,
        low_memory_max_pool);
}

}  // namespace graphc::fx
