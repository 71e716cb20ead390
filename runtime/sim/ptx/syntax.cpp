#include "runtime/sim/ptx/syntax.h"

#include <bit>
#include <utility>

namespace graphc::sim {

std::optional<Type> parse_type(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kNames[] = {
      {"f32", Type::kF32},     {"b32", Type::kU32},       {"s32", Type::kS32},
      {"u32", Type::kU32},     {"b64", Type::kU64},       {"s64", Type::kS64},
      {"u64", Type::kU64},     {"b16", Type::kU16},       {"s16", Type::kS16},
      {"u16", Type::kU16},     {"b8", Type::kU8},         {"s8", Type::kS8},
      {"u8", Type::kU8},       {"f16", Type::kF16},       {"bf16", Type::kBf16},
      {"f16x2", Type::kF16x2}, {"bf16x2", Type::kBf16x2}, {"tf32", Type::kTf32},
      {"f64", Type::kF64},     {"pred", Type::kPredicate}};
  for (const auto& [spelling, type] : kNames) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

int byte_size(Type type) {
  switch (type) {
    case Type::kPredicate:
    case Type::kU8:
    case Type::kS8: return 1;
    case Type::kU16:
    case Type::kS16:
    case Type::kF16:
    case Type::kBf16: return 2;
    case Type::kU64:
    case Type::kS64:
    case Type::kF64: return 8;
    default: return 4;
  }
}

uint64_t literal_bits(const Operand& literal, Type type) {
  if (literal.kind == Operand::Kind::kFloat64 && type == Type::kF32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.bits)));
  }
  if (literal.kind == Operand::Kind::kFloat32 && type == Type::kF64) {
    return std::bit_cast<uint64_t>(
        double{std::bit_cast<float>(static_cast<uint32_t>(literal.bits))});
  }
  return literal.bits;
}

}  // namespace graphc::sim
