// Float arithmetic. The 16-bit types are computed in f32 and rounded, which gives the same bits.
// The .approx functions are as exact as the host's library: PTX only bounds their error.
#include <cfenv>
#include <cmath>
#include <functional>
#include <limits>

#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/instructions/rounding.h"

namespace graphc::sim {
namespace {

template <int kMode>
void with_rounding(Warp& warp, const Instruction& instruction, Mask active) {
  std::fesetround(kMode);
  instruction.inner(warp, instruction, active);
  std::fesetround(FE_TONEAREST);
}

// A NaN loses to a number, unless the instruction says .NaN. -0 is below +0.
template <bool kGreater, bool kPropagatesNan>
struct Extremum {
  template <typename T>
  T operator()(T a, T b) const {
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    const auto a_bits = std::bit_cast<Bits>(a);
    const auto b_bits = std::bit_cast<Bits>(b);
    T result = (kGreater ? a > b : a < b) ? a : b;
    result = a == b ? std::bit_cast<T>(kGreater ? a_bits & b_bits : a_bits | b_bits) : result;
    if (kPropagatesNan)
      return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : result;
    return std::isnan(b) ? a : result;
  }
};

struct FloatOperation {
  Handler handler = nullptr;
  size_t arity = 1;
  uint8_t flops = 1;
};

template <bool kGreater>
FloatOperation extremum(Decoder& decoder, Type type) {
  return {decoder.take("NaN") ? for_float(type, binary(Extremum<kGreater, true>{}))
                              : for_float(type, binary(Extremum<kGreater, false>{})),
          2};
}

FloatOperation fused_multiply_add(Type type) {
  if (!is_half(type)) {
    return {for_float(type, ternary([](auto a, auto b, auto c) { return std::fma(a, b, c); })), 3,
            2};
  }
  return {ternary([](double a, double b, double c) { return round_to_odd(a * b + c); })(float{}), 3,
          2};
}

double upper_word(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) >> 32 << 32);
}

FloatOperation approximation(std::string_view opcode) {
  if (opcode == "ex2") return {unary([](float x) { return std::exp2(x); })(float{})};
  if (opcode == "lg2") return {unary([](float x) { return std::log2(x); })(float{})};
  if (opcode == "sin") return {unary([](float x) { return std::sin(x); })(float{})};
  if (opcode == "cos") return {unary([](float x) { return std::cos(x); })(float{})};
  if (opcode == "tanh") return {unary([](float x) { return std::tanh(x); })(float{})};
  return {};
}

FloatOperation find_operation(Decoder& decoder, Type type) {
  const std::string_view opcode = decoder.opcode();
  const auto of_one = [&](auto function) {
    return FloatOperation{for_float(type, unary(function))};
  };
  const auto of_two = [&](auto function) {
    return FloatOperation{for_float(type, binary(function)), 2};
  };
  if (opcode == "fma" || opcode == "mad") return fused_multiply_add(type);
  if (opcode == "add") return of_two(std::plus<>{});
  if (opcode == "sub") return of_two(std::minus<>{});
  if (opcode == "mul") return of_two(std::multiplies<>{});
  if (opcode == "min") return extremum<false>(decoder, type);
  if (opcode == "max") return extremum<true>(decoder, type);
  if (opcode == "neg") return of_one(std::negate<>{});
  if (opcode == "abs") return of_one([](auto x) { return std::abs(x); });
  if (opcode == "copysign") return of_two([](auto sign, auto x) { return std::copysign(x, sign); });
  if (decoder.take_any({"approx", "full"}) == "approx" && type == Type::kF64 &&
      decoder.has("ftz")) {
    // These seeds for Newton's method read and give only the upper 32 bits.
    if (opcode == "rcp") return of_one([](double x) { return upper_word(1 / upper_word(x)); });
    if (opcode == "rsqrt") {
      return of_one([](double x) { return upper_word(1 / std::sqrt(upper_word(x))); });
    }
  }
  if (opcode == "div") return of_two(std::divides<>{});
  if (opcode == "rcp") return of_one([](auto x) { return 1 / x; });
  if (opcode == "sqrt") return of_one([](auto x) { return std::sqrt(x); });
  if (opcode == "rsqrt") return of_one([](double x) { return 1 / std::sqrt(x); });
  return type == Type::kF64 ? FloatOperation{} : approximation(opcode);
}

}  // namespace

void decode_float_arithmetic(Decoder& decoder, Type type) {
  const FloatOperation operation = find_operation(decoder, type);
  if (operation.handler == nullptr || type == Type::kPredicate || is_integer(type) ||
      decoder.operand_count() != operation.arity + 1) {
    decoder.refuse();
  }
  const std::string_view rounding = take_rounding(decoder);
  if (is_half(type) && !rounding.empty() && rounding != "rn") decoder.refuse();
  const bool flush = decoder.take("ftz");
  const bool saturate = type != Type::kF64 && decoder.take("sat");
  const bool relu = is_half(type) && decoder.take("relu");

  const auto emit_element = [&](int half) {
    std::array<Value, 3> sources = {Draft::kWholeWarp, Draft::kWholeWarp, Draft::kWholeWarp};
    for (size_t i = 0; i < operation.arity; ++i) {
      sources[i] = float_source(decoder, i + 1, type, half, flush);
    }
    Value value =
        decoder.compute(operation.handler, width_of(type), {sources[0], sources[1], sources[2]});
    decoder.last_step().instruction.scalar_flops = operation.flops;
    set_rounding(decoder.last_step().instruction, rounding);
    if (flush) value = emit_flush(decoder, value, type);
    if (saturate) value = emit_saturate(decoder, value);
    if (relu) value = emit_relu(decoder, value);
    return is_half(type) ? emit_float_to_half(decoder, value, type) : value;
  };
  Value value = emit_element(0);
  if (is_half_pair(type)) value = emit_pack_halves(decoder, value, emit_element(1));
  emit_move(decoder, decoder.result(0, type), value);
}

Value float_source(Decoder& decoder, size_t index, Type type, int half, bool flush) {
  Value value = decoder.source(index, type);
  if (half == 1) value = emit_high_half(decoder, value);
  if (is_half(type)) value = emit_half_to_float(decoder, value, type);
  return flush ? emit_flush(decoder, value, type) : value;
}

std::string_view take_rounding(Decoder& decoder) {
  return decoder.take_any({"rn", "rz", "rm", "rp"});
}

void set_rounding(Instruction& instruction, std::string_view rounding) {
  if (rounding.empty() || rounding == "rn") return;
  instruction.inner = instruction.execute;
  if (rounding == "rz") instruction.execute = with_rounding<FE_TOWARDZERO>;
  if (rounding == "rm") instruction.execute = with_rounding<FE_DOWNWARD>;
  if (rounding == "rp") instruction.execute = with_rounding<FE_UPWARD>;
}

Value emit_flush(Decoder& decoder, Value value, Type type) {
  const auto flush = []<typename T>(T x, T least) {
    return std::abs(x) < least ? std::copysign(T{0}, x) : x;
  };
  uint64_t least_normal = std::bit_cast<uint32_t>(std::numeric_limits<float>::min());
  if (type == Type::kF64)
    least_normal = std::bit_cast<uint64_t>(std::numeric_limits<double>::min());
  if (type == Type::kF16 || type == Type::kF16x2) least_normal = std::bit_cast<uint32_t>(0x1p-14f);
  return decoder.compute(for_float(type, binary(flush)), value.width,
                         {value, decoder.constant(least_normal, value.width)});
}

Value emit_saturate(Decoder& decoder, Value value) {
  const auto saturate = []<typename T>(T x) {
    const T at_most_one = x > 1 ? 1 : x;
    return at_most_one > 0 ? at_most_one : 0;
  };
  const Type type = value.width == Width::k64 ? Type::kF64 : Type::kF32;
  return decoder.compute(for_float(type, unary(saturate)), value.width, {value});
}

Value emit_relu(Decoder& decoder, Value value) {
  return decoder.compute(lanewise<float, float>([](float x) { return x <= 0 ? 0 : x; }), Width::k32,
                         {value});
}

void add_float_opcodes(OpcodeTable& table) {
  for (const std::string_view opcode :
       {"fma", "copysign", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"}) {
    table[opcode] = [](Decoder& decoder) { decode_float_arithmetic(decoder, decoder.take_type()); };
  }
}

}  // namespace graphc::sim
