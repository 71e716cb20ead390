// Integer arithmetic.
#include <algorithm>
#include <functional>
#include <limits>

#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <typename T>
using Doubled =
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, Int128, Uint128>>;

template <typename T>
T wrapping_negate(T value) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(value));
}

// Dividing by zero gives an unspecified value and no fault, as on a device.
constexpr auto kDivide = []<typename T>(T a, T b) -> T {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? wrapping_negate(a) : a / b;
};

constexpr auto kRemainder = []<typename T>(T a, T b) -> T {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
};

Handler adder(Width width) {
  return for_width(width, binary(std::plus<>{}));
}

Handler subtracter(Width width) {
  return for_width(width, binary(std::minus<>{}));
}

// Adds or subtracts, with the carry flag for addc, subc, madc and .cc.
void emit_sum(Decoder& decoder, Value result, Value a, Value b, bool subtracts) {
  const bool reads_carry = decoder.opcode().ends_with('c');
  const bool writes_carry = decoder.take("cc");
  const Width width = result.width;
  if (!reads_carry && !writes_carry) {
    decoder.emit(subtracts ? subtracter(width) : adder(width), {result}, {a, b});
    return;
  }
  const Value flag = decoder.builder().carry_flag();
  const Value carry = reads_carry ? flag : decoder.constant(0);
  const Handler sum = for_width(width, [&]<typename T>(T) {
    if (subtracts) return lanewise<T, T, T, uint32_t>([](T x, T y, T c) { return x - y - c; });
    return lanewise<T, T, T, uint32_t>([](T x, T y, T c) { return x + y + c; });
  });
  const Handler carry_out = for_width(width, [&]<typename T>(T) {
    if (subtracts) {
      return lanewise<uint32_t, T, T, uint32_t>([](T x, T y, T c) { return x < y || x - y < c; });
    }
    return lanewise<uint32_t, T, T, uint32_t>(
        [](T x, T y, T c) { return x + y < x || x + y + c < c; });
  });
  const Value total = decoder.compute(sum, width, {a, b, carry});
  if (writes_carry) decoder.emit(carry_out, {flag}, {a, b, carry});
  emit_move(decoder, result, total);
}

void decode_sum(Decoder& decoder, Type type) {
  emit_sum(decoder, decoder.result(0, type), decoder.source(1, type), decoder.source(2, type),
           decoder.opcode().starts_with("sub"));
}

// The type of the result of mul or mad.
Type product_type(Decoder& decoder, Type type, std::string_view part) {
  if (part.empty() || (part == "wide" && byte_size(type) == 8)) decoder.refuse();
  if (part != "wide") return type;
  return byte_size(type) == 2 ? Type::kU32 : Type::kU64;
}

void emit_product(Decoder& decoder, Value result, Type type, std::string_view part) {
  const Value a = decoder.extended_source(1, type);
  const Value b = decoder.extended_source(2, type);
  Handler handler = for_width(a.width, binary(std::multiplies<>{}));
  if (part == "hi" && byte_size(type) == 2) {
    handler = binary([](uint32_t x, uint32_t y) { return x * y >> 16; })(uint32_t{});
  } else if (part == "hi") {
    handler = for_integer(
        type, binary([]<typename T>(T x, T y) { return Doubled<T>{x} * y >> 8 * sizeof(T); }));
  } else if (part == "wide" && type == Type::kS32) {
    handler = lanewise<int64_t, int32_t, int32_t>([](int64_t x, int64_t y) { return x * y; });
  } else if (part == "wide" && type == Type::kU32) {
    handler = lanewise<uint64_t, uint32_t, uint32_t>([](uint64_t x, uint64_t y) { return x * y; });
  }
  decoder.emit(handler, {result}, {a, b});
}

void decode_multiply(Decoder& decoder, Type type) {
  const std::string_view part = decoder.take_any({"lo", "hi", "wide"});
  emit_product(decoder, decoder.result(0, product_type(decoder, type, part)), type, part);
}

void decode_multiply_add(Decoder& decoder, Type type) {
  const std::string_view part = decoder.take_any({"lo", "hi", "wide"});
  const Type sum_type = product_type(decoder, type, part);
  const Value product = decoder.temporary(width_of(sum_type));
  emit_product(decoder, product, type, part);
  emit_sum(decoder, decoder.result(0, sum_type), product, decoder.source(3, sum_type), false);
}

void emit_binary(Decoder& decoder, Type type, Handler handler) {
  decoder.emit(handler, {decoder.result(0, type)},
               {decoder.extended_source(1, type), decoder.extended_source(2, type)});
}

void decode_divide(Decoder& decoder, Type type) {
  emit_binary(decoder, type, for_integer(type, binary(kDivide)));
}

void decode_remainder(Decoder& decoder, Type type) {
  emit_binary(decoder, type, for_integer(type, binary(kRemainder)));
}

void decode_min(Decoder& decoder, Type type) {
  emit_binary(decoder, type,
              for_integer(type, binary([](auto a, auto b) { return a < b ? a : b; })));
}

void decode_max(Decoder& decoder, Type type) {
  emit_binary(decoder, type,
              for_integer(type, binary([](auto a, auto b) { return a > b ? a : b; })));
}

void decode_negate(Decoder& decoder, Type type) {
  const Width width = width_of(type);
  decoder.emit(subtracter(width), {decoder.result(0, type)},
               {decoder.constant(0, width), decoder.source(1, type)});
}

void decode_absolute(Decoder& decoder, Type type) {
  const auto absolute = [](auto value) { return value > 0 ? value : wrapping_negate(value); };
  if (!is_signed(type)) decoder.refuse();
  decoder.emit(for_integer(type, unary(absolute)), {decoder.result(0, type)},
               {decoder.extended_source(1, type)});
}

// mul24 and mad24, which only exist with 32 bits.
void decode_multiply_24(Decoder& decoder, Type type) {
  decoder.require("lo");
  const auto multiply_add = []<typename T>(T a, T b, T c) {
    const auto low_24 = [](T value) { return static_cast<uint32_t>(value << 8 >> 8); };
    return low_24(a) * low_24(b) + static_cast<uint32_t>(c);
  };
  const Value addend = decoder.opcode() == "mad24" ? decoder.source(3, type) : decoder.constant(0);
  if (byte_size(type) != 4) decoder.refuse();
  decoder.emit(
      is_signed(type) ? ternary(multiply_add)(int32_t{}) : ternary(multiply_add)(uint32_t{}),
      {decoder.result(0, type)}, {decoder.source(1, type), decoder.source(2, type), addend});
}

void decode_absolute_difference(Decoder& decoder, Type type) {
  const auto distance = []<typename T>(T a, T b, T c) {
    using Bits = std::make_unsigned_t<T>;
    return Bits(c) + (Bits(std::max(a, b)) - Bits(std::min(a, b)));
  };
  decoder.emit(for_integer(type, ternary(distance)), {decoder.result(0, type)},
               {decoder.extended_source(1, type), decoder.extended_source(2, type),
                decoder.source(3, type)});
}

void decode_byte_dot_product(Decoder& decoder, Type a_type) {
  const Type b_type = decoder.take_type();
  const Handler handler = lanewise<uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t>(
      [](uint32_t a, uint32_t b, uint32_t sum, uint32_t a_sign, uint32_t b_sign) {
        for (int shift = 0; shift < 32; shift += 8) {
          sum +=
              (((a >> shift & 0xff) ^ a_sign) - a_sign) * (((b >> shift & 0xff) ^ b_sign) - b_sign);
        }
        return sum;
      });
  const auto sign_bit = [&](Type type) { return decoder.constant(is_signed(type) ? 0x80 : 0); };
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU32), decoder.source(2, Type::kU32),
                decoder.source(3, Type::kU32), sign_bit(a_type), sign_bit(b_type)});
}

// Two 16-bit halves of `a` by the low or high two bytes of `b`.
void decode_pair_dot_product(Decoder& decoder, Type a_type) {
  const Type b_type = decoder.take_type();
  const bool high = decoder.take_any({"lo", "hi"}) == "hi";
  const Handler handler = lanewise<uint32_t, uint32_t, uint32_t, uint32_t, uint32_t>(
      [](uint32_t a, uint32_t b, uint32_t sum, uint32_t form) {
        const uint32_t a_sign = form & 0x8000;
        const uint32_t b_sign = form & 0x80;
        b >>= form & 16;
        for (int part = 0; part < 2; ++part) {
          sum += (((a >> 16 * part & 0xffff) ^ a_sign) - a_sign) *
                 (((b >> 8 * part & 0xff) ^ b_sign) - b_sign);
        }
        return sum;
      });
  // The two sign bits, and how far to shift `b`.
  const uint32_t form =
      (is_signed(a_type) ? 0x8000 : 0) | (is_signed(b_type) ? 0x80 : 0) | (high ? 16 : 0);
  decoder.emit(handler, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU32), decoder.source(2, Type::kU32),
                decoder.source(3, Type::kU32), decoder.constant(form)});
}

template <void (*kDecodeInteger)(Decoder&, Type)>
void by_type(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (is_integer(type)) {
    kDecodeInteger(decoder, type);
  } else {
    decode_float_arithmetic(decoder, type);
  }
}

}  // namespace

Value emit_add(Decoder& decoder, Value a, Value b) {
  return decoder.compute(adder(a.width), a.width, {a, b});
}

void add_arithmetic_opcodes(OpcodeTable& table) {
  table["add"] = table["addc"] = table["sub"] = table["subc"] = by_type<decode_sum>;
  table["mul"] = by_type<decode_multiply>;
  table["mad"] = table["madc"] = by_type<decode_multiply_add>;
  table["mul24"] = table["mad24"] = by_type<decode_multiply_24>;
  table["div"] = by_type<decode_divide>;
  table["rem"] = by_type<decode_remainder>;
  table["min"] = by_type<decode_min>;
  table["max"] = by_type<decode_max>;
  table["neg"] = by_type<decode_negate>;
  table["abs"] = by_type<decode_absolute>;
  table["sad"] = by_type<decode_absolute_difference>;
  table["dp2a"] = by_type<decode_pair_dot_product>;
  table["dp4a"] = by_type<decode_byte_dot_product>;
}

}  // namespace graphc::sim
