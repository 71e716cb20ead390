// cvt, between all integer and float types.
#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/sim/instructions/factors.h"
#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/instructions/rounding.h"

namespace graphc::sim {
namespace {

using U32 = uint32_t;

bool is_bfloat(Type type) {
  return type == Type::kBf16 || type == Type::kBf16x2;
}

void decode_halves(Warp& warp, const Instruction& instruction, Mask active) {
  alignas(32) uint16_t halves[kLanes];
  alignas(32) float floats[kLanes];
  std::copy_n(warp.lanes(instruction.operands[1]), kLanes, halves);
  halves_to_floats<kLanes>(halves, floats);
  warp.set_lanes(instruction.operands[0], reinterpret_cast<const U32*>(floats), active);
}

Value to_64_bits(Decoder& decoder, Value value, Type type) {
  if (value.width == Width::k64) return value;
  const Value wide = decoder.temporary(Width::k64);
  emit_widen(decoder, wide, value, is_signed(type));
  return wide;
}

// Limits an extended integer of type `from` to the range of `to`. The result has 64 bits.
Value emit_clamp(Decoder& decoder, Value value, Type from, Type to) {
  const uint64_t highest = ~uint64_t{0} >> (64 - 8 * byte_size(to) + is_signed(to));
  const uint64_t lowest = is_signed(to) ? ~highest : 0;
  const Handler clamp = lanewise<uint64_t, uint64_t, int64_t, uint64_t, uint64_t>(
      [](uint64_t bits, int64_t low, uint64_t high, uint64_t sign_bit) -> uint64_t {
        if ((bits & sign_bit) != 0) return std::max(static_cast<int64_t>(bits), low);
        return std::min(bits, high);
      });
  const auto wide = [&](uint64_t bits) { return decoder.constant(bits, Width::k64); };
  return decoder.compute(clamp, Width::k64,
                         {to_64_bits(decoder, value, from), wide(lowest), wide(highest),
                          wide(uint64_t{is_signed(from)} << 63)});
}

void decode_integer_to_integer(Decoder& decoder, Type to, Type from) {
  Value value = decoder.extended_source(1, from);
  if (decoder.take("sat")) value = emit_clamp(decoder, value, from, to);
  const Value result = decoder.result(0, to);
  if (result.width == Width::k64 && value.width == Width::k32) {
    return emit_widen(decoder, result, value, is_signed(from));
  }
  if (result.width != value.width) value = emit_narrow(decoder, value);
  emit_move(decoder, result, emit_extend(decoder, value, to));
}

// .rni, .rzi, .rmi and .rpi.
Value emit_round_to_integer(Decoder& decoder, Value value, Type type) {
  const auto emit = [&](auto function) {
    return decoder.compute(for_float(type, unary(function)), value.width, {value});
  };
  if (decoder.take("rni")) return emit([](auto x) { return std::nearbyint(x); });
  if (decoder.take("rzi")) return emit([](auto x) { return std::trunc(x); });
  if (decoder.take("rmi")) return emit([](auto x) { return std::floor(x); });
  if (decoder.take("rpi")) return emit([](auto x) { return std::ceil(x); });
  return value;
}

template <typename Integer, typename Float>
Integer saturating_cast(Float value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) {
    // PTX gives 0 only where neither type has 64 bits.
    if (sizeof(Integer) < 8 && sizeof(Float) < 8) return 0;
    return static_cast<Integer>(uint64_t{1} << (8 * sizeof(Integer) - 1));
  }
  if (value <= static_cast<Float>(Limits::min())) return Limits::min();
  return value >= static_cast<Float>(Limits::max()) ? Limits::max() : static_cast<Integer>(value);
}

void decode_float_to_integer(Decoder& decoder, Type to, Type from) {
  decoder.take("sat");
  Value value = float_source(decoder, 1, from, 0, decoder.take("ftz"));
  const Handler handler = for_float(from, [&]<typename Float>(Float) {
    return for_integer(to, []<typename Integer>(Integer) {
      return lanewise<Integer, Float>([](Float x) { return saturating_cast<Integer>(x); });
    });
  });
  value = decoder.compute(handler, width_of(to), {emit_round_to_integer(decoder, value, from)});
  if (byte_size(to) < 4) value = emit_narrow(decoder, emit_clamp(decoder, value, to, to));
  emit_move(decoder, decoder.result(0, to), value);
}

// Corrects a half that was rounded to nearest, given its value and the exact one.
Value emit_directed_half(Decoder& decoder, Value half, Value exact, Type type,
                         std::string_view rounding) {
  const Handler correct = lanewise<U32, U32, float, float, U32, U32>(
      [](U32 bits, float nearest, float wanted, U32 positive_grows, U32 negative_grows) {
        const bool grows = (std::signbit(wanted) ? negative_grows : positive_grows) != 0;
        if (grows) return bits + (std::abs(nearest) < std::abs(wanted));
        return bits - (std::abs(nearest) > std::abs(wanted));
      });
  return decoder.compute(correct, Width::k32,
                         {half, emit_half_to_float(decoder, half, type), exact,
                          decoder.constant(rounding == "rp"), decoder.constant(rounding == "rm")});
}

// Converts an operand to f64 if `to` is that, else to f32.
Value emit_to_float(Decoder& decoder, size_t index, Type to, Type from, std::string_view rounding,
                    bool flush) {
  const Type via = to == Type::kF64 ? Type::kF64 : Type::kF32;
  Value value;
  Handler handler = nullptr;
  if (is_integer(from)) {
    value = decoder.extended_source(index, from);
    handler = for_integer(from, [&]<typename Integer>(Integer) {
      return for_float(via, []<typename Float>(Float) {
        return lanewise<Float, Integer>([](Integer x) { return x; });
      });
    });
  } else {
    value = float_source(decoder, index, from, 0, flush && from == Type::kF32);
    value = emit_round_to_integer(decoder, value, from);
    if (value.width == width_of(via)) return value;
    handler = via == Type::kF64 ? lanewise<double, float>([](float x) { return x; })
                                : lanewise<float, double>([](double x) { return x; });
    if (from == Type::kF64 && is_half(to)) {
      handler = lanewise<float, double>([](double x) { return round_to_odd(x); });
      rounding = {};
    }
  }
  value = decoder.compute(handler, width_of(via), {value});
  set_rounding(decoder.last_step().instruction, rounding);
  return flush && to == Type::kF32 ? emit_flush(decoder, value, to) : value;
}

void decode_to_float(Decoder& decoder, Type to, Type from) {
  const std::string_view rounding = take_rounding(decoder);
  const bool flush = decoder.take("ftz");
  const bool saturate = decoder.take("sat");
  const bool relu = is_half(to) && decoder.take("relu");
  const auto emit_element = [&](size_t index) {
    Value value = emit_to_float(decoder, index, to, from, rounding, flush);
    if (saturate) value = emit_saturate(decoder, value);
    if (relu) value = emit_relu(decoder, value);
    if (!is_half(to)) return value;
    const Value half = emit_float_to_half(decoder, value, to);
    if (rounding.empty() || rounding == "rn") return half;
    return emit_directed_half(decoder, half, value, to, rounding);
  };
  Value value = emit_element(1);
  if (is_half_pair(to)) value = emit_pack_halves(decoder, emit_element(2), value);
  emit_move(decoder, decoder.result(0, to), value);
}

void decode_to_tf32(Decoder& decoder) {
  decoder.require("rna");
  const Handler round = lanewise<U32, U32>([](U32 bits) {
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? 0x7fffffff : bits + 0x1000) & ~U32{0x1fff};
  });
  decoder.emit(round, {decoder.result(0, Type::kU32)}, {decoder.source(1, Type::kF32)});
}

// Two 8-bit floats become two f16, which hold them exactly.
void decode_from_byte_floats(Decoder& decoder) {
  decoder.require_target(89);
  decoder.require("rn");
  decoder.require("f16x2");
  const Factor from = decoder.take_first({"e4m3x2", "e5m2x2"}) == 0 ? Factor::kE4m3 : Factor::kE5m2;
  const Handler widen = lanewise<U32, U32, U32>([](U32 bytes, U32 type) {
    const auto& values = byte_values(static_cast<Factor>(type));
    return float_to_half(values[bytes & 0xff]) | U32{float_to_half(values[bytes >> 8 & 0xff])}
                                                     << 16;
  });
  decoder.emit(widen, {decoder.result(0, Type::kU32)},
               {decoder.source(1, Type::kU16), decoder.constant(static_cast<U32>(from))});
}

void decode_convert(Decoder& decoder) {
  if (decoder.has("e4m3x2") || decoder.has("e5m2x2")) return decode_from_byte_floats(decoder);
  const Type to = decoder.take_type();
  const Type from = decoder.take_type();
  if (to == Type::kPredicate || from == Type::kPredicate || is_half_pair(from)) decoder.refuse();
  if (to == Type::kTf32 && from == Type::kF32) return decode_to_tf32(decoder);
  if (!is_integer(to)) return decode_to_float(decoder, to, from);
  (is_integer(from) ? decode_integer_to_integer : decode_float_to_integer)(decoder, to, from);
}

}  // namespace

Value emit_narrow(Decoder& decoder, Value value) {
  return decoder.compute(lanewise<U32, uint64_t>([](uint64_t x) { return x; }), Width::k32,
                         {value});
}

void emit_widen(Decoder& decoder, Value to, Value from, bool is_signed) {
  decoder.emit(is_signed ? lanewise<int64_t, int32_t>([](int32_t x) { return x; })
                         : lanewise<uint64_t, U32>([](U32 x) { return x; }),
               {to}, {from});
}

Value emit_extend(Decoder& decoder, Value value, Type type) {
  if (byte_size(type) >= 4) return value;
  const Handler extend = lanewise<U32, U32, U32, U32>(
      [](U32 x, U32 mask, U32 sign) { return ((x & mask) ^ sign) - sign; });
  const U32 mask = byte_size(type) == 1 ? 0xff : 0xffff;
  return decoder.compute(
      extend, Width::k32,
      {value, decoder.constant(mask), decoder.constant(is_signed(type) ? mask / 2 + 1 : 0)});
}

Value emit_half_to_float(Decoder& decoder, Value half, Type type) {
  const Handler from_bfloat = lanewise<float, U32>([](U32 bits) { return bfloat_to_float(bits); });
  return decoder.compute(is_bfloat(type) ? from_bfloat : decode_halves, Width::k32, {half});
}

Value emit_float_to_half(Decoder& decoder, Value value, Type type) {
  return decoder.compute(is_bfloat(type)
                             ? lanewise<U32, float>([](float x) { return float_to_bfloat(x); })
                             : lanewise<U32, float>([](float x) { return float_to_half(x); }),
                         Width::k32, {value});
}

void add_conversion_opcodes(OpcodeTable& table) {
  table["cvt"] = decode_convert;
}

}  // namespace graphc::sim
