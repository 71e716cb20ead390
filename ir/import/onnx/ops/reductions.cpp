// Reductions, running totals, softmax and the losses.
#include "ir/ops/reductions.h"

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/axis_list.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

using Axes = std::vector<int>;
using Reduction = Value (*)(Builder&, Value, const Axes&, bool keep_axes);

template <Op kCombiner>
Value combine(Builder& b, Value x, const Axes& axes, bool keep) {
  if (x.dtype() == DType::kBool)
    return (kCombiner == Op::kMax ? ops::any : ops::all)(b, x, axes, keep);
  return b.reduce(kCombiner, x, axes, keep);
}

template <int kOrder>
Value norm(Builder& b, Value x, const Axes& axes, bool keep) {
  return ops::norm(b, x, kOrder, axes, keep);
}

Value sum_of_squares(Builder& b, Value x, const Axes& axes, bool keep) {
  return b.cast(b.reduce(Op::kAdd, ops::square(b, ops::widen(b, x)), axes, keep), x.dtype());
}

Value log_of_sum(Builder& b, Value x, const Axes& axes, bool keep) {
  const Value wide = is_float(x.dtype()) ? ops::widen(b, x) : b.cast(x, DType::kF64);
  return b.cast(b.unary(Op::kLog, b.reduce(Op::kAdd, wide, axes, keep)), x.dtype());
}

template <Reduction kReduction>
Value reduce(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const bool keep = n.flag("keepdims", true);
  const bool empty_means_none = n.flag("noop_with_empty_axes");
  const std::optional<AxisList> axes = AxisList::of(b, n, 1, x.rank());
  if (!axes || axes->count() == 0) {
    return kReduction(b, x, ops::axes_from(0, empty_means_none ? 0 : x.rank()), keep);
  }
  if (const auto fixed = axes->fixed()) return kReduction(b, x, *fixed, keep);

  // Each axis splits into a kept and a reduced factor, one of which is 1.
  Shape factors;
  Axes reduced;
  for (int axis = 0; axis < x.rank(); ++axis) {
    factors.push_back(select(axes->contains(axis), 1, x.size(axis)));
    factors.push_back(select(axes->contains(axis), x.size(axis), 1));
    reduced.push_back(2 * axis + 1);
  }
  const Value result =
      kReduction(b, ops::reinterpret(b, x, as_symbols(b, factors)), reduced, false);
  return keep ? result : ops::reinterpret(b, result, axes->removed_from(x.shape()));
}

template <Op kCombiner>
Value arg_extreme(Builder& b, const Call& n) {
  const Value x = n.input(0);
  return ops::arg_extreme(b, kCombiner, x, n.axis("axis", 0, x.rank()), n.flag("keepdims", true),
                          n.flag("select_last_index"));
}

template <Op kCombiner>
Value cumulative(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const auto along = [&](Value y, int axis) {
    return ops::cumulative(b, kCombiner, y, axis, n.flag("exclusive"), n.flag("reverse"));
  };
  const Size axis = n.size(1, {-x.rank(), x.rank() - 1});
  if (axis.is_constant()) return along(x, static_cast<int>(axis.value()));
  const Value rows = ops::reinterpret(b, x, around_axis(b, x.shape(), axis));
  return ops::reinterpret(b, along(rows, 1), x.shape());
}

// One shift cannot keep every prefix from underflowing, so the total is kept as a logarithm.
Value log_cumulative_sum_exp(Builder& b, const Call& n) {
  const int axis = n.axis("axis", 0, n.input(0).rank());
  const Value x = b.move_axis(ops::widen(b, n.input(0)), axis, 0);
  const auto step = [&](Size at, const std::vector<Value>& total) {
    const Value pair = ops::stack(b, {total[0], b.squeeze(b.narrow(x, 0, at, 1), 0)}, -1);
    return std::vector(2, ops::log_sum_exp(b, pair, {-1}, false));
  };
  const Value nothing = b.fill(Scalar::lowest(x.dtype()), {x.shape().begin() + 1, x.shape().end()});
  return b.cast(b.move_axis(b.for_loop(x.size(0), {nothing}, step)[1], 0, axis),
                n.input(0).dtype());
}

Value hardmax(Builder& b, Value x, int axis) {
  const Value winner = ops::arg_extreme(b, Op::kMax, x, axis, true);
  return b.cast(b.equal(b.iota(x.shape(), axis), winner), x.dtype());
}

template <Value (*kNormalize)(Builder&, Value, int)>
Value softmax(Builder& b, const Call& n) {
  return lower_softmax(b, n, n.input(0), n.opset(), kNormalize);
}

Value likelihood_loss(Builder& b, const Call& n, Value log_probabilities) {
  Value labels = n.input(1);
  Value counts = b.fill(DType::kBool, 1, labels.shape());
  if (n.has("ignore_index")) {
    counts = b.not_equal(labels, n.integer("ignore_index"));
    labels = b.select(counts, labels, 0);
  }
  const Value picked = ops::gather_elements(b, log_probabilities, b.unsqueeze(labels, 1), 1);
  Value losses = b.unary(Op::kNeg, ops::widen(b, b.squeeze(picked, 1)));
  Value weights = b.cast(counts, losses.dtype());
  if (n.optional(2)) weights = b.mul(weights, ops::widen(b, b.take(n.input(2), labels, 0)));
  losses = b.select(counts, b.mul(losses, weights), 0);

  enum class Total : uint8_t { kMean, kSum, kNone };
  const auto total = n.choice<Total>(
      "reduction", {{"mean", Total::kMean}, {"sum", Total::kSum}, {"none", Total::kNone}});
  const Axes all = ops::axes_from(0, labels.rank());
  if (total != Total::kNone) losses = b.reduce(Op::kAdd, losses, all);
  if (total == Total::kMean) losses = b.div(losses, b.reduce(Op::kAdd, weights, all));
  return b.cast(losses, n.input(0).dtype());
}

Value negative_log_likelihood(Builder& b, const Call& n) {
  return likelihood_loss(b, n, n.input(0));
}

Items cross_entropy(Builder& b, const Call& n) {
  const Value log_probabilities = ops::log_softmax(b, ops::widen(b, n.input(0)), 1);
  return {likelihood_loss(b, n, log_probabilities), b.cast(log_probabilities, n.input(0).dtype())};
}

constexpr Operator kReductionsOperators[] = {
    {"ArgMax", 1, arg_extreme<Op::kMax>},
    {"ArgMin", 1, arg_extreme<Op::kMin>},
    {"CumProd", 26, cumulative<Op::kMul>},
    {"CumSum", 11, cumulative<Op::kAdd>},
    {"Hardmax", 1, softmax<hardmax>},
    {"LogCumSumExp", 29, log_cumulative_sum_exp, "a loop over the axis"},
    {"LogSoftmax", 1, softmax<ops::log_softmax>},
    {"NegativeLogLikelihoodLoss", 12, negative_log_likelihood},
    {"ReduceL1", 1, reduce<norm<1>>},
    {"ReduceL2", 1, reduce<norm<2>>},
    {"ReduceLogSum", 1, reduce<log_of_sum>},
    {"ReduceLogSumExp", 1, reduce<ops::log_sum_exp>},
    {"ReduceMax", 1, reduce<combine<Op::kMax>>},
    {"ReduceMean", 1, reduce<ops::mean>},
    {"ReduceMin", 1, reduce<combine<Op::kMin>>},
    {"ReduceProd", 1, reduce<combine<Op::kMul>>},
    {"ReduceSum", 1, reduce<combine<Op::kAdd>>},
    {"ReduceSumSquare", 1, reduce<sum_of_squares>},
    {"Softmax", 1, softmax<ops::softmax>},
    {"SoftmaxCrossEntropyLoss", 12, cross_entropy},
};

}  // namespace

Value lower_softmax(Builder& b, const Call& n, Value x, int64_t opset,
                    Value (*normalize)(Builder&, Value, int)) {
  if (opset >= 13) return normalize(b, x, n.axis("axis", -1, x.rank()));
  const int axis = n.axis("axis", 1, x.rank());
  return b.reshape(normalize(b, ops::flatten(b, x, axis, -1), axis), x.shape());
}

Operators reduction_operators() {
  return kReductionsOperators;
}

}  // namespace graphc::onnx
