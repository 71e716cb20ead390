#include "codegen/kernel/printer.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/support/error.h"
#include "ir/encoding.h"

namespace graphc::kernel {
namespace {

std::string convert(const std::string& text, DType from, DType to) {
  if (from == to) return text;
  if (is_half(from)) return convert("float(" + text + ")", DType::kF32, to);
  if (is_half(to)) return fmt::format("{}({})", type_name(to), convert(text, from, DType::kF32));
  if ((from == DType::kI8 || from == DType::kU8) && to == DType::kF32) {
    return fmt::format("op::byte_to_float({})", text);
  }
  if (is_float(from) && is_integer(to)) {
    return fmt::format("op::to_integer<{}>({})", type_name(to), text);
  }
  return fmt::format("{}({})", type_name(to), text);
}

std::string apply_operator(Op op, DType dtype, const std::vector<std::string>& operands) {
  const OpInfo& row = info(op);
  const bool may_overflow = !is_float(dtype) && row.domain == Domain::kNumber;
  if (row.symbol.empty() || may_overflow) {
    return fmt::format("op::{}({})", op == Op::kNot ? "invert" : row.name,
                       fmt::join(operands, ", "));
  }
  if (operands.size() == 1) {
    return fmt::format(fmt::runtime(operands[0][0] == '-' ? "{}({})" : "{}{}"), row.symbol,
                       operands[0]);
  }
  return fmt::format("{} {} {}", operands[0], row.symbol, operands[1]);
}

std::string wrapped(const std::string& text, DType dtype) {
  return fmt::format("op::wrapped<{}>({})", type_name(dtype), text);
}

int lanes_sharing(const Variable& variable) {
  const auto* load = std::get_if<Load>(&variable.definition);
  return load != nullptr ? load->lanes_sharing : 1;
}

}  // namespace

// A plain copy gains nothing, and the bits of a 16-bit float must not pass through a float.
bool Printer::widens_lanes() const {
  if (signature_.device() != Device::kHost || program_.lanes == 1) return false;
  bool computes = false;
  for (const Variable& variable : program_.variables) {
    const auto* compute = std::get_if<Compute>(&variable.definition);
    if (compute != nullptr && compute->op == Op::kBitcast &&
        (is_half(variable.dtype) || is_half(program_.variables[compute->operands[0]].dtype))) {
      return false;
    }
    computes = computes || std::holds_alternative<Given>(variable.definition) ||
               (compute != nullptr && variable.level == Level::kLane) ||
               (variable.is_vector && is_half(variable.dtype));
  }
  return computes;
}

DType Printer::lane_type(DType dtype) const {
  if (!widens_ || dtype == DType::kBool || byte_width(dtype) >= 4) return dtype;
  return is_half(dtype) ? DType::kF32 : DType::kI32;
}

DType Printer::held_type(const Variable& variable) const {
  if (std::holds_alternative<Literal>(variable.definition)) return arithmetic_type(variable.dtype);
  return variable.is_vector || variable.level == Level::kLane ? lane_type(variable.dtype)
                                                              : variable.dtype;
}

std::string Printer::read_into_lane(VariableId id, DType dtype) const {
  const DType from = program_.variables[id].dtype;
  const DType held = lane_type(dtype);
  if (held == dtype || from == dtype) return read(id, held);
  if (is_half(dtype)) return fmt::format("op::rounded<{}>({})", type_name(dtype), read(id, held));
  if (is_float(from) && from != DType::kF64 && byte_width(dtype) == 1) {
    return fmt::format("op::to_byte<{}>({})", type_name(dtype), read(id, DType::kF32));
  }
  return wrapped(read(id, held), dtype);
}

std::string Printer::read_for_store(const Block& block, VariableId id, DType dtype) const {
  if (!widens_ || !is_half(dtype)) return read_into_lane(id, dtype);
  const Variable& variable = program_.variables[id];
  const auto* compute = std::get_if<Compute>(&variable.definition);
  const bool is_rounding = compute != nullptr && compute->op == Op::kCast &&
                           variable.dtype == dtype && std::ranges::count(block.lane, id) > 0;
  return read(is_rounding ? compute->operands[0] : id, DType::kF32);
}

std::string Printer::reference(const Variable& variable) const {
  const bool has_lanes = variable.is_vector || (variable.kept && variable.level == Level::kLane);
  const int sharing = lanes_sharing(variable);
  const std::string lane = sharing > 1 ? fmt::format("[lane / {}]", sharing) : "[lane]";
  return variable.name + (variable.kept ? "[step]" : "") + (has_lanes ? lane : "");
}

std::string Printer::read(VariableId id, DType dtype) const {
  const Variable& variable = program_.variables[id];
  if (const auto* literal = std::get_if<Literal>(&variable.definition)) {
    return convert(literal_text(literal->value), held_type(variable), dtype);
  }
  return convert(reference(variable), held_type(variable), dtype);
}

std::string Printer::declared_type(const Variable& variable) const {
  if (std::holds_alternative<Coordinate>(variable.definition) ||
      std::holds_alternative<CheckedIndex>(variable.definition)) {
    return std::string(signature_.index_type());
  }
  const std::string_view element = type_name(held_type(variable));
  const bool is_vector = variable.is_vector || (variable.kept && variable.level == Level::kLane);
  if (!is_vector) return std::string(element);
  return fmt::format("Vec<{}, {}>", element, program_.lanes / lanes_sharing(variable));
}

std::string Printer::load(const Variable& variable, const Load& load) {
  const std::string& buffer = signature_.input(load.buffer);
  const char* function = held_type(variable) == variable.dtype ? "load" : "load_widened";
  std::string text =
      variable.is_vector
          ? fmt::format("{}<{}>({} + {})", function, program_.lanes / load.lanes_sharing, buffer,
                        signature_.index_operand(load.offset))
          : fmt::format("{}[{}]", buffer, signature_.index(load.offset));
  if (load.guard == kNone) return text;
  return fmt::format("{} ? {} : {}{{}}", read(load.guard, DType::kBool), text,
                     declared_type(variable));
}

std::string Printer::compute(const Variable& variable, const Compute& compute) {
  const std::vector<VariableId>& ids = compute.operands;
  const DType first = program_.variables[ids[0]].dtype;
  const bool is_wide = held_type(variable) != variable.dtype;
  const auto operand = [&](int which, DType dtype) {
    return variable.level == Level::kLane ? read_into_lane(ids[which], dtype)
                                          : read(ids[which], dtype);
  };
  if (compute.op == Op::kCast || (compute.op == Op::kBitcast && is_wide)) {
    return operand(0, variable.dtype);
  }
  if (compute.op == Op::kBitcast) {
    return fmt::format("op::bitcast<{}>({})", type_name(variable.dtype), read(ids[0], first));
  }
  if (compute.op == Op::kUnpack) {
    return fmt::format("op::from_{}({})", to_string(compute.format), operand(0, first));
  }
  if (compute.op == Op::kQuantize) {
    return fmt::format("op::{}<{}>({}, {})", is_wide ? "level" : "quantize",
                       type_name(variable.dtype), read(ids[0], DType::kF32),
                       operand(1, variable.dtype));
  }
  if (compute.op == Op::kSelect) {
    const Variable& condition = program_.variables[ids[0]];
    const bool is_uniform =
        variable.level == Level::kLane && condition.level != Level::kLane && !condition.is_vector;
    const bool as_bits = signature_.device() == Device::kHost && is_uniform &&
                         (is_wide || variable.dtype == DType::kF32);
    return fmt::format(fmt::runtime(as_bits ? "choose({}, {}, {})" : "{} ? {} : {}"),
                       read(ids[0], DType::kBool), operand(1, variable.dtype),
                       operand(2, variable.dtype));
  }
  std::vector<std::string> operands;
  operands.reserve(ids.size());
  for (int i = 0; i < std::ssize(ids); ++i) operands.push_back(operand(i, arithmetic_type(first)));
  if (program_.may_divide_by_zero(compute)) {
    operands[1] = fmt::format("op::checked_divisor({}, {})", operands[1],
                              signature_.fault("an integer is divided by zero"));
  }
  const std::string text = apply_operator(compute.op, arithmetic_type(first), operands);
  const bool stays_in_range = compute.op == Op::kMin || compute.op == Op::kMax;
  return is_wide && !stays_in_range ? wrapped(text, variable.dtype) : text;
}

std::string Printer::inside(const Inside& inside) {
  const std::string& coordinate = program_.variables[inside.coordinate].name;
  std::vector<std::string> tests;
  if (inside.guard != kNone) tests.push_back(read(inside.guard, DType::kBool));
  if (inside.may_be_negative) tests.push_back(coordinate + " >= 0");
  if (inside.extent) tests.push_back(coordinate + " < " + signature_.index(*inside.extent));
  return fmt::to_string(fmt::join(tests, " && "));
}

std::string Printer::definition(const Variable& variable) {
  const auto& definition = variable.definition;
  if (const auto* loaded = std::get_if<Load>(&definition)) return load(variable, *loaded);
  if (const auto* computed = std::get_if<Compute>(&definition)) return compute(variable, *computed);
  if (const auto* test = std::get_if<Inside>(&definition)) return inside(*test);
  if (const auto* checked = std::get_if<CheckedIndex>(&definition)) {
    std::string call = fmt::format("op::checked_index<{}>({}, {}, {})", signature_.index_type(),
                                   read(checked->index, program_.variables[checked->index].dtype),
                                   signature_.index(checked->extent),
                                   signature_.fault("an index is out of range"));
    if (checked->guard == kNone) return call;
    return fmt::format("{} ? {} : -1", read(checked->guard, DType::kBool), call);
  }
  const auto* coordinate = std::get_if<Coordinate>(&definition);
  const Size expression =
      coordinate != nullptr ? coordinate->expression : std::get<IndexValue>(definition).expression;
  signature_.must_hold(expression);
  return signature_.index(expression);
}

void Printer::print(const std::vector<VariableId>& statements) {
  for (const VariableId id : statements) {
    const Variable& variable = program_.variables[id];
    if (variable.kept) {
      const char* lane = variable.level == Level::kLane ? "[lane]" : "";
      out_.line("{}[step]{} = {};", variable.name, lane, definition(variable));
    } else {
      out_.line("const {} {} = {};", declared_type(variable), variable.name, definition(variable));
    }
  }
}

void Printer::declare_kept(int64_t steps) {
  for (const Variable& variable : program_.variables) {
    if (variable.kept) out_.line("{} {}[{}];", declared_type(variable), variable.name, steps);
  }
}

void Printer::print_lanes(const Block& block, const std::function<void()>& print_uses) {
  print(block.loop);
  if (program_.lanes > 1) {
    out_.line("#pragma {}", signature_.device() == Device::kCuda ? "unroll" : "omp simd");
    out_.open("for (int lane = 0; lane < {}; ++lane)", program_.lanes);
  }
  print(block.lane);
  print_uses();
  if (program_.lanes > 1) out_.close();
}

void Printer::print_loop_body(const Block& block, const std::function<std::string()>& use) {
  print_lanes(block, [&] { out_.line("{}", use()); });
}

void Printer::print_into_vector(const Block& block, DType dtype) {
  const bool narrows = lane_type(dtype) != dtype;
  const char* vector = narrows ? "wide" : "result";
  out_.line("Vec<{}, {}> result;", type_name(dtype), program_.lanes);
  if (narrows) out_.line("Vec<{}, {}> wide;", type_name(lane_type(dtype)), program_.lanes);
  print_loop_body(block, [&] {
    return fmt::format("{}[{}] = {};", vector, program_.lanes > 1 ? "lane" : "0",
                       read_for_store(block, block.result, dtype));
  });
  if (narrows) out_.line("store_narrowed(&result[0], wide);");
}

std::string Printer::guard_of(const Store& store) const {
  return store.guard == kNone ? "" : fmt::format("if ({}) ", read(store.guard, DType::kBool));
}

std::string Printer::store(const Store& store) {
  const std::string offset = signature_.index(store.offset);
  return fmt::format("{}{}[{}] = {};", guard_of(store), signature_.output(store.result), offset,
                     read(store.value, signature_.output_dtype(store.result)));
}

void Printer::print_with_stores(const Block& block) {
  if (program_.lanes == 1) {
    return print_lanes(block, [&] {
      for (const Store& each : block.stores) out_.line("{}", store(each));
    });
  }
  const auto vector_for = [&](const Store& each) {
    const auto position = &each - block.stores.data();
    return position == 0 ? "result" : fmt::format("result{}", position);
  };
  for (const Store& each : block.stores) {
    out_.line("Vec<{}, {}> {};", type_name(lane_type(signature_.output_dtype(each.result))),
              program_.lanes, vector_for(each));
  }
  print_lanes(block, [&] {
    for (const Store& each : block.stores) {
      out_.line("{}[lane] = {};", vector_for(each),
                read_for_store(block, each.value, signature_.output_dtype(each.result)));
    }
  });
  for (const Store& each : block.stores) {
    const DType dtype = signature_.output_dtype(each.result);
    out_.line("{}{}({} + {}, {});", guard_of(each),
              lane_type(dtype) == dtype ? "store" : "store_narrowed",
              signature_.output(each.result), signature_.index_operand(each.offset),
              vector_for(each));
  }
}

void Printer::print_row_stores(const RowForm& form, std::string_view head) {
  for (const Store& each : form.each_row->stores) {
    out_.line("{}{}{}[{}] = {};", head, guard_of(each), signature_.output(each.result),
              each.offset == form.row ? "row" : signature_.index(each.offset),
              read(each.value, signature_.output_dtype(each.result)));
  }
}

std::string Printer::source(VariableId id, std::string_view element) {
  const auto& definition = program_.variables[id].definition;
  if (const auto* load = std::get_if<Load>(&definition)) {
    return fmt::format("Source<{}>{{{} + {}, {}}}", element, signature_.input(load->buffer),
                       signature_.index_operand(load->offset),
                       load->guard == kNone ? "true" : read(load->guard, DType::kBool));
  }
  const std::vector<VariableId>& choice = std::get<Compute>(definition).operands;
  const std::string first = source(choice[1], element);
  return fmt::format("{} ? {} : {}", read(choice[0], DType::kBool), first,
                     source(choice[2], element));
}

Accumulator Printer::total_of(const RowPass& pass) const {
  const Variable& total = program_.variables[pass.total];
  return {total.name, total.dtype, total.is_vector ? program_.lanes : 0};
}

void Printer::declare_total(const RowPass& pass, const Accumulator& total) {
  const std::string_view type = type_name(total.dtype);
  const DType own = program_.variables[pass.total].dtype;
  const DType limits = is_float(own) ? total.dtype : own;
  const std::string start =
      convert(literal_text(identity_of(pass.combiner, limits)), limits, total.dtype);
  if (total.lanes == 0) return out_.line("{} {} = {};", type, total.name, start);
  out_.line("Vec<{0}, {1}> {2} = splat<{1}>({3});", type, total.lanes, total.name, start);
}

std::string Printer::accumulate(const RowPass& pass, const Accumulator& total,
                                std::string_view lane) const {
  const std::string target =
      total.lanes == 0 ? total.name : fmt::format("{}[{}]", total.name, lane);
  const Variable& term = program_.variables[pass.block.result];
  // A form may have multiplied already, as it loaded a window's line.
  const auto* product = std::get_if<Compute>(&term.definition);
  if (pass.sums_products && product != nullptr && product->op == Op::kMul &&
      term.dtype == total.dtype) {
    const std::vector<VariableId>& factors = product->operands;
    return fmt::format("{0} = op::multiply_add({1}, {2}, {0});", target,
                       read(factors[0], total.dtype), read(factors[1], total.dtype));
  }
  const std::vector<std::string> operands = {target, read(pass.block.result, total.dtype)};
  return fmt::format("{} = {};", target, apply_operator(pass.combiner, total.dtype, operands));
}

std::string Printer::combiner_of(const RowPass& pass, const Accumulator& total) {
  return fmt::format("op::{}<{}>", info(pass.combiner).name, type_name(total.dtype));
}

}  // namespace graphc::kernel
