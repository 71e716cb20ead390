// The calls here nest as deep as one fusion, whose size the fusion pass bounds.
#include "codegen/kernel/lowering.h"

#include <algorithm>
#include <utility>

#include "core/size/terms.h"
#include "core/support/error.h"
#include "core/support/hash.h"
#include "ir/index_map.h"
#include "ir/kernel_description.h"

namespace graphc::kernel {
namespace {

// What holds no index is one argument of the kernel.
int64_t printed_operations(Size size) {
  int64_t count = 0;
  for (const SizeTerm& term : terms_of(size)) {
    for (const SizeAtom* atom : term.factors) {
      count +=
          1 + (atom->has_index ? printed_operations(atom->a) + printed_operations(atom->b) : 0);
    }
  }
  return count;
}

// A variable must not hide an argument, whose name has one of Signature's prefixes.
std::string stem_of_load(const std::string& buffer) {
  const bool may_hide =
      buffer.starts_with("in_") || buffer.starts_with("n_") || buffer.starts_with("by_");
  return may_hide ? "x_" + buffer : buffer;
}

}  // namespace

size_t Lowering::RequestHash::operator()(const Request& request) const {
  return hash_combine(0, request.node, request.position, request.guard);
}

Size Lowering::outer_index(std::string_view name, Size extent) {
  return Size::index(name, extent);
}

Size Lowering::loop_index(std::string_view name, Size extent) {
  const Size index = Size::index(name, extent);
  levels_[index] = Level::kLoop;
  return index;
}

Size Lowering::vector_index(std::string_view name, Size extent, Level level) {
  lane_ = Size::index("lane", program_.lanes);
  levels_[lane_] = Level::kLane;
  const std::optional<Size> whole = exact_quotient(extent, program_.lanes);
  const Size vector = Size::index(name, whole ? *whole : extent - program_.lanes + 1);
  levels_[vector] = level;
  return vector * (whole ? program_.lanes : 1) + lane_;
}

Size Lowering::at_first_lane(Size position) const {
  return program_.lanes > 1 ? position.substitute({{lane_, 0}}) : position;
}

Level Lowering::level_of(Size expression) const {
  Level level = Level::kOuter;
  for (const Size symbol : expression.symbols()) {
    const auto found = levels_.find(symbol);
    if (found != levels_.end()) level = std::max(level, found->second);
  }
  return level;
}

Level Lowering::level_of(VariableId id) const {
  if (id == kNone) return Level::kOuter;
  const Variable& variable = program_.variables[id];
  return variable.is_vector ? Level::kLane : variable.level;
}

VariableId Lowering::add(std::string_view stem, Variable variable) {
  const auto id = static_cast<VariableId>(program_.variables.size());
  variable.name = fmt::format("{}_{}", stem, ++named_);
  variable.level = std::max(variable.level, outermost_);
  switch (variable.level) {
    case Level::kOuter: block_.outer.push_back(id); break;
    case Level::kLoop: block_.loop.push_back(id); break;
    case Level::kLane: block_.lane.push_back(id); break;
  }
  program_.variables.push_back(std::move(variable));
  return id;
}

VariableId Lowering::literal(Scalar value) {
  program_.variables.push_back({.dtype = value.dtype(), .definition = Literal{value}});
  return static_cast<VariableId>(program_.variables.size()) - 1;
}

VariableId Lowering::give(const Node& node, Variable variable) {
  program_.variables.push_back(std::move(variable));
  return given_[&node] = static_cast<VariableId>(program_.variables.size()) - 1;
}

Size Lowering::symbol_for(VariableId index, Size extent) {
  const Variable& variable = program_.variables[index];
  if (variable.level == Level::kLane) regular_ = false;
  const Size symbol = Size::index(variable.name, extent);
  levels_[symbol] = variable.level;
  defined_symbols_.emplace_back(symbol, index);
  return symbol;
}

void Lowering::store(const Function& body, int result, Size position) {
  const Value root = body.results()[result];
  const Value value = stored_value(root);
  const VariableId stored = element(value, position);
  const bool has_lanes = position != at_first_lane(position);
  Address address{position};
  if (root.is(Op::kPlace)) {
    address.position =
        apply_index_map(root.node->get<attr::Place>().position, value.shape(), position);
  } else if (root.is(Op::kScatter)) {
    address = indexed_address(*root.node, position);
  }
  const Size start = address.position - lane_;
  if (has_lanes &&
      (start.mentions(lane_) || (aligned_ && !exact_quotient(start, program_.lanes)))) {
    regular_ = false;
  }
  block_.stores.push_back({result, stored, at_first_lane(address.position), address.guard});
}

Block Lowering::finish_block(VariableId result, bool keep) {
  block_.result = result;
  std::erase_if(lowered_, [&](const auto& entry) {
    if (level_of(entry.second) == Level::kOuter)
      return level_of(entry.first.guard) != Level::kOuter;
    return !keep || entry.first.guard != kNone;
  });
  restrictions_.clear();
  first_of_block_ = static_cast<VariableId>(program_.variables.size());
  return std::exchange(block_, {});
}

void Lowering::leave_loops() {
  load_level_ = Level::kOuter;
  std::erase_if(lowered_,
                [&](const auto& entry) { return level_of(entry.second) != Level::kOuter; });
}

VariableId Lowering::lower(const Request& request) {
  if (const auto found = given_.find(request.node); found != given_.end()) return found->second;
  if (const auto found = lowered_.find(request); found != lowered_.end()) {
    Variable& variable = program_.variables[found->second];
    if (found->second < first_of_block_ && variable.level != Level::kOuter) variable.kept = true;
    return found->second;
  }
  const auto provider = providers_.find(request.node);
  const VariableId result = provider != providers_.end() ? lower_provided(provider->second, request)
                                                         : lower_node(with_short_position(request));
  lowered_.emplace(request, result);
  return result;
}

VariableId Lowering::lower_provided(const Provider& provider, const Request& request) {
  std::optional<Variable> variable = provider(request.position);
  if (!variable) {
    regular_ = false;
    return literal(Scalar::from_int(request.node->type().dtype, 0));
  }
  program_.variables.push_back(std::move(*variable));
  return static_cast<VariableId>(program_.variables.size()) - 1;
}

// Taking a position apart repeats it for each axis. Where nothing cancels, a few views and pads
// would grow it to megabytes, so a long one becomes a variable first.
Lowering::Request Lowering::with_short_position(Request request) {
  constexpr int64_t kLongest = 128;
  const Node& node = *request.node;
  const bool takes_apart = node.kind() == OpKind::kMovement || node.op == Op::kIndex;
  if (!takes_apart || printed_operations(request.position) <= kLongest) return request;
  const VariableId position = add("position", {"", DType::kI64, level_of(request.position), false,
                                               false, Coordinate{request.position}});
  request.position = symbol_for(position, node.type().element_count());
  return request;
}

VariableId Lowering::lower_node(const Request& request) {
  const Node& node = *request.node;
  if (node.kind() == OpKind::kElementwise) return lower_elementwise(request);
  const auto mapped = [&] {
    return apply_index_map(node.get<attr::IndexMap>().expression, node.type().shape,
                           request.position);
  };
  switch (node.op) {
    case Op::kParameter: return lower_load(request);
    case Op::kFill: return literal(node.get<attr::Fill>().value);
    case Op::kIndex: {
      const Size expression = mapped();
      return add("index",
                 {"", DType::kI64, level_of(expression), false, false, IndexValue{expression}});
    }
    case Op::kView: return lower({node.operands[0].node, mapped(), request.guard});
    case Op::kUnpack: return lower_unpack(request);
    case Op::kDequantize: return lower_dequantize(request);
    case Op::kPad: return lower_pad(request);
    case Op::kConcat: return lower_concat(request);
    case Op::kGather: {
      const Address address = indexed_address(node, request.position, request.guard);
      return lower({node.operands[0].node, address.position, address.guard});
    }
    default: throw InternalError("{} cannot be computed an element at a time", info(node.op).name);
  }
}

VariableId Lowering::lower_load(const Request& request) {
  const auto& parameter = request.node->get<attr::Parameter>();
  Size offset = request.position;
  const bool is_vector = offset.mentions(lane_);
  int sharing = 1;
  if (is_vector) {
    const auto start = [&] { return request.position - floor_div(lane_, sharing); };
    while (start().mentions(lane_) && program_.lanes % (4 * sharing) == 0) sharing *= 2;
    offset = start();
    if (offset.mentions(lane_) || (aligned_ && !exact_quotient(offset, program_.lanes / sharing))) {
      regular_ = false;
    }
  }
  const Level level = std::max({level_of(offset), level_of(request.guard), load_level_});
  return add(stem_of_load(parameter.name),
             {"", request.node->type().dtype, level, is_vector, false,
              Load{parameter.position, offset, request.guard, sharing}});
}

VariableId Lowering::lower_elementwise(const Request& request) {
  const Node& node = *request.node;
  std::vector<VariableId> operands;
  Level level = Level::kOuter;
  for (const Value operand : node.operands) {
    operands.push_back(lower({operand.node, request.position, request.guard}));
    level = std::max(level, level_of(operands.back()));
  }
  if (node.op == Op::kSelect) return choose(operands[0], operands[1], operands[2]);
  DType dtype = node.type().dtype;
  if (node.op != Op::kCast && node.op != Op::kBitcast) dtype = arithmetic_type(dtype);
  // A 16-bit float widens wherever it is read.
  if (node.op == Op::kCast && dtype == DType::kF32 && is_half(node.operands[0].dtype())) {
    return operands[0];
  }
  if (node.op == Op::kBitcast && is_half(node.operands[0].dtype())) {
    operands[0] = add(
        "bits", {"", node.operands[0].dtype(), level, false, false, Compute{Op::kCast, operands}});
  }
  // The zeros that stand in for elements outside a padded tensor are nobody's divisors.
  if (request.guard != kNone && program_.may_divide_by_zero({node.op, operands})) {
    operands[1] = choose(request.guard, operands[1], literal(Scalar::from_int(dtype, 1)));
    level = std::max(level, level_of(operands[1]));
  }
  return add(info(node.op).name, {"", dtype, level, false, false, Compute{node.op, operands}});
}

VariableId Lowering::choose(VariableId condition, VariableId if_true, VariableId if_false) {
  const DType first = program_.variables[if_true].dtype;
  const DType dtype = first == program_.variables[if_false].dtype ? first : arithmetic_type(first);
  const Level level = std::max({level_of(condition), level_of(if_true), level_of(if_false)});
  return add("select", {"", dtype, level, false, false,
                        Compute{Op::kSelect, {condition, if_true, if_false}}});
}

std::optional<Address> Lowering::restrict_to(Size shifted, Size extent, VariableId guard) {
  if (provably_less(shifted, 0) || provably_less_equal(extent, shifted)) return std::nullopt;
  const bool may_be_negative = !provably_less_equal(0, shifted);
  const bool may_be_past = !provably_less(shifted, extent);
  if (!may_be_negative && !may_be_past) return Address{shifted, guard};
  for (const Restriction& known : restrictions_) {
    if (known.shifted == shifted && known.extent == extent && known.guard == guard) {
      return known.result;
    }
  }
  // A piece made of whole vectors is tested once for all the lanes.
  const bool by_vectors = shifted.mentions(lane_) && exact_quotient(extent, program_.lanes) &&
                          exact_quotient(shifted - lane_, program_.lanes);
  const int64_t unit = by_vectors ? program_.lanes : 1;
  const Size value = floor_div(shifted, unit);
  const Size count = floor_div(extent, unit);
  const VariableId coordinate =
      add("at", {"", DType::kI64, level_of(value), false, false, Coordinate{value}});
  const Inside inside{coordinate, may_be_negative,
                      may_be_past ? std::optional(count) : std::nullopt, guard};
  const Level level = std::max({level_of(coordinate), level_of(guard), level_of(count)});
  const Address result{symbol_for(coordinate, count) * unit + (by_vectors ? lane_ : 0),
                       add("inside", {"", DType::kBool, level, false, false, inside})};
  restrictions_.push_back({shifted, extent, guard, result});
  return result;
}

VariableId Lowering::lower_pad(const Request& request) {
  const Node& node = *request.node;
  const auto& pad = node.get<attr::Pad>();
  const Value source = node.operands[0];
  std::vector<Size> at = delinearize(request.position, node.type().shape);
  VariableId guard = request.guard;
  for (int axis = 0; axis < source.rank(); ++axis) {
    if (source.size(axis) == node.type().shape[axis]) continue;
    const auto inside = restrict_to(at[axis] - pad.low[axis], source.size(axis), guard);
    if (!inside) return literal(pad.value);
    at[axis] = inside->position;
    guard = inside->guard;
  }
  const VariableId inner = lower({source.node, linearize(at, source.shape()), guard});
  const bool zero_outside = !program_.loads_behind(inner).empty();
  if (guard == request.guard || (zero_outside && pad.value.bits() == 0)) return inner;
  return choose(guard, inner, literal(pad.value));
}

VariableId Lowering::lower_concat(const Request& request) {
  const Node& node = *request.node;
  const int axis = node.get<attr::Concat>().axis;
  // The axes on either side of the joined one are the same in every piece, so they stay merged.
  const std::span<const Size> shape = node.type().shape;
  Shape merged = {product(shape.first(axis)), product(shape.subspan(axis))};
  const Size inner = product(shape.subspan(axis + 1));
  const std::vector<Size> at = delinearize(request.position, merged);
  VariableId result = kNone;
  Size start = 0;
  for (const Value piece : node.operands) {
    merged[1] = piece.size(axis) * inner;
    const auto inside = restrict_to(at[1] - start, merged[1], request.guard);
    start += merged[1];
    if (!inside) continue;
    const VariableId value =
        lower({piece.node, linearize({{at[0], inside->position}}, merged), inside->guard});
    if (inside->guard == request.guard) return value;
    result = result == kNone ? value : choose(inside->guard, value, result);
  }
  return result != kNone ? result : literal(Scalar::from_int(node.type().dtype, 0));
}

Address Lowering::indexed_address(const Node& node, Size position, VariableId guard) {
  const Value data = node.operands[0];
  size_t next = node.op == Op::kScatter ? 2 : 1;
  const Shape& shape = node.op == Op::kScatter ? node.operands[1].shape() : node.type().shape;
  const std::vector<Size> at = delinearize(position, shape);
  const VariableId outer_guard = guard;
  std::vector<Size> source;
  for (const int follows : node.get<attr::Indexing>().axes) {
    if (follows != attr::Indexing::kIndexed) {
      source.push_back(at[follows]);
      continue;
    }
    const Size extent = data.shape()[source.size()];
    const VariableId index = lower({node.operands[next++].node, position, outer_guard});
    const Level level = std::max({level_of(index), level_of(guard), load_level_});
    const VariableId checked =
        add("at", {"", DType::kI64, level, false, false, CheckedIndex{index, extent, guard}});
    source.push_back(symbol_for(checked, extent));
    guard = add("valid", {"", DType::kBool, level, false, false, Inside{checked}});
  }
  return {linearize(source, data.shape()), guard};
}

bool Lowering::has_vector_load() const {
  return std::any_of(program_.variables.begin(), program_.variables.end(), [](const Variable& v) {
    return v.is_vector && std::holds_alternative<Load>(v.definition);
  });
}

bool Lowering::reads_contiguously_along(Size index) const {
  const auto offset_at = [&](Size offset, int64_t step) {
    SizeBindings bindings = {{index, step}};
    const auto value_of = [&](Size expression) {
      for (const Size symbol : expression.symbols()) {
        bindings.try_emplace(symbol, symbol.index_extent() ? 0 : typical_value(symbol));
      }
      return expression.evaluate(bindings);
    };
    for (const auto& [symbol, id] : defined_symbols_) {
      const auto* coordinate = std::get_if<Coordinate>(&program_.variables[id].definition);
      if (coordinate != nullptr) bindings[symbol] = value_of(coordinate->expression);
    }
    return value_of(offset);
  };
  return std::any_of(program_.variables.begin(), program_.variables.end(), [&](const Variable& v) {
    const auto* load = std::get_if<Load>(&v.definition);
    return load != nullptr && offset_at(load->offset, 1) - offset_at(load->offset, 0) == 1;
  });
}

}  // namespace graphc::kernel
