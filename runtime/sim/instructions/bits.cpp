// Moves, logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "runtime/sim/instructions/lanewise.h"

namespace graphc::sim {
namespace {

using U32 = uint32_t;

template <typename T>
constexpr U32 kBits = 8 * sizeof(T);

template <typename T>
T low_bits(U32 count) {
  return count >= kBits<T> ? ~T{0} : (T{1} << count) - 1;
}

template <typename Function>
void on_predicates(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& operands = instruction.operands;
  warp.set_predicate(operands[0],
                     Function{}(warp.predicate(operands[1]), warp.predicate(operands[2])), active);
}

template <typename Function>
Handler logic(Width width) {
  return width == Width::kPredicate ? on_predicates<Function>
                                    : for_width(width, binary(Function{}));
}

Handler logic(std::string_view operation, Width width) {
  if (operation == "and") return logic<std::bit_and<>>(width);
  return operation == "or" ? logic<std::bit_or<>>(width) : logic<std::bit_xor<>>(width);
}

Handler shift_left(Width width) {
  return for_width(width, []<typename T>(T) {
    return lanewise<T, T, U32>([](T value, U32 count) {
      return (value << (count & (kBits<T> - 1))) & -T{count < kBits<T>};
    });
  });
}

Handler shift_right(Type type) {
  return for_integer(type, []<typename T>(T) {
    return lanewise<T, T, U32>([](T value, U32 count) {
      const T kept = std::is_signed_v<T> ? static_cast<T>(-1) : -T{count < kBits<T>};
      return (value >> std::min(count, kBits<T> - 1)) & kept;
    });
  });
}

Type unsigned_type(int bytes) {
  if (bytes == 1) return Type::kU8;
  return bytes == 2 ? Type::kU16 : Type::kU32;
}

// mov.b64 %rd, {%r1, %r2}
void decode_pack(Decoder& decoder, Type type, std::span<const Operand> parts, Type part_type) {
  const Width width = width_of(type);
  const Value result = decoder.result(0, type);
  if (part_type == Type::kU16 && width == Width::k32) {
    return emit_move(decoder, result,
                     emit_pack_halves(decoder, decoder.source(parts[0], part_type),
                                      decoder.source(parts[1], part_type)));
  }
  const Handler insert = for_width(width, []<typename T>(T) {
    return lanewise<T, T, U32, U32>([](T whole, T part, U32 at) { return whole | part << at; });
  });
  Value whole = decoder.constant(0, width);
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value part = emit_extend(decoder, decoder.source(parts[i], part_type), part_type);
    const Value next = i + 1 == parts.size() ? result : decoder.temporary(width);
    decoder.emit(insert, {next}, {whole, part, decoder.constant(i * 8 * byte_size(part_type))});
    whole = next;
  }
}

// mov.b64 {%r1, %r2}, %rd
void decode_unpack(Decoder& decoder, Type type, std::span<const Operand> parts, Type part_type) {
  const Value whole = decoder.source(1, type);
  const Handler extract = for_width(whole.width, []<typename T>(T) {
    return lanewise<U32, T, U32>([](T value, U32 at) { return value >> at; });
  });
  for (size_t i = 0; i < parts.size(); ++i) {
    decoder.emit(extract, {decoder.result(parts[i], part_type)},
                 {whole, decoder.constant(i * 8 * byte_size(part_type))});
  }
}

void decode_move(Decoder& decoder) {
  const Type type = decoder.take_type();
  const bool unpacks = decoder.operand(0).kind == Operand::Kind::kList;
  const std::vector<Operand>& parts = decoder.operand(unpacks ? 0 : 1).items;
  if (parts.empty()) return emit_move(decoder, decoder.result(0, type), decoder.source(1, type));
  const int count = static_cast<int>(parts.size());
  if ((count != 2 && count != 4) || count > byte_size(type)) decoder.refuse();
  (unpacks ? decode_unpack : decode_pack)(decoder, type, parts,
                                          unsigned_type(byte_size(type) / count));
}

void decode_logic(Decoder& decoder) {
  const Type type = decoder.take_type();
  decoder.emit(logic(decoder.opcode(), width_of(type)), {decoder.result(0, type)},
               {decoder.source(1, type), decoder.source(2, type)});
}

void decode_not(Decoder& decoder) {
  const Type type = decoder.take_type();
  decoder.emit(logic("xor", width_of(type)), {decoder.result(0, type)},
               {decoder.source(1, type), decoder.constant(~uint64_t{0}, width_of(type))});
}

void decode_lookup_table(Decoder& decoder) {
  const Handler handler = lanewise<U32, U32, U32, U32, U32>([](U32 a, U32 b, U32 c, U32 table) {
    U32 result = 0;
    for (int row = 0; row < 8; ++row) {
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(table >> row & 1);
    }
    return result;
  });
  decoder.require("b32");
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU32), decoder.source(2, Type::kU32),
                decoder.source(3, Type::kU32), decoder.source(4, Type::kU32)});
}

void decode_shift(Decoder& decoder) {
  const Type type = decoder.take_type();
  const bool left = decoder.opcode() == "shl";
  decoder.emit(left ? shift_left(width_of(type)) : shift_right(type), {decoder.result(0, type)},
               {left ? decoder.source(1, type) : decoder.extended_source(1, type),
                decoder.source(2, Type::kU32)});
}

// A bit count that .wrap takes modulo 32 and .clamp limits to 32.
Value limited_count(Decoder& decoder, size_t index, std::string_view mode) {
  if (mode.empty()) decoder.refuse();
  const Handler limit = mode == "wrap" ? lanewise<U32, U32>([](U32 count) { return count % 32; })
                                       : lanewise<U32, U32>([](U32 n) { return n < 32 ? n : 32; });
  return decoder.compute(limit, Width::k32, {decoder.source(index, Type::kU32)});
}

void decode_funnel_shift(Decoder& decoder) {
  const Handler left = lanewise<U32, U32, U32, U32>([](uint64_t low, uint64_t high, U32 count) {
    return (high << 32 | low) << count % 64 >> 32;
  });
  const Handler right = lanewise<U32, U32, U32, U32>(
      [](uint64_t low, uint64_t high, U32 count) { return (high << 32 | low) >> count % 64; });
  decoder.require("b32");
  const Value count = limited_count(decoder, 3, decoder.take_any({"wrap", "clamp"}));
  decoder.emit(decoder.take_any({"l", "r"}) == "l" ? left : right, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU32), decoder.source(2, Type::kU32), count});
}

void decode_bit_mask(Decoder& decoder) {
  const Handler handler = lanewise<U32, U32, U32>(
      [](U32 start, U32 count) { return low_bits<U32>(start + count) & ~low_bits<U32>(start); });
  decoder.require("b32");
  const std::string_view mode = decoder.take_any({"wrap", "clamp"});
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {limited_count(decoder, 1, mode), limited_count(decoder, 2, mode)});
}

void decode_extend(Decoder& decoder) {
  const Handler handler = lanewise<U32, U32, U32, U32>([](U32 value, U32 count, U32 has_sign) {
    const U32 sign = count == 0 ? 0 : has_sign << (count - 1) % 32;
    return ((value & low_bits<U32>(count)) ^ sign) - sign;
  });
  const Value count = limited_count(decoder, 2, decoder.take_any({"wrap", "clamp"}));
  const Value has_sign = decoder.constant(is_signed(decoder.take_type()) ? 1 : 0);
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU32), count, has_sign});
}

void decode_extract_field(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_integer(type, []<typename T>(T) {
    using Bits = std::make_unsigned_t<T>;
    return lanewise<Bits, Bits, U32, U32>([](Bits value, U32 start, U32 length) -> Bits {
      start &= 0xff;
      length &= 0xff;
      if (length == 0) return 0;
      const U32 available = start < kBits<T> ? std::min(length, kBits<T> - start) : 0;
      const Bits field = value >> start % kBits<T> & low_bits<Bits>(available);
      const bool negative =
          std::is_signed_v<T> && (value >> std::min(start + length - 1, kBits<T> - 1) & 1) != 0;
      return negative ? field | ~low_bits<Bits>(available) : field;
    });
  });
  decoder.emit(
      handler, {decoder.result(0, type)},
      {decoder.source(1, type), decoder.source(2, Type::kU32), decoder.source(3, Type::kU32)});
}

void decode_insert_field(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Handler handler = for_width(width_of(type), []<typename T>(T) {
    return lanewise<T, T, T, U32, U32>([](T field, T whole, U32 start, U32 length) {
      start &= 0xff;
      const T mask = low_bits<T>(start + (length & 0xff)) & ~low_bits<T>(start);
      return (whole & ~mask) | (field << start % kBits<T> & mask);
    });
  });
  decoder.emit(handler, {decoder.result(0, type)},
               {decoder.source(1, type), decoder.source(2, type), decoder.source(3, Type::kU32),
                decoder.source(4, Type::kU32)});
}

void decode_permute(Decoder& decoder) {
  const Handler handler = lanewise<U32, U32, U32, U32>([](U32 low, U32 high, U32 selectors) {
    U32 result = 0;
    for (int i = 0; i < 4; ++i) {
      const U32 selector = selectors >> 4 * i;
      const U32 byte = (selector & 4 ? high : low) >> 8 * (selector & 3) & 0xff;
      result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
  });
  decoder.require("b32");
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU32), decoder.source(2, Type::kU32),
                decoder.source(3, Type::kU32)});
}

// popc, clz and bfind.
void decode_count(Decoder& decoder) {
  const Type type = decoder.take_type();
  const bool gives_shift = decoder.opcode() == "bfind" && decoder.take("shiftamt");
  const Handler handler = for_integer(type, [&]<typename T>(T) {
    using Bits = std::make_unsigned_t<T>;
    if (decoder.opcode() == "popc")
      return lanewise<U32, Bits>([](Bits v) { return std::popcount(v); });
    if (decoder.opcode() == "clz")
      return lanewise<U32, Bits>([](Bits v) { return std::countl_zero(v); });
    return lanewise<U32, T, U32>([](T value, U32 as_shift) -> U32 {
      const Bits magnitude = std::cmp_less(value, 0) ? ~value : value;
      if (magnitude == 0) return ~U32{0};
      return as_shift != 0 ? std::countl_zero(magnitude) : std::bit_width(magnitude) - 1;
    });
  });
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {decoder.source(1, type), decoder.constant(gives_shift)});
}

void decode_reverse(Decoder& decoder) {
  const Type type = decoder.take_type();
  const auto reverse = []<typename T>(T value) {
    T reversed = 0;
    for (U32 bit = 0; bit < kBits<T>; ++bit) reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
  };
  decoder.emit(for_width(width_of(type), unary(reverse)), {decoder.result(0, type)},
               {decoder.source(1, type)});
}

}  // namespace

void emit_move(Decoder& decoder, Value to, Value from) {
  if (decoder.redirect_result(from, to)) return;
  if (to.width == Width::kPredicate) {
    decoder.emit(logic("or", to.width), {to}, {from, from});
  } else {
    decoder.emit(for_width(to.width, unary([](auto value) { return value; })), {to}, {from});
  }
}

Value emit_not(Decoder& decoder, Value value) {
  return decoder.compute(logic("xor", value.width), value.width,
                         {value, decoder.constant(~uint64_t{0}, value.width)});
}

Value emit_predicate_logic(Decoder& decoder, std::string_view operation, Value first,
                           Value second) {
  return decoder.compute(logic(operation, Width::kPredicate), Width::kPredicate, {first, second});
}

Value emit_high_half(Decoder& decoder, Value pair) {
  return decoder.compute(lanewise<U32, U32>([](U32 bits) { return bits >> 16; }), Width::k32,
                         {pair});
}

Value emit_pack_halves(Decoder& decoder, Value low, Value high) {
  return decoder.compute(
      lanewise<U32, U32, U32>([](U32 lower, U32 upper) { return (lower & 0xffff) | upper << 16; }),
      Width::k32, {low, high});
}

void add_bit_opcodes(OpcodeTable& table) {
  table["mov"] = decode_move;
  table["and"] = table["or"] = table["xor"] = decode_logic;
  table["not"] = decode_not;
  table["lop3"] = decode_lookup_table;
  table["shl"] = table["shr"] = decode_shift;
  table["shf"] = decode_funnel_shift;
  table["bmsk"] = decode_bit_mask;
  table["szext"] = decode_extend;
  table["bfe"] = decode_extract_field;
  table["bfi"] = decode_insert_field;
  table["prmt"] = decode_permute;
  table["popc"] = table["clz"] = table["bfind"] = decode_count;
  table["brev"] = decode_reverse;
}

}  // namespace graphc::sim
