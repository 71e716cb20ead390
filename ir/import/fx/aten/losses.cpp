// Loss functions, which models keep when they are exported with labels.
#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/indexing.h"
#include "ir/ops/math.h"
#include "ir/ops/normalization.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

constexpr int64_t kNoReduction = 0;
constexpr int64_t kMeanReduction = 1;

Value sum_all(Builder& b, Value x) {
  return b.reduce(Op::kAdd, x, ops::axes_from(0, x.rank()));
}

DType type_of_loss(Call& c) {
  return c.common_type({"self", "target"});
}

// A term or a sum may be beyond a 16-bit float where the mean is not, so only the end is rounded.
Value wide(Call& c, Call::Key key) {
  return c.operand(key, ops::widened(type_of_loss(c)));
}

// A mean divides by `total_weight`, or else by the number of losses.
Value reduced(Call& c, Value losses, Value total_weight = {}) {
  Value result = c.integer("reduction") == kNoReduction ? losses : sum_all(c.b, losses);
  if (c.integer("reduction") == kMeanReduction) {
    const Value count = total_weight
                            ? total_weight
                            : c.b.size_scalar(losses.type().element_count(), result.dtype());
    result = c.b.div(result, count);
  }
  return c.b.cast(result, type_of_loss(c));
}

Value absolute_error(Call& c) {
  return c.b.unary(Op::kAbs, c.b.sub(wide(c, "self"), wide(c, "target")));
}

// Half the square up to `bend`, and straight from there.
Value huber(Call& c, double bend) {
  const Value error = absolute_error(c);
  const Value inner = c.b.min(error, bend);
  return c.b.mul(inner, c.b.sub(error, c.b.mul(inner, 0.5)));
}

// The loss, and the total weight of the targets that count.
List negative_log_likelihood(Call& c, Value log_probabilities) {
  Builder& b = c.b;
  const int axis = log_probabilities.rank() == 1 ? 0 : 1;
  const Size classes = log_probabilities.size(axis);
  const DType dtype = log_probabilities.dtype();
  const Value weights = c.has("weight") ? wide(c, "weight") : b.fill(dtype, 1, {classes});
  const Value surprise = b.mul(b.unary(Op::kNeg, log_probabilities),
                               ops::along_axis(b, weights, axis, log_probabilities.rank()));
  const double smoothing = c.number_or("label_smoothing", 0);
  const auto smoothed = [&](Value losses) {
    if (smoothing == 0) return losses;
    return b.add(b.mul(losses, 1 - smoothing),
                 b.mul(ops::mean(b, surprise, {axis}, false), smoothing));
  };
  const Value target = c.tensor("target");
  if (is_float(target.dtype())) {
    return {reduced(c, smoothed(b.reduce(Op::kAdd, b.mul(surprise, wide(c, "target")), {axis})))};
  }
  const Value counts = b.not_equal(b.cast(target, DType::kI64), c.size("ignore_index"));
  const Value labels = ops::from_start(b, b.select(counts, target, 0));
  const Value losses =
      b.squeeze(ops::gather_elements(b, surprise, b.unsqueeze(labels, axis), axis), axis);
  const Value total_weight = sum_all(b, b.select(counts, b.take(weights, labels, 0), 0));
  return {reduced(c, b.select(counts, smoothed(losses), 0), total_weight),
          b.cast(total_weight, type_of_loss(c))};
}

Value binary_cross_entropy(Call& c, Value log_yes, Value log_no) {
  Builder& b = c.b;
  const Value target = wide(c, "target");
  if (c.has("pos_weight")) log_yes = b.mul(log_yes, wide(c, "pos_weight"));
  const Value losses = b.sub(b.mul(b.sub(target, 1), log_no), b.mul(target, log_yes));
  return reduced(c, c.has("weight") ? b.mul(losses, wide(c, "weight")) : losses);
}

}  // namespace

void add_losses(OperatorTable& t) {
  t.add("mse_loss", "self, target, reduction=1", kPlain,
        [](Call& c) { return reduced(c, ops::square(c.b, absolute_error(c))); });
  t.add("l1_loss", "self, target, reduction=1", kPlain,
        [](Call& c) { return reduced(c, absolute_error(c)); });
  t.add("huber_loss", "self, target, reduction=1, delta=1.0", kPlain,
        [](Call& c) { return reduced(c, huber(c, c.number("delta"))); });
  t.add("smooth_l1_loss", "self, target, reduction=1, beta=1.0", kPlain, [](Call& c) {
    const double beta = c.number("beta");
    return reduced(c, beta == 0 ? absolute_error(c) : c.b.div(huber(c, beta), beta));
  });
  const std::string classes = "self, target, weight=None, reduction=1, ignore_index=-100";
  t.add("nll_loss nll_loss2d nll_loss_nd", classes, kPlain,
        [](Call& c) { return negative_log_likelihood(c, wide(c, "self")).front(); });
  t.add("nll_loss_forward nll_loss2d_forward", classes, kPlain,
        [](Call& c) { return negative_log_likelihood(c, wide(c, "self")); });
  t.add("cross_entropy_loss", classes + ", label_smoothing=0.0", kPlain, [](Call& c) {
    return negative_log_likelihood(
               c, ops::log_softmax(c.b, wide(c, "self"), c.self().rank() == 1 ? 0 : 1))
        .front();
  });
  t.add("binary_cross_entropy", "self, target, weight=None, reduction=1", kPlain, [](Call& c) {
    constexpr double kLowestLog = -100;
    const Value log_yes = c.b.max(c.b.unary(Op::kLog, wide(c, "self")), kLowestLog);
    const Value log_no = c.b.unary(Op::kLog1p, c.b.unary(Op::kNeg, wide(c, "self")));
    return binary_cross_entropy(c, log_yes, c.b.max(log_no, kLowestLog));
  });
  t.add("binary_cross_entropy_with_logits",
        "self, target, weight=None, pos_weight=None, reduction=1", kPlain, [](Call& c) {
          const Value log_yes = ops::log_sigmoid(c.b, wide(c, "self"));
          return binary_cross_entropy(c, log_yes,
                                      ops::log_sigmoid(c.b, c.b.unary(Op::kNeg, wide(c, "self"))));
        });
}

}  // namespace graphc::fx
