// Normalization layers.
#include "ir/ops/normalization.h"

#include <limits>

#include "core/support/error.h"
#include "ir/import/fx/operators.h"
#include "ir/ops/math.h"
#include "ir/ops/reductions.h"

namespace graphc::fx {
namespace {

int first_normalized_axis(Call& c) {
  const Value x = c.self();
  const Shape sizes = c.sizes("normalized_shape");
  const int first = normalize_axis(-std::ssize(sizes), x.rank());
  for (size_t i = 0; i < sizes.size(); ++i) {
    c.b.unify(x.shape()[first + i], sizes[i], "the input's last sizes and the normalized shape");
  }
  return first;
}

ops::Normalized layer_norm(Call& c) {
  return ops::layer_norm(c.b, c.self(), first_normalized_axis(c), c.optional_tensor("weight"),
                         c.optional_tensor("bias"), c.number("eps"));
}

ops::Normalized rms_norm(Call& c) {
  const double machine = c.self().dtype() == DType::kF64 ? std::numeric_limits<double>::epsilon()
                                                         : std::numeric_limits<float>::epsilon();
  return ops::rms_norm(c.b, c.self(), first_normalized_axis(c), c.optional_tensor("weight"),
                       c.number_or("eps", machine));
}

ops::Normalized group_norm(Call& c, Size groups) {
  return ops::group_norm(c.b, c.self(), groups, c.optional_tensor("weight"),
                         c.optional_tensor("bias"), c.number("eps"));
}

List with_statistics(const ops::Normalized& normalized) {
  return {normalized.result, normalized.mean, normalized.inverse_deviation};
}

Value with_running_statistics(Call& c) {
  return ops::batch_norm(c.b, c.self(), c.optional_tensor("weight"), c.optional_tensor("bias"),
                         c.tensor("running_mean"), c.tensor("running_var"),
                         c.number(c.either("eps", "epsilon")));
}

struct BatchNorm {
  List results;  // the output, and the batch's mean and inverse deviation
  Value running_mean;
  Value running_variance;
};

BatchNorm batch_norm(Call& c) {
  BatchNorm norm{{}, c.optional_tensor("running_mean"), c.optional_tensor("running_var")};
  if (!c.flag("training")) {
    norm.results = {with_running_statistics(c), only_for_training(), only_for_training()};
    return norm;
  }
  Builder& b = c.b;
  const Value x = c.self();
  const ops::Normalized batch =
      ops::batch_norm_training(b, x, c.optional_tensor("weight"), c.optional_tensor("bias"),
                               c.number(c.either("eps", "epsilon")));
  norm.results = with_statistics(batch);
  if (!norm.running_mean) return norm;
  const double momentum = c.number(c.either("momentum", "exponential_average_factor"));
  const auto blended = [&](Value old, Value next) {
    return b.add(ops::scaled(b, old, 1 - momentum),
                 ops::scaled(b, b.cast(next, old.dtype()), momentum));
  };
  const Size count = x.size(0) * ops::reduced_count(x, ops::axes_from(2, x.rank()));
  norm.running_mean = blended(norm.running_mean, batch.mean);
  norm.running_variance =
      blended(norm.running_variance, b.div(b.mul(batch.variance, count), count - 1));
  return norm;
}

List updating_batch_norm(Call& c) {
  const BatchNorm norm = batch_norm(c);
  if (c.flag("training") && norm.running_mean) {
    c.memory.write(c.id("running_mean"), norm.running_mean);
    c.memory.write(c.id("running_var"), norm.running_variance);
  }
  return norm.results;
}

Object instance_norm(Call& c) {
  if (!c.flag("use_input_stats")) return with_running_statistics(c);
  refuse_training_if(c.has("running_mean"));
  return group_norm(c, c.self().size(1)).result;
}

// The weight, and the norms of `v` over all axes but one.
List weight_norm(Call& c) {
  const Value v = ops::widen(c.b, c.self());
  std::vector<int> axes = ops::axes_from(0, v.rank());
  if (c.integer("dim") != -1) std::erase(axes, c.axis("dim", v.rank()));
  const Value norms = ops::norm(c.b, v, 2, axes, true);
  const Value weight = c.b.mul(v, c.b.div(c.operand("g", v.dtype()), norms));
  return {c.b.cast(weight, c.self().dtype()), norms};
}

void add_batch_norms(OperatorTable& t) {
  constexpr int kUpdating = kKeepsLayout | kUpdatesStatistics;
  const std::string tensors = "input, weight, bias, running_mean, running_var, ";
  const auto updating = [](Call& c) { return updating_batch_norm(c); };
  t.add("batch_norm", tensors + "training, momentum, eps, cudnn_enabled", kUpdating,
        [](Call& c) { return updating_batch_norm(c).front(); });
  t.add("native_batch_norm _native_batch_norm_legit", tensors + "training, momentum, eps",
        kUpdating, updating);
  t.add("_native_batch_norm_legit.no_stats", "input, weight, bias, training, momentum, eps",
        kKeepsLayout, updating);
  t.add("_native_batch_norm_legit_no_training", tensors + "momentum, eps", kKeepsLayout, updating);
  t.add("_native_batch_norm_legit_functional", tensors + "training, momentum, eps", kKeepsLayout,
        [](Call& c) {
          BatchNorm norm = batch_norm(c);
          norm.results.insert(norm.results.end(), {norm.running_mean, norm.running_variance});
          return norm.results;
        });
  const auto with_reserve = [](Call& c) {
    List results = updating_batch_norm(c);
    results.push_back(only_for_training());
    return results;
  };
  t.add("_batch_norm_no_update", tensors + "momentum, eps", kKeepsLayout, with_reserve);
  t.add("cudnn_batch_norm", tensors + "training, exponential_average_factor, epsilon", kUpdating,
        with_reserve);
  t.add("instance_norm", tensors + "use_input_stats, momentum, eps, cudnn_enabled", kPlain,
        instance_norm);
}

}  // namespace

void add_normalization(OperatorTable& t) {
  add_batch_norms(t);
  t.add("layer_norm",
        "input, normalized_shape, weight=None, bias=None, eps=1e-05, cudnn_enable=True", kPlain,
        [](Call& c) { return layer_norm(c).result; });
  t.add("native_layer_norm", "input, normalized_shape, weight, bias, eps", kPlain,
        [](Call& c) { return with_statistics(layer_norm(c)); });
  t.add("rms_norm", "input, normalized_shape, weight=None, eps=None", kPlain,
        [](Call& c) { return rms_norm(c).result; });
  t.add("_fused_rms_norm", "input, normalized_shape, weight, eps", kPlain, [](Call& c) {
    const ops::Normalized normalized = rms_norm(c);
    return List{normalized.result, normalized.inverse_deviation};
  });
  t.add("group_norm", "input, num_groups, weight=None, bias=None, eps=1e-05, cudnn_enabled=True",
        kKeepsLayout, [](Call& c) { return group_norm(c, c.size("num_groups")).result; });
  t.add("native_group_norm", "input, weight, bias, N, C, HxW, group, eps", kKeepsLayout,
        [](Call& c) { return with_statistics(group_norm(c, c.size("group"))); });
  t.add("_weight_norm", "v, g, dim=0", kPlain, [](Call& c) { return weight_norm(c).front(); });
  t.add("_weight_norm_interface", "v, g, dim=0", kPlain, [](Call& c) { return weight_norm(c); });
}

}  // namespace graphc::fx
