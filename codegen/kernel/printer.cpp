#include "codegen/kernel/printer.h"

#include <fmt/ranges.h>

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

int lanes_sharing(const Variable& variable) {
  const auto* load = std::get_if<Load>(&variable.definition);
  return load != nullptr ? load->lanes_sharing : 1;
}

}  // namespace

std::string Printer::reference(const Variable& variable) const {
  const bool has_lanes = variable.is_vector || (variable.kept && variable.level == Level::kLane);
  const int sharing = lanes_sharing(variable);
  const std::string lane = sharing > 1 ? fmt::format("[lane / {}]", sharing) : "[lane]";
  return variable.name + (variable.kept ? "[step]" : "") + (has_lanes ? lane : "");
}

std::string Printer::read(VariableId id, DType dtype) const {
  const Variable& variable = program_.variables[id];
  if (const auto* literal = std::get_if<Literal>(&variable.definition)) {
    return convert(literal_text(literal->value), arithmetic_type(variable.dtype), dtype);
  }
  return convert(reference(variable), variable.dtype, dtype);
}

std::string Printer::declared_type(const Variable& variable) const {
  if (std::holds_alternative<Coordinate>(variable.definition) ||
      std::holds_alternative<CheckedIndex>(variable.definition)) {
    return std::string(signature_.index_type());
  }
  const std::string_view element = type_name(variable.dtype);
  const bool is_vector = variable.is_vector || (variable.kept && variable.level == Level::kLane);
  if (!is_vector) return std::string(element);
  return fmt::format("Vec<{}, {}>", element, program_.lanes / lanes_sharing(variable));
}

std::string Printer::load(const Variable& variable, const Load& load) {
  const std::string& buffer = signature_.input(load.buffer);
  std::string text = variable.is_vector
                         ? fmt::format("load<{}>({} + {})", program_.lanes / load.lanes_sharing,
                                       buffer, signature_.index_operand(load.offset))
                         : fmt::format("{}[{}]", buffer, signature_.index(load.offset));
  if (load.guard == kNone) return text;
  return fmt::format("{} ? {} : {}{{}}", read(load.guard, DType::kBool), text,
                     declared_type(variable));
}

std::string Printer::compute(const Variable& variable, const Compute& compute) {
  const std::vector<VariableId>& ids = compute.operands;
  const DType first = program_.variables[ids[0]].dtype;
  if (compute.op == Op::kCast) return read(ids[0], variable.dtype);
  if (compute.op == Op::kBitcast) {
    return fmt::format("op::bitcast<{}>({})", type_name(variable.dtype), read(ids[0], first));
  }
  if (compute.op == Op::kUnpack) {
    return fmt::format("op::from_{}({})", to_string(compute.format), read(ids[0], first));
  }
  if (compute.op == Op::kQuantize) {
    return fmt::format("op::quantize<{}>({}, {})", type_name(variable.dtype),
                       read(ids[0], DType::kF32), read(ids[1], variable.dtype));
  }
  if (compute.op == Op::kSelect) {
    const Variable& condition = program_.variables[ids[0]];
    const bool is_uniform =
        variable.level == Level::kLane && condition.level != Level::kLane && !condition.is_vector;
    const bool as_bits =
        signature_.device() == Device::kHost && is_uniform && variable.dtype == DType::kF32;
    return fmt::format(fmt::runtime(as_bits ? "choose({}, {}, {})" : "{} ? {} : {}"),
                       read(ids[0], DType::kBool), read(ids[1], variable.dtype),
                       read(ids[2], variable.dtype));
  }
  std::vector<std::string> operands;
  operands.reserve(ids.size());
  for (const VariableId id : ids) operands.push_back(read(id, arithmetic_type(first)));
  if (program_.may_divide_by_zero(compute)) {
    operands[1] = fmt::format("op::checked_divisor({}, {})", operands[1],
                              signature_.fault("an integer is divided by zero"));
  }
  return apply_operator(compute.op, arithmetic_type(first), operands);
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
  out_.line("Vec<{}, {}> result;", type_name(dtype), program_.lanes);
  print_loop_body(block, [&] {
    return fmt::format("result[{}] = {};", program_.lanes > 1 ? "lane" : "0",
                       read(block.result, dtype));
  });
}

std::string Printer::store(const Store& store) {
  const std::string offset = signature_.index(store.offset);
  return fmt::format("{}[{}] = {};", signature_.output(store.result), offset,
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
    out_.line("Vec<{}, {}> {};", type_name(signature_.output_dtype(each.result)), program_.lanes,
              vector_for(each));
  }
  print_lanes(block, [&] {
    for (const Store& each : block.stores) {
      out_.line("{}[lane] = {};", vector_for(each),
                read(each.value, signature_.output_dtype(each.result)));
    }
  });
  for (const Store& each : block.stores) {
    out_.line("store({} + {}, {});", signature_.output(each.result),
              signature_.index_operand(each.offset), vector_for(each));
  }
}

void Printer::print_row_stores(const RowForm& form, std::string_view head) {
  for (const Store& each : form.each_row->stores) {
    out_.line("{}{}[{}] = {};", head, signature_.output(each.result),
              each.offset == form.row ? "row" : signature_.index(each.offset),
              read(each.value, signature_.output_dtype(each.result)));
  }
}

std::string Printer::source(VariableId id) {
  const auto& definition = program_.variables[id].definition;
  if (const auto* load = std::get_if<Load>(&definition)) {
    return fmt::format("Source<Element>{{{} + {}, {}}}", signature_.input(load->buffer),
                       signature_.index_operand(load->offset),
                       load->guard == kNone ? "true" : read(load->guard, DType::kBool));
  }
  const std::vector<VariableId>& choice = std::get<Compute>(definition).operands;
  const std::string first = source(choice[1]);
  return fmt::format("{} ? {} : {}", read(choice[0], DType::kBool), first, source(choice[2]));
}

Accumulator Printer::total_of(const RowPass& pass) const {
  const Variable& total = program_.variables[pass.total];
  return {total.name, total.dtype, total.is_vector ? program_.lanes : 0};
}

void Printer::declare_total(const RowPass& pass, const Accumulator& total) {
  const std::string_view type = type_name(total.dtype);
  const std::string start = literal_text(identity_of(pass.combiner, total.dtype));
  if (total.lanes == 0) return out_.line("{} {} = {};", type, total.name, start);
  out_.line("Vec<{0}, {1}> {2} = splat<{1}>({3});", type, total.lanes, total.name, start);
}

std::string Printer::accumulate(const RowPass& pass, const Accumulator& total,
                                std::string_view lane) const {
  const std::string target =
      total.lanes == 0 ? total.name : fmt::format("{}[{}]", total.name, lane);
  const Variable& term = program_.variables[pass.block.result];
  if (pass.sums_products && term.dtype == total.dtype) {
    const std::vector<VariableId>& factors = std::get<Compute>(term.definition).operands;
    return fmt::format("{0} = op::multiply_add({1}, {2}, {0});", target,
                       read(factors[0], total.dtype), read(factors[1], total.dtype));
  }
  const std::vector<std::string> operands = {target, read(pass.block.result, total.dtype)};
  return fmt::format("{} = {};", target, apply_operator(pass.combiner, total.dtype, operands));
}

std::string Printer::combiner_of(const RowPass& pass, const Accumulator& total) {
  return fmt::format("op::{}<{}>", info(pass.combiner).name, type_name(total.dtype));
}

std::string sort_row_call(const Node& sort, Signature& signature) {
  const Value keys = sort.operands[0];
  const std::string width = signature.index_operand(keys.size(-1));
  return fmt::format("sort_row<{0}, {1}>({2} + row * {3}, out + row * {3}, {4}({3}));",
                     sort.get<attr::Sort>().descending, type_name(arithmetic_type(keys.dtype())),
                     signature.input(0), width, signature.index_type());
}

}  // namespace graphc::kernel
