#include "ir/eval/evaluator.h"

#include <algorithm>

#include "core/size/binding.h"
#include "core/support/error.h"
#include "ir/dependencies.h"
#include "ir/eval/operators.h"
#include "ir/index_map.h"

namespace graphc {
namespace {

using Tensors = std::vector<Tensor>;

void bind_parameters(const Function& function, std::span<const Tensor> arguments,
                     SizeBindings& sizes) {
  const std::vector<Value>& parameters = function.parameters();
  if (arguments.size() != parameters.size()) {
    throw InputError("{} takes {} arguments, but got {}", function.name(), parameters.size(),
                     arguments.size());
  }
  for (bool progress = true; progress;) {
    progress = false;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Shape& shape = parameters[i].shape();
      for (size_t axis = 0; axis < std::min(shape.size(), arguments[i].shape().size()); ++axis) {
        progress |= solve_for_symbol(shape[axis], arguments[i].shape()[axis], sizes);
      }
    }
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Type& type = parameters[i].type();
    if (arguments[i].dtype() != type.dtype || arguments[i].shape().size() != type.shape.size() ||
        arguments[i].shape() != evaluate(type.shape, sizes)) {
      throw InputError("'{}' must be {}, but is {}",
                       parameters[i].node->get<attr::Parameter>().name, type.to_string(),
                       arguments[i].type_string());
    }
  }
}

Tensor allocate(const Type& type, const SizeBindings& sizes) {
  return Tensor::zeros(type.dtype, evaluate(type.shape, sizes));
}

// The node's index map over the coordinates of a concrete shape.
Size concrete_index_map(const Node& node, const SizeBindings& sizes) {
  const Size expression = sizes_in(node.attributes)[0];
  if (sizes.empty()) return expression;
  return expression.substitute({sizes.begin(), sizes.end()});
}

Tensor evaluate_view(const Node& node, const Tensor& x, const SizeBindings& sizes) {
  const eval::Extents extents = evaluate(node.type().shape, sizes);
  const int64_t bytes = byte_count(x.dtype(), extents);
  if (bytes == 0) return Tensor::zeros(x.dtype(), extents);
  const Size position = concrete_index_map(node, sizes);
  const Shape shape(extents.begin(), extents.end());
  if (bytes == std::ssize(x.bytes()) && position == linearize(coordinates(shape), shape)) {
    return x.reshaped(extents);
  }
  Tensor result = Tensor::zeros(x.dtype(), extents);
  eval::view(x, position, result);
  return result;
}

void compute(const Node& node, std::span<const Tensor> operands, const SizeBindings& sizes,
             Tensor& result) {
  switch (node.op) {
    case Op::kFill: return eval::fill(node.get<attr::Fill>().value, result);
    case Op::kIndex: return eval::index(concrete_index_map(node, sizes), result);
    case Op::kEmpty: return;
    case Op::kPlace:
      return eval::place(operands[0], operands[1], concrete_index_map(node, sizes), result);
    case Op::kPad: {
      const auto& pad = node.get<attr::Pad>();
      return eval::pad(operands[0], evaluate(pad.low, sizes), pad.value, result);
    }
    case Op::kConcat: return eval::concat(operands, node.get<attr::Concat>().axis, result);
    case Op::kAppend: return eval::concat(operands, 0, result);
    case Op::kGather: return eval::gather(operands, node.get<attr::Indexing>(), result);
    case Op::kScatter: return eval::scatter(operands, node.get<attr::Indexing>(), result);
    case Op::kUnpack: return eval::unpack(operands[0], node.get<attr::Unpack>(), result);
    case Op::kDequantize: return eval::dequantize(operands, node.get<attr::Dequantize>(), result);
    case Op::kQuantize: return eval::quantize(operands[0], operands[1], result);
    case Op::kReduce: return eval::reduce(operands[0], node.get<attr::Combine>().combiner, result);
    case Op::kScan: return eval::scan(operands[0], node.get<attr::Combine>().combiner, result);
    case Op::kSort: return eval::sort(operands[0], node.get<attr::Sort>().descending, result);
    case Op::kFind: return eval::find(operands[0], result);
    case Op::kSuppress: return eval::suppress(operands, result);
    case Op::kFourier: {
      const auto& fourier = node.get<attr::Fourier>();
      return eval::fourier(operands[0], fourier.length.evaluate(sizes), fourier.inverse, result);
    }
    case Op::kPoolRegions:
      return eval::pool_regions(operands, node.get<attr::PoolRegions>(), result);
    case Op::kMatMul: return eval::matmul(operands[0], operands[1], result);
    case Op::kConv: {
      const auto& conv = node.get<attr::Conv>();
      return eval::conv(operands[0], operands[1], conv, evaluate(conv.low_pads, sizes), result);
    }
    default:
      GRAPHC_CHECK(node.kind() == OpKind::kElementwise, "{} has no value", info(node.op).name);
      return eval::elementwise(node.op, operands, result);
  }
}

void read_size(const attr::ReadSize& read, const Tensor& x, SizeBindings& sizes) {
  const int64_t position = read.position.evaluate(sizes);
  const std::string& what = read.about.empty() ? read.symbol.name() : read.about;
  if (position < 0 || position >= x.element_count()) {
    throw InputError("{} is element {} of {}, which has no such element", what, position,
                     x.type_string());
  }
  bind_symbol(read.symbol, x.at(position).as_int(), what, sizes);
}

void bind_axes(const Node& node, const Tensors& values, SizeBindings& sizes) {
  for (const BoundAxis& bound : bound_axes(node)) {
    sizes[bound.symbol] = values[bound.value].shape()[bound.axis];
  }
}

Tensors run_while(const Node& node, std::span<const Tensor> operands, SizeBindings& sizes,
                  const NodeObserver& observer) {
  const auto& loop = node.get<attr::While>();
  Tensors arguments(operands.begin(), operands.end());
  bind_axes(node, arguments, sizes);
  while (arguments[0].at(0).as_int() != 0) {
    const Tensors next = evaluate(*loop.body, arguments, sizes, observer);
    std::copy(next.begin(), next.end(), arguments.begin());
    bind_axes(node, arguments, sizes);
  }
  arguments.resize(loop.carried);
  return arguments;
}

Tensors run_for(const Node& node, std::span<const Tensor> operands, SizeBindings& sizes,
                const NodeObserver& observer) {
  const auto& loop = node.get<attr::For>();
  Tensors arguments(operands.begin(), operands.end());
  bind_axes(node, arguments, sizes);
  Tensors stacks;
  for (size_t i = loop.carried; i < node.types.size(); ++i) {
    stacks.push_back(allocate(node.types[i], sizes));
  }
  const int64_t count = loop.count.evaluate(sizes);
  for (int64_t step = 0; step < count; ++step) {
    SizeBindings inner = sizes;
    inner[loop.counter] = step;
    const Tensors next = evaluate(*loop.body, arguments, std::move(inner), observer);
    std::copy_n(next.begin(), loop.carried, arguments.begin());
    bind_axes(node, arguments, sizes);
    for (size_t i = 0; i < stacks.size(); ++i) {
      const std::span<const std::byte> slice = next[loop.carried + i].bytes();
      std::copy(slice.begin(), slice.end(), stacks[i].mutable_data() + step * slice.size());
    }
  }
  arguments.resize(loop.carried);
  arguments.insert(arguments.end(), stacks.begin(), stacks.end());
  return arguments;
}

// For each node, the id of the last node that needs its results.
std::vector<size_t> last_uses(const Function& function) {
  std::vector<size_t> last(function.nodes().size());
  for (const auto& node : function.nodes()) {
    last[node->id] = node->id;
    for (const Value operand : node->operands) last[operand.node->id] = node->id;
  }
  for (const Value result : function.results()) last[result.node->id] = last.size();
  return last;
}

}  // namespace

Tensors evaluate(const Node& node, std::span<const Tensor> operands, SizeBindings& sizes,
                 const NodeObserver& observer) {
  switch (node.op) {
    case Op::kConstant: return {node.get<attr::Constant>().tensor};
    case Op::kView: return {evaluate_view(node, operands[0], sizes)};
    case Op::kTransfer: return {operands[0]};
    case Op::kReadSize: read_size(node.get<attr::ReadSize>(), operands[0], sizes); return {};
    case Op::kRequire: {
      const auto& require = node.get<attr::Require>();
      if (require.condition.evaluate(sizes) == 0) throw InputError("{}", require.message);
      return {};
    }
    case Op::kIf: {
      const auto& branch = node.get<attr::If>();
      const bool taken = branch.condition.evaluate(sizes) != 0;
      Tensors results =
          evaluate(taken ? *branch.then_branch : *branch.else_branch, operands, sizes, observer);
      bind_axes(node, results, sizes);
      return results;
    }
    case Op::kWhile: return run_while(node, operands, sizes, observer);
    case Op::kFor: return run_for(node, operands, sizes, observer);
    case Op::kCall:
    case Op::kFusion: return evaluate(*node.get<attr::Call>().body, operands, sizes, observer);
    case Op::kCustom:
      throw InputError("the reference evaluator does not know the plugin operator {}",
                       node.get<attr::Custom>().op);
    default: break;
  }
  Tensor result = allocate(node.type(), sizes);
  if (result.element_count() > 0) compute(node, operands, sizes, result);
  if (observer) observer(node, operands, result, sizes);
  return {std::move(result)};
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const Node node{.op = Op::kCast,
                  .types = {{dtype, {tensor.shape().begin(), tensor.shape().end()}}}};
  SizeBindings none;
  return evaluate(node, {&tensor, 1}, none).front();
}

Tensors evaluate(const Function& function, std::span<const Tensor> arguments, SizeBindings sizes,
                 const NodeObserver& observer) {
  bind_parameters(function, arguments, sizes);
  const std::vector<size_t> last = last_uses(function);
  std::vector<Tensors> values(function.nodes().size());
  const auto lookup = [&](const std::vector<Value>& wanted) {
    Tensors tensors;
    tensors.reserve(wanted.size());
    for (const Value value : wanted) tensors.push_back(values[value.node->id][value.result]);
    return tensors;
  };
  for (size_t id = 0; id < values.size(); ++id) {
    const Node& node = *function.nodes()[id];
    if (node.op == Op::kParameter) {
      values[id] = {arguments[node.get<attr::Parameter>().position]};
    } else {
      values[id] = evaluate(node, lookup(node.operands), sizes, observer);
    }
    if (last[id] == id) values[id].clear();
    for (const Value operand : node.operands) {
      if (last[operand.node->id] == id) values[operand.node->id].clear();
    }
  }
  return lookup(function.results());
}

}  // namespace graphc
