// `unpack` and `dequantize` an element at a time, for the kernels that have no template for them.
#include "codegen/kernel/lowering.h"
#include "ir/encoding.h"
#include "ir/index_map.h"

namespace graphc::kernel {

VariableId Lowering::compute(DType dtype, Compute compute) {
  Level level = Level::kOuter;
  for (const VariableId operand : compute.operands) level = std::max(level, level_of(operand));
  const std::string_view stem = info(compute.op).name;
  return add(stem, {"", dtype, level, false, false, std::move(compute)});
}

VariableId Lowering::converted(VariableId value, DType dtype) {
  const DType held = program_.variables[value].dtype;
  // A 16-bit float widens wherever it is read.
  if (held == dtype || (is_half(held) && dtype == DType::kF32)) return value;
  return compute(dtype, {Op::kCast, {value}});
}

VariableId Lowering::lower_unpack(const Request& request) {
  const auto& [format, layout] = request.node->get<attr::Unpack>();
  const Type& type = request.node->type();
  const FormatInfo& row = info(format);
  const Size position =
      layout.empty() ? request.position
                     : position_in(layout, type.shape, delinearize(request.position, type.shape));
  const int in_byte = std::max(8 / row.bits, 1);
  VariableId code =
      lower({request.node->operands[0].node, floor_div(position, in_byte), request.guard});
  if (in_byte > 1) {
    // Moving a field to the top and back down extends its sign.
    const DType byte = row.small_float ? DType::kU8 : row.levels;
    const Size to_top = 8 - row.bits - mod(position, in_byte) * row.bits;
    const VariableId count =
        add("index", {"", DType::kI64, level_of(to_top), false, false, IndexValue{to_top}});
    code = compute(byte, {Op::kShiftLeft, {converted(code, byte), converted(count, byte)}});
    code = compute(byte, {Op::kShiftRight, {code, literal(Scalar::from_int(byte, 8 - row.bits))}});
  }
  if (row.small_float) code = compute(DType::kF32, {Op::kUnpack, {code}, format});
  return converted(code, type.dtype);
}

VariableId Lowering::lower_dequantize(const Request& request) {
  const Node& node = *request.node;
  const auto& dequantize = node.get<attr::Dequantize>();
  std::vector<Size> at = delinearize(request.position, node.type().shape);
  at[at.size() - 2] = floor_div(at[at.size() - 2], dequantize.block);
  const Size block = linearize(at, node.operands[1].shape());
  const auto real = [&](size_t operand, Size position) {
    return converted(lower({node.operands[operand].node, position, request.guard}), DType::kF32);
  };
  VariableId level = real(0, request.position);
  if (node.operands.size() > 2) {
    level = compute(DType::kF32, {Op::kSub, {level, real(2, block)}});
  } else if (dequantize.zero != 0) {
    const VariableId zero = literal(Scalar::from_int(DType::kF32, dequantize.zero));
    level = compute(DType::kF32, {Op::kSub, {level, zero}});
  }
  return converted(compute(DType::kF32, {Op::kMul, {level, real(1, block)}}), node.type().dtype);
}

}  // namespace graphc::kernel
