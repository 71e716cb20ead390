#include "codegen/cuda/operand_matrix.h"

#include <algorithm>

namespace graphc {

std::optional<manifest::TensorMap> as_matrix(const kernel::OperandForm& operand, Size lines,
                                             Size depth) {
  const kernel::Program& program = operand.program;
  const int element_bytes = byte_width(program.variables[operand.block.result].dtype);
  const int alignment = 16 / element_bytes;
  if (!operand.in_memory || !operand.along_depth || program.lanes != alignment) return std::nullopt;
  const auto* load = std::get_if<kernel::Load>(&program.variables[operand.block.result].definition);
  // The engine takes no matrix without elements.
  if (load == nullptr || load->guard != kernel::kNone || depth.range().min < 1) return std::nullopt;

  SizeSubstitution origin;
  Size line = 0;
  Size vector = 0;
  for (const Size symbol : load->offset.symbols()) {
    if (!symbol.index_extent()) continue;
    origin[symbol] = 0;
    if (symbol.name() == "m" || symbol.name() == "n") line = symbol;
    if (symbol.name() == "vector") vector = symbol;
  }
  const Size offset = load->offset.substitute(origin);
  origin[line] = 1;
  const Size pitch = line == 0 ? depth : load->offset.substitute(origin) - offset;
  const bool is_plain = load->offset == offset + pitch * line + alignment * vector &&
                        (line != 0 || lines == 1) && (vector != 0 || depth == alignment);
  if (!is_plain || !exact_quotient(offset, alignment) || !exact_quotient(pitch, alignment) ||
      !provably_less_equal(depth, pitch)) {
    return std::nullopt;
  }
  // A map counts 16-bit elements, so bytes go in pairs.
  const auto mapped = [&](Size elements) { return floor_div(elements, 2 / element_bytes); };
  return manifest::TensorMap{load->buffer, mapped(offset), lines, mapped(depth), mapped(pitch)};
}

std::optional<manifest::TensorMap> as_lines_of_buffer(const Function& body,
                                                      const kernel::OperandForm& operand,
                                                      std::string_view key, int depth) {
  constexpr int kAlignment = 8;
  const kernel::Program& program = operand.program;
  const auto* load = std::get_if<kernel::Load>(&program.variables[operand.block.result].definition);
  if (!operand.in_memory || program.lanes != kAlignment || load == nullptr ||
      load->guard != kernel::kNone || depth % manifest::TensorMap::kBoxLength != 0) {
    return std::nullopt;
  }
  const auto is_index = [](Size symbol) { return symbol.index_extent().has_value(); };
  Size pitch = 0;
  Size step = 0;
  for (const Size symbol : load->offset.symbols()) {
    if (!is_index(symbol) || symbol.name() == "batch") continue;
    const auto form = linear_in(load->offset, symbol);
    if (!form || (symbol.name() != key && symbol.name() != "vector")) return std::nullopt;
    (symbol.name() == key ? pitch : step) = form->coefficient;
  }
  if (step != kAlignment || std::ranges::any_of(pitch.symbols(), is_index) ||
      !exact_quotient(pitch, kAlignment) || !provably_less_equal(depth, pitch)) {
    return std::nullopt;
  }
  const Size elements = body.parameters()[load->buffer].type().element_count();
  return manifest::TensorMap{load->buffer, 0, ceil_div(elements, pitch), pitch, pitch};
}

bool interleaves_batches(const kernel::OperandForm& operand) {
  const kernel::Program& program = operand.program;
  return std::ranges::any_of(program.variables, [&](const kernel::Variable& variable) {
    const auto* load = std::get_if<kernel::Load>(&variable.definition);
    if (load == nullptr || !variable.is_vector) return false;
    return std::ranges::any_of(load->offset.symbols(), [&](Size symbol) {
      return symbol.index_extent() && symbol.name() == "batch" &&
             !(load->offset - symbol * program.lanes).mentions(symbol);
    });
  });
}

bool is_only_converted(const kernel::OperandForm& operand, DType dtype) {
  const kernel::Program& program = operand.program;
  return program.lanes * byte_width(dtype) == 16 &&
         std::ranges::all_of(operand.block.lane, [&](kernel::VariableId id) {
           const auto* compute = std::get_if<kernel::Compute>(&program.variables[id].definition);
           return compute != nullptr && compute->op == Op::kCast;
         });
}

}  // namespace graphc
