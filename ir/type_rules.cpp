#include "ir/type_rules.h"

#include <algorithm>

#include "core/support/error.h"
#include "ir/casts.h"
#include "ir/dependencies.h"
#include "ir/encoding.h"

namespace graphc {
namespace {

void expect(bool condition, std::string_view rule) {
  if (!condition) throw InternalError("{}", rule);
}

template <typename Attribute>
const Attribute& attribute(const Node& node) {
  const auto* found = std::get_if<Attribute>(&node.attributes);
  expect(found != nullptr, "the attributes belong to another operator");
  return *found;
}

void expect_no_attributes(const Node& node) {
  attribute<std::monostate>(node);
}

void expect_same_dtype(const Node& node, Value operand) {
  expect(operand.dtype() == node.type().dtype, "the result must keep the element type");
}

bool same_prefix(const Shape& a, const Shape& b, int count) {
  return std::equal(a.begin(), a.begin() + count, b.begin());
}

void expect_combiner(Op op) {
  expect(op == Op::kAdd || op == Op::kMul || op == Op::kMin || op == Op::kMax,
         "the combiner must be add, mul, min or max");
}

void check_constant(const Node& node) {
  const Tensor& tensor = attribute<attr::Constant>(node).tensor;
  const Shape& shape = node.type().shape;
  expect(tensor.dtype() == node.type().dtype &&
             std::equal(shape.begin(), shape.end(), tensor.shape().begin(), tensor.shape().end()),
         "the data must have the node's type");
}

void check_elementwise(const Node& node) {
  expect_no_attributes(node);
  const OpInfo& row = info(node.op);
  const DType computed = node.operands.back().dtype();
  const DType result = node.type().dtype;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Value operand = node.operands[i];
    expect(operand.shape() == node.type().shape, "every operand must have the result's shape");
    if (node.op == Op::kSelect && i == 0) {
      expect(operand.dtype() == DType::kBool, "the condition must be bool");
    } else if (node.op == Op::kQuantize && i == 0) {
      expect(operand.dtype() == DType::kF32 && byte_width(computed) <= 2,
             "f32 steps become levels of 8 or 16 bits");
    } else {
      expect(operand.dtype() == computed, "the operands must have one element type");
    }
  }
  expect(accepts(row.domain, computed), "the operator does not take this element type");
  if (node.op == Op::kBitcast) {
    expect(result != DType::kBool && byte_width(result) == byte_width(computed),
           "a bitcast goes between number types of one width");
  } else if (row.compares) {
    expect(result == DType::kBool, "a comparison gives bool");
  } else if (node.op != Op::kCast) {
    expect_same_dtype(node, node.operands.back());
  }
}

void check_pad(const Node& node) {
  const auto& pad = attribute<attr::Pad>(node);
  const Value x = node.operands[0];
  expect_same_dtype(node, x);
  expect(pad.value.dtype() == x.dtype(), "the padding must have the operand's element type");
  expect(node.type().rank() == x.rank() && std::ssize(pad.low) == x.rank(),
         "the operand, the offsets and the result must have one rank");
  for (int axis = 0; axis < x.rank(); ++axis) {
    expect(pad.low[axis].range().max >= 0, "an offset must not be negative");
    expect(!provably_less(node.type().shape[axis], pad.low[axis] + x.shape()[axis]),
           "the operand must fit in the result");
  }
}

void check_concat(const Node& node, int axis) {
  const Type& result = node.type();
  expect(axis >= 0 && axis < result.rank(), "the axis is out of range");
  Size total = 0;
  for (const Value piece : node.operands) {
    expect_same_dtype(node, piece);
    expect(piece.rank() == result.rank(), "every piece must have the result's rank");
    for (int other = 0; other < result.rank(); ++other) {
      expect(other == axis || piece.shape()[other] == result.shape[other],
             "the pieces may differ only along the axis");
    }
    total += piece.shape()[axis];
  }
  expect(total == result.shape[axis], "the pieces must add up to the result");
}

void check_indexing(const Node& node) {
  const auto& indexing = attribute<attr::Indexing>(node);
  const bool scatters = node.op == Op::kScatter;
  const size_t first_index = scatters ? 2 : 1;
  const size_t indexed =
      std::count(indexing.axes.begin(), indexing.axes.end(), attr::Indexing::kIndexed);
  expect(node.operands.size() == first_index + indexed, "each indexed axis needs an index tensor");
  const Value data = node.operands[0];
  const Type& visited = scatters ? node.operands[1].type() : node.type();
  expect(visited.dtype == data.dtype(), "the elements must keep the data's type");
  expect(!scatters || node.type() == data.type(), "the result must have the data's type");
  expect(std::ssize(indexing.axes) == data.rank(), "`axes` must name each axis of the data");
  for (const int axis : indexing.axes) {
    expect(axis >= attr::Indexing::kIndexed && axis < visited.rank(), "an axis is out of range");
  }
  for (size_t i = first_index; i < node.operands.size(); ++i) {
    expect(is_integer(node.operands[i].dtype()), "indices must be integers");
    expect(node.operands[i].shape() == visited.shape,
           "indices must have the shape of the gathered or scattered elements");
  }
  expect(scatters || !indexing.combiner, "a gather has no combiner");
  if (indexing.combiner) expect_combiner(*indexing.combiner);
}

void check_unpack(const Node& node) {
  const auto& unpack = attribute<attr::Unpack>(node);
  const Value codes = node.operands[0];
  expect(codes.dtype() == info(unpack.format).codes, "the operand must have the format's type");
  expect(unpack.layout.empty() || (node.type().rank() >= 2 && is_valid(unpack.layout)),
         "a layout must give each element of a matrix one place");
  const Size count = product(padded_shape(node.type().shape, unpack.layout));
  expect(!provably_less(codes.type().bytes() * 8, count * bits_of(unpack.format)),
         "the operand must hold a code for each element");
}

void check_dequantize(const Node& node) {
  const int64_t block = attribute<attr::Dequantize>(node).block;
  expect(node.operands.size() == 2 || node.operands.size() == 3, "it takes 2 or 3 operands");
  Shape shape = node.type().shape;
  expect(shape.size() >= 2 && node.operands[0].shape() == shape && is_float(node.type().dtype),
         "the result must be floats, in the shape of a matrix of levels");
  expect(block > 0, "a block must not be empty");
  shape[shape.size() - 2] = ceil_div(shape[shape.size() - 2], block);
  expect(node.operands[1].shape() == shape && node.operands.back().shape() == shape,
         "scales and zero points must have one row for each block");
}

void check_combine(const Node& node) {
  const auto& combine = attribute<attr::Combine>(node);
  const Value x = node.operands[0];
  expect_combiner(combine.combiner);
  expect_same_dtype(node, x);
  if (node.op == Op::kScan) {
    expect(combine.axes == 1 && x.rank() >= 1, "a scan runs along one axis");
    expect(x.type() == node.type(), "the result must have the operand's type");
    return;
  }
  const int kept = node.type().rank();
  expect(combine.axes >= 0 && kept + combine.axes == x.rank() &&
             same_prefix(node.type().shape, x.shape(), kept),
         "the result must be the operand without its last axes");
}

void check_product(const Node& node) {
  const Value a = node.operands[0];
  const Value b = node.operands[1];
  const Type& result = node.type();
  const bool are_levels = is_byte(a.dtype()) && is_byte(b.dtype()) && result.dtype == DType::kI32;
  expect(are_levels || (a.dtype() == b.dtype() && a.dtype() != DType::kBool),
         "the operands must have one number type");
  const bool wider = is_float(result.dtype) == is_float(a.dtype()) &&
                     byte_width(result.dtype) > byte_width(a.dtype());
  expect(result.dtype == a.dtype() || wider, "the result must have the same type or a wider one");
  expect(result.rank() >= 2 && a.rank() == result.rank() && b.rank() == result.rank(),
         "the operands and the result must have one rank, of at least 2");
}

void check_matmul(const Node& node) {
  expect_no_attributes(node);
  check_product(node);
  const Value a = node.operands[0];
  const Value b = node.operands[1];
  expect(same_prefix(a.shape(), b.shape(), a.rank() - 2), "the leading sizes must agree");
  expect(a.size(-1) == b.size(-2), "the inner sizes must agree");
  expect(same_prefix(node.type().shape, a.shape(), a.rank() - 1) &&
             node.type().shape.back() == b.size(-1),
         "the result must be [..., M, N]");
}

void check_conv(const Node& node) {
  const auto& conv = attribute<attr::Conv>(node);
  expect(node.operands.size() == 2 || node.operands.size() == 3, "it takes 2 or 3 operands");
  check_product(node);
  const Value x = node.operands[0];
  const Value weight = node.operands[1];
  const size_t spatial = x.rank() - 2;
  expect(conv.strides.size() == spatial && conv.dilations.size() == spatial &&
             conv.low_pads.size() == spatial,
         "each spatial axis needs a stride, a dilation and a pad");
  for (size_t axis = 0; axis < spatial; ++axis) {
    expect(conv.strides[axis] > 0 && conv.dilations[axis] > 0,
           "strides and dilations must be positive");
  }
  expect(conv.groups > 0 && x.size(-1) == weight.size(-1) * conv.groups,
         "the input's channels must be the weight's times the groups");
  expect(weight.size(0).constant().value_or(0) % conv.groups == 0,
         "the groups must divide the filters");
  expect(node.type().shape.front() == x.size(0) && node.type().shape.back() == weight.size(0),
         "the result must be [N, ..., O]");
}

void check_sort(const Node& node) {
  attribute<attr::Sort>(node);
  const Value x = node.operands[0];
  expect(x.rank() >= 1, "a scalar has no axis to sort");
  expect(node.type().dtype == DType::kI64 && node.type().rank() == x.rank() &&
             same_prefix(node.type().shape, x.shape(), x.rank() - 1) &&
             !provably_less(x.size(-1), node.type().shape.back()),
         "the result must be i64, in the operand's shape or with shorter rows");
}

void check_find(const Node& node) {
  expect_no_attributes(node);
  expect(node.operands[0].dtype() == DType::kBool && node.operands[0].rank() == 1 &&
             node.type().dtype == DType::kI64 && node.type().rank() == 1,
         "a bool vector gives an i64 vector");
}

void check_suppress(const Node& node) {
  expect_no_attributes(node);
  const Type& scores = node.operands[1].type();
  expect(scores.dtype == DType::kF32 && scores.rank() == 3 &&
             node.operands[0].type() == Type{DType::kF32, {scores.shape[0], scores.shape[2], 4}} &&
             node.operands[2].type() == Type{DType::kBool, scores.shape} &&
             node.operands[3].type() == Type{DType::kF32, {}},
         "it takes f32 boxes and scores, a bool for each score, and an f32 scalar");
  expect(node.type().dtype == DType::kI64 && node.type().rank() == 3 &&
             same_prefix(node.type().shape, scores.shape, 2),
         "the result must be i64 [images, classes, limit]");
}

void check_fourier(const Node& node) {
  const Size length = attribute<attr::Fourier>(node).length;
  const Value x = node.operands[0];
  expect_same_dtype(node, x);
  expect(x.dtype() == DType::kF32 || x.dtype() == DType::kF64, "it takes f32 or f64");
  expect(x.rank() >= 2 && node.type().rank() == x.rank() &&
             same_prefix(node.type().shape, x.shape(), x.rank() - 2),
         "the result must keep all but the last two axes");
  for (const Value rows : {x, node.value()}) {
    expect((rows.size(-1) == 1 || rows.size(-1) == 2) && !provably_less(length, rows.size(-2)),
           "a row must have at most `length` numbers, of 1 or 2 parts");
  }
}

void check_pool_regions(const Node& node) {
  const auto& pool = attribute<attr::PoolRegions>(node);
  const Value x = node.operands[0];
  const Shape& shape = node.type().shape;
  expect_same_dtype(node, x);
  expect(pool.samples >= 0 && (pool.combiner == Op::kAdd || pool.combiner == Op::kMax),
         "the combiner must be add or max, and the samples not negative");
  expect(is_float(x.dtype()) && x.rank() == 4 && shape.size() == 4 && shape[3] == x.size(3),
         "floats [N, H, W, C] give [R, rows, columns, C]");
  const DType real = is_half(x.dtype()) ? DType::kF32 : x.dtype();
  expect(node.operands[1].type() == Type{real, {shape[0], 4}} &&
             node.operands[2].type() == Type{DType::kI64, {shape[0]}},
         "each region needs four numbers and an i64 image");
}

// Whether `given` is the `declared` type, but for the sizes that the node binds.
bool fits(const Type& given, const Type& declared, const Node& node) {
  const std::span<const Size> binds = symbols_bound_by(node);
  return given.dtype == declared.dtype &&
         std::ranges::equal(given.shape, declared.shape, [&](Size size, Size wanted) {
           return size == wanted || std::ranges::find(binds, wanted) != binds.end();
         });
}

// Returns the callee's results.
const std::vector<Value>& check_arguments(const Node& node, const FunctionRef& callee) {
  expect(callee != nullptr, "a function is missing");
  const std::vector<Value>& parameters = callee->parameters();
  if (parameters.size() != node.operands.size()) {
    throw InternalError("{} takes {} arguments", callee->name(), parameters.size());
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (fits(node.operands[i].type(), parameters[i].type(), node)) continue;
    throw InternalError("parameter {} of {} is {}", i, callee->name(),
                        parameters[i].type().to_string());
  }
  if (callee->results().size() != node.types.size()) {
    throw InternalError("{} has {} results", callee->name(), callee->results().size());
  }
  return callee->results();
}

// A `for` stacks the results that it does not carry.
void check_call(const Node& node, const FunctionRef& callee) {
  const std::vector<Value>& results = check_arguments(node, callee);
  const int carried = carried_count(node);
  for (int i = 0; i < std::ssize(results); ++i) {
    Type given = results[i].type();
    if (node.op == Op::kFor && i >= carried) {
      given.shape.insert(given.shape.begin(), node.get<attr::For>().count);
    }
    const Type& declared = i < carried ? callee->parameters()[i].type() : node.types[i];
    expect(fits(node.types[i], declared, node), "a carried value must keep its type");
    if (fits(given, declared, node)) continue;
    throw InternalError("result {} of {} gives {}", i, callee->name(), given.to_string());
  }
}

void check_binds(const Node& node) {
  for (const BoundAxis& bound : bound_axes(node)) {
    expect(bound.symbol.is_symbol(), "only a symbol can be bound");
  }
}

void check_if(const Node& node) {
  check_call(node, attribute<attr::If>(node).then_branch);
  check_call(node, attribute<attr::If>(node).else_branch);
  check_binds(node);
}

void check_loop(const Node& node, int carried, const FunctionRef& body) {
  expect(carried >= 0 && carried <= std::ssize(node.operands) && carried <= std::ssize(node.types),
         "each carried value needs an operand and a result");
  check_call(node, body);
  check_binds(node);
}

void check_while(const Node& node) {
  const auto& loop = attribute<attr::While>(node);
  expect(loop.carried == std::ssize(node.types), "the results must be the carried values");
  expect(loop.carried > 0 && node.type() == Type{DType::kBool, {}},
         "the first carried value must be a bool scalar");
  check_loop(node, loop.carried, loop.body);
}

void check_for(const Node& node) {
  const auto& loop = attribute<attr::For>(node);
  expect(loop.counter.is_symbol(), "the counter must be a symbol");
  check_loop(node, loop.carried, loop.body);
}

void check_read_size(const Node& node) {
  expect(attribute<attr::ReadSize>(node).symbol.is_symbol(), "only a symbol can be bound");
  expect(!is_float(node.operands[0].dtype()), "a size is read from integers or bools");
}

void check_arity(const Node& node) {
  const int operands = info(node.op).operands;
  if (operands >= 0 && operands != std::ssize(node.operands)) {
    throw InternalError("the operator takes {} operands", operands);
  }
  if (node.op == Op::kReadSize || node.op == Op::kRequire) {
    expect(node.types.empty(), "the operator has no result");
  } else if (node.kind() != OpKind::kNested) {
    expect(node.types.size() == 1, "the operator has one result");
  }
}

}  // namespace

void check_types(const Node& node) {
  check_arity(node);
  switch (node.op) {
    case Op::kParameter: attribute<attr::Parameter>(node); return;
    case Op::kConstant: return check_constant(node);
    case Op::kFill:
      return expect(attribute<attr::Fill>(node).value.dtype() == node.type().dtype,
                    "the value must have the node's element type");
    case Op::kIndex: attribute<attr::IndexMap>(node); return;
    case Op::kEmpty: return expect_no_attributes(node);
    case Op::kView:
      attribute<attr::IndexMap>(node);
      return expect_same_dtype(node, node.operands[0]);
    case Op::kPlace:
      attribute<attr::Place>(node);
      expect_same_dtype(node, node.operands[0]);
      return expect(node.type() == node.operands[1].type(), "the result must have the data's type");
    case Op::kPad: return check_pad(node);
    case Op::kConcat: return check_concat(node, attribute<attr::Concat>(node).axis);
    case Op::kAppend: expect_no_attributes(node); return check_concat(node, 0);
    case Op::kGather:
    case Op::kScatter: return check_indexing(node);
    case Op::kUnpack: return check_unpack(node);
    case Op::kDequantize: return check_dequantize(node);
    case Op::kReduce:
    case Op::kScan: return check_combine(node);
    case Op::kMatMul: return check_matmul(node);
    case Op::kConv: return check_conv(node);
    case Op::kSort: return check_sort(node);
    case Op::kFind: return check_find(node);
    case Op::kSuppress: return check_suppress(node);
    case Op::kFourier: return check_fourier(node);
    case Op::kPoolRegions: return check_pool_regions(node);
    case Op::kReadSize: return check_read_size(node);
    case Op::kRequire: attribute<attr::Require>(node); return;
    case Op::kTransfer:
      expect_no_attributes(node);
      return expect(node.type() == node.operands[0].type(), "a transfer must keep the type");
    case Op::kIf: return check_if(node);
    case Op::kWhile: return check_while(node);
    case Op::kFor: return check_for(node);
    case Op::kCall:
    case Op::kFusion: return check_call(node, attribute<attr::Call>(node).body);
    case Op::kCustom: attribute<attr::Custom>(node); return;
    default: return check_elementwise(node);
  }
}

}  // namespace graphc
