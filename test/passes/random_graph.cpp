#include "test/passes/random_graph.h"

#include <array>
#include <numeric>
#include <random>

#include "core/support/error.h"
#include "ir/builder/builder.h"

namespace graphc::test {
namespace {

constexpr int64_t kLargestSize = 8;
constexpr int64_t kMostElements = 600;

Size batch() {
  return Size::symbol("n", {1, kLargestSize});
}

// The standard distributions differ between libraries, and the engine does not.
Tensor random_tensor(const std::vector<int64_t>& shape, std::mt19937& random) {
  Tensor tensor = Tensor::zeros(DType::kF32, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    tensor.mutable_data<float>()[i] = static_cast<float>(random() % 2001) / 1000 - 1;
  }
  return tensor;
}

// Every value is f32, has at least one axis and is never empty.
class Generator {
 public:
  Generator(uint32_t seed, int host_percent)
      : choices_(seed), weights_(seed), host_percent_(host_percent) {}

  Module run(int steps) {
    pool_ = {b_.parameter("x", {DType::kF32, {batch(), 4}}),
             b_.parameter("image", {DType::kF32, {2, batch(), 3, 4}})};
    module_.inputs = {{"x"}, {"image"}};
    for (int step = 0; step < steps; ++step) {
      const size_t recent = std::min<size_t>(pool_.size(), 4);
      const Value x = pool_[pool_.size() - 1 - below(recent)];
      const Value y = below(8) == 0 ? repeat_block(x) : any_step(x);
      if (y.type().element_count().range().max <= kMostElements) pool_.push_back(y);
    }
    std::vector<Value> results = {pool_.back()};
    for (const Value value : pool_) {
      if (below(4) == 0) results.push_back(value);
    }
    for (size_t i = 0; i < results.size(); ++i) module_.outputs.push_back(fmt::format("y{}", i));
    module_.main = b_.finish(results);
    return std::move(module_);
  }

 private:
  using Step = Value (Generator::*)(Value);

  int below(size_t count) { return static_cast<int>(choices_() % count); }
  Value weight(const std::vector<int64_t>& shape) {
    return b_.constant(random_tensor(shape, weights_));
  }

  Value take_step(Step step, Value x) {
    const bool on_host = below(100) < host_percent_;
    b_.site().origins = {static_cast<int>(module_.sources.size())};
    b_.site().device = on_host ? Device::kHost : Device::kCuda;
    module_.sources.push_back({fmt::format("s{}", module_.sources.size()), "Step", -1, on_host});
    return (this->*step)(x);
  }

  Value shape_keeping_step(Value x) {
    constexpr std::array kSteps = {&Generator::unary,   &Generator::with_weight, &Generator::centre,
                                   &Generator::dense,   &Generator::flip,        &Generator::gate,
                                   &Generator::running, &Generator::attend};
    return take_step(kSteps[below(kSteps.size())], x);
  }

  Value any_step(Value x) {
    constexpr std::array kSteps = {
        &Generator::with_earlier, &Generator::transpose, &Generator::reshape,
        &Generator::slice,        &Generator::broadcast, &Generator::reduce,
        &Generator::convolve,     &Generator::concat,    &Generator::pad,
        &Generator::take,         &Generator::loop,      &Generator::branch_on_data};
    if (below(3) == 0) return shape_keeping_step(x);
    return take_step(kSteps[below(kSteps.size())], x);
  }

  // Replaying the choices gives equal blocks, each with weights of its own.
  Value repeat_block(Value x) {
    const int repeats = 2 + below(3);
    const std::mt19937 start = choices_;
    for (int repeat = 0; repeat < repeats; ++repeat) {
      choices_ = start;
      Value y = x;
      for (int step = 0; step < 4; ++step) y = shape_keeping_step(y);
      x = b_.add(x, b_.unary(Op::kTanh, y));
    }
    return x;
  }

  Value unary(Value x) {
    constexpr std::array kOps = {Op::kNeg, Op::kAbs, Op::kTanh, Op::kSigmoid, Op::kErf};
    return b_.unary(kOps[below(kOps.size())], x);
  }

  Value combine(const Operand& x, const Operand& y) {
    constexpr std::array kOps = {Op::kAdd, Op::kSub, Op::kMul, Op::kMin, Op::kMax};
    const Op op = kOps[below(kOps.size())];
    return below(2) == 0 ? b_.binary(op, x, y) : b_.binary(op, y, x);
  }

  Value with_weight(Value x) {
    if (below(3) == 0) return combine(x, below(3));  // 0 and 1 invite simplifications
    return combine(x, unary(weight({x.size(-1).constant().value_or(1)})));
  }

  Value with_earlier(Value x) {
    const auto same_type = [&](Value other) { return other.type() == x.type(); };
    return combine(x, *std::find_if(pool_.begin(), pool_.end(), same_type));
  }

  Value gate(Value x) { return b_.select(b_.less(x, 0.31415), b_.mul(x, 0.5), x); }
  Value centre(Value x) { return b_.sub(x, b_.reduce(Op::kMax, x, {below(x.rank())}, true)); }
  Value running(Value x) { return b_.scan(Op::kMax, x, below(x.rank())); }

  Value dense(Value x) {
    const std::optional<int64_t> width = x.size(-1).constant();
    if (!width) return unary(x);
    const Value w = weight({*width, *width});
    return b_.mul(b_.matmul(x, below(2) == 0 ? w : b_.transpose(w, {1, 0})), 1.0 / *width);
  }

  Value attend(Value x) {
    if (x.rank() < 2) return unary(x);
    const Value scores =
        b_.unary(Op::kExp, b_.unary(Op::kTanh, b_.matmul(x, b_.move_axis(x, -1, -2))));
    return b_.matmul(b_.div(scores, b_.reduce(Op::kAdd, scores, {-1}, true)), x);
  }

  Value flip(Value x) {
    const int axis = below(x.rank());
    return b_.narrow(x, axis, x.size(axis) - 1, x.size(axis), -1);
  }

  Value transpose(Value x) {
    const int from = below(x.rank());
    return b_.move_axis(x, from, below(x.rank()));
  }

  Value reshape(Value x) {
    Shape shape = x.shape();
    const int axis = below(x.rank());
    if (const std::optional<Size> half = exact_quotient(shape[axis], 2); half && x.rank() < 4) {
      shape[axis] = *half;
      shape.insert(shape.begin() + below(x.rank()), 2);
    } else if (axis > 0) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    }
    return b_.reshape(x, shape);
  }

  Value slice(Value x) {
    const int axis = below(x.rank());
    return b_.slice(x, axis, 0, x.size(axis), 2);
  }

  Value broadcast(Value x) {
    if (x.rank() >= 4) return reduce(x);
    Shape shape = x.shape();
    const int axis = below(x.rank() + 1);
    shape.insert(shape.begin() + axis, below(2) == 0 ? batch() : 3);
    return b_.broadcast_to(b_.unsqueeze(x, axis), shape);
  }

  Value reduce(Value x) {
    constexpr std::array kOps = {Op::kAdd, Op::kMin, Op::kMax};
    const Op op = kOps[below(kOps.size())];
    return b_.reduce(op, x, {below(x.rank())}, x.rank() == 1);
  }

  // Channels first, as importers give it, with a scale and a bias to fold.
  Value convolve(Value x) {
    if (x.rank() < 3 || !x.size(1).is_constant()) return dense(x);
    const int64_t channels = x.size(1).value();
    const int64_t groups = below(3) == 0 ? channels : 1;
    const size_t spatial = x.rank() - 2;
    std::vector<int64_t> shape(x.rank(), 3);
    shape.front() = 2 * groups;
    shape.back() = channels / groups;
    const attr::Conv conv{std::vector<int64_t>(spatial, 1 + below(2)),
                          std::vector<int64_t>(spatial, 1), Shape(spatial, 1), groups};
    const Value filters = weight(shape);
    Value y = b_.conv(b_.move_axis(x, 1, -1), filters, conv, Shape(spatial, 1));
    y = b_.mul(y, weight({2 * groups}));
    return b_.move_axis(b_.add(y, weight({2 * groups})), -1, 1);
  }

  Value concat(Value x) {
    const Value other = unary(x);
    return b_.concat({x, other}, below(x.rank()));
  }

  Value pad(Value x) {
    Shape low(x.rank());
    Shape high(x.rank());
    low[below(x.rank())] = 1;
    high[below(x.rank())] = 2;
    return b_.pad(x, low, high, Scalar::from_double(DType::kF32, 0.25));
  }

  Value take(Value x) {
    const Tensor indices = Tensor::from_vector(DType::kI64, {3}, std::vector<int64_t>{-1, 0, 0});
    return b_.take(x, b_.constant(indices), below(x.rank()));
  }

  // The node that holds a body keeps its own site, whatever the steps inside chose.
  std::vector<Value> body(Value x) {
    const BuildSite site = b_.site();
    const Value y = shape_keeping_step(x);
    b_.site() = site;
    return {y};
  }

  Value loop(Value x) {
    return b_.for_loop(2, {x}, [&](Size, const std::vector<Value>& v) { return body(v[0]); })[0];
  }

  Value branch_on_data(Value x) {
    std::vector<int> axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const Size taken = b_.read_sizes(b_.less(b_.reduce(Op::kMax, x, axes), 0.87654), {0, 1})[0];
    const auto branch = [&] { return body(x); };
    return b_.if_else(taken, branch, branch)[0];
  }

  std::mt19937 choices_;
  std::mt19937 weights_;
  int host_percent_;
  Builder b_;
  Module module_;
  std::vector<Value> pool_;
};

}  // namespace

Module random_module(uint32_t seed, int steps, int host_percent) {
  return Generator(seed, host_percent).run(steps);
}

std::vector<Tensor> random_arguments(const Module& module, int64_t size) {
  std::mt19937 random(size);
  std::vector<Tensor> arguments;
  for (const Value parameter : module.main->parameters()) {
    arguments.push_back(random_tensor(evaluate(parameter.shape(), {{batch(), size}}), random));
  }
  return arguments;
}

}  // namespace graphc::test
