#include "ir/ops/normalization.h"

#include "core/support/error.h"
#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"
#include "ir/ops/reductions.h"

namespace graphc::onnx {
namespace {

double epsilon_of(const Call& n) {
  return n.real("epsilon", 1e-5);
}

int first_axis(const Call& n) {
  return n.axis("axis", -1, n.input(0).rank());
}

Items batch_normalization(Builder& b, const Call& n) {
  Value x = n.input(0);
  refuse_old_training_mode(n);
  const double momentum = n.real("momentum", 0.9);
  if (!n.flag("training_mode")) {
    if (x.rank() == 1) x = b.unsqueeze(x, 1);
    // With spatial = 0, each position has statistics of its own.
    if (!n.flag("spatial", true)) x = ops::flatten(b, x, 1, -1);
    const Value result =
        ops::batch_norm(b, x, n.input(1), n.input(2), n.input(3), n.input(4), epsilon_of(n));
    return {b.reshape(result, n.input(0).shape())};
  }
  const auto parts = ops::batch_norm_training(b, x, n.input(1), n.input(2), epsilon_of(n));
  const auto running = [&](Value old, Value current) {
    const Value kept = b.mul(b.cast(old, current.dtype()), momentum);
    return b.cast(b.add(kept, b.mul(current, 1 - momentum)), old.dtype());
  };
  return {parts.result, running(n.input(3), parts.mean), running(n.input(4), parts.variance)};
}

Value instance_normalization(Builder& b, const Call& n) {
  const Value x = n.input(0);
  return ops::group_norm(b, x, x.size(1), n.input(1), n.input(2), epsilon_of(n)).result;
}

Value group_normalization(Builder& b, const Call& n) {
  const Value x = n.input(0);
  const int64_t groups = n.integer("num_groups");
  if (groups < 1) throw InputError("num_groups must be positive");
  n.ignore({"stash_type"});  // statistics are never taken below f32
  // Opset 18 has one scale and one bias for each group, and later ones for each channel.
  const auto by_channel = [&](Value vector) {
    if (n.opset() >= 21 || vector.size(0) != groups) return vector;
    return ops::repeat_interleave(b, vector, 0, floor_div(x.size(1), groups));
  };
  const Value scale = by_channel(n.input(1));
  return ops::group_norm(b, x, groups, scale, by_channel(n.input(2)), epsilon_of(n)).result;
}

Items layer_normalization(Builder& b, const Call& n) {
  const auto parts =
      ops::layer_norm(b, n.input(0), first_axis(n), n.input(1), n.optional(2), epsilon_of(n));
  const DType stash = n.dtype("stash_type", DType::kF32);
  return {parts.result, b.cast(parts.mean, stash), b.cast(parts.inverse_deviation, stash)};
}

Items rms_normalization(Builder& b, const Call& n) {
  const Value x = ops::widen(b, n.input(0));
  const auto parts = ops::rms_norm(b, x, first_axis(n), n.input(1), epsilon_of(n));
  const DType stash = n.dtype("stash_type", DType::kF32);
  return {b.cast(parts.result, n.input(1).dtype()), b.cast(parts.inverse_deviation, stash)};
}

Value lp_normalization(Builder& b, const Call& n) {
  const Value x = ops::widen(b, n.input(0));
  const Value norm = ops::norm(b, x, static_cast<double>(n.integer("p", 2)), {first_axis(n)}, true);
  return b.cast(b.select(b.equal(norm, 0), 0, b.div(x, norm)), n.input(0).dtype());
}

Value mean_variance_normalization(Builder& b, const Call& n) {
  const Value x = ops::widen(b, n.input(0));
  std::vector<int> axes;
  for (const int64_t axis : n.has("axes") ? n.integers("axes") : std::vector<int64_t>{0, 2, 3}) {
    axes.push_back(normalize_axis(axis, x.rank()));
  }
  if (axes.empty()) axes = ops::axes_from(0, x.rank());
  const Value centred = b.sub(x, ops::mean(b, x, axes, true));
  const Value deviation = b.unary(Op::kSqrt, ops::mean(b, ops::square(b, centred), axes, true));
  return b.cast(b.div(centred, b.add(deviation, n.real("epsilon", 1e-9))), n.input(0).dtype());
}

Value local_response_normalization(Builder& b, const Call& n) {
  const Value x = ops::channels_last(b, ops::widen(b, n.input(0)));
  const int64_t size = n.integer("size");
  if (size < 1) throw InputError("size must be positive");
  Shape low(x.rank(), 0);
  Shape high = low;
  low.back() = (size - 1) / 2;
  high.back() = size / 2;
  const Value padded = b.pad(x, low, high, Scalar::from_int(x.dtype(), 0));
  const Value neighbours = b.view(padded, ops::joined(x.shape(), {size}), [](const Shape& at) {
    Shape source(at.begin(), at.end() - 1);
    source.back() += at.back();
    return source;
  });
  const Value energy = ops::mean(b, ops::square(b, neighbours), {-1}, false);
  const Value base = b.add(b.mul(energy, n.real("alpha", 1e-4)), n.real("bias", 1));
  const Value result = b.div(x, ops::power(b, base, n.real("beta", 0.75)));
  return ops::channels_first(b, b.cast(result, n.input(0).dtype()));
}

// ONNX Runtime's optimizer writes both layer normalizations into the default domain at any opset.
constexpr Operator kNormalizationOperators[] = {
    {"BatchNormalization", 1, batch_normalization, "training outputs only from opset 14"},
    {"GroupNormalization", 18, group_normalization},
    {"InstanceNormalization", 1, instance_normalization},
    {"LRN", 1, local_response_normalization},
    {"LayerNormalization", 1, layer_normalization},
    {"LpNormalization", 1, lp_normalization},
    {"MeanVarianceNormalization", 9, mean_variance_normalization},
    {"RMSNormalization", 23, rms_normalization},
    {"SimplifiedLayerNormalization", 1, rms_normalization},
};

}  // namespace

void refuse_old_training_mode(const Call& n) {
  if (n.flag("is_test", true)) return;
  throw InputError("attribute 'is_test' cannot be 0; export the model for inference");
}

Operators normalization_operators() {
  return kNormalizationOperators;
}

}  // namespace graphc::onnx
