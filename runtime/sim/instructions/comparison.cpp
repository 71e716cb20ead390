// Comparisons and selection.
#include <cmath>
#include <functional>

#include "runtime/sim/instructions/lanewise.h"

namespace graphc::sim {
namespace {

// Every comparison is one of these, with its operands swapped or its answer negated or both.
enum class Test : uint8_t { kEqual, kLess, kLessOrEqual, kLessOrGreater, kUnordered };

struct Comparison {
  std::string_view name;
  Test test;
  bool swapped = false;
  bool negated = false;
};

constexpr Comparison kComparisons[] = {
    {"eq", Test::kEqual},
    {"ne", Test::kLessOrGreater},
    {"lt", Test::kLess},
    {"le", Test::kLessOrEqual},
    {"gt", Test::kLess, true},
    {"ge", Test::kLessOrEqual, true},
    {"lo", Test::kLess},
    {"ls", Test::kLessOrEqual},
    {"hi", Test::kLess, true},
    {"hs", Test::kLessOrEqual, true},
    {"equ", Test::kLessOrGreater, false, true},
    {"neu", Test::kEqual, false, true},
    {"ltu", Test::kLessOrEqual, true, true},
    {"leu", Test::kLess, true, true},
    {"gtu", Test::kLessOrEqual, false, true},
    {"geu", Test::kLess, false, true},
    {"nan", Test::kUnordered},
    {"num", Test::kUnordered, false, true},
};

Handler tester(Test test, Type type) {
  const auto choose = [&]<typename T>(T) {
    switch (test) {
      case Test::kEqual: return lanewise<bool, T, T>(std::equal_to<>{});
      case Test::kLess: return lanewise<bool, T, T>(std::less<>{});
      case Test::kLessOrEqual: return lanewise<bool, T, T>(std::less_equal<>{});
      default: break;
    }
    if constexpr (std::is_integral_v<T>) {
      return lanewise<bool, T, T>(std::not_equal_to<>{});
    } else if (test == Test::kUnordered) {
      return lanewise<bool, T, T>([](T a, T b) { return std::isunordered(a, b); });
    } else {
      return lanewise<bool, T, T>([](T a, T b) { return std::islessgreater(a, b); });
    }
  };
  return is_integer(type) ? for_integer(type, choose) : for_float(type, choose);
}

// What setp and set share: operands 1 and 2 are compared, and operand 3 may be combined in.
class Comparer {
 public:
  Comparer(Decoder& decoder, Type type)
      : decoder_(decoder),
        type_(type),
        flush_(decoder.take("ftz")),
        logic_(decoder.take_any({"and", "or", "xor"})) {
    for (const Comparison& comparison : kComparisons) {
      if (comparison_ == nullptr && decoder.take(comparison.name)) comparison_ = &comparison;
    }
    if (comparison_ == nullptr || (is_integer(type) && comparison_->test == Test::kUnordered)) {
      decoder.refuse();
    }
  }

  Value emit(int half, bool complement = false) const {
    Value a = source(1, half);
    Value b = source(2, half);
    if (comparison_->swapped) std::swap(a, b);
    Value holds = decoder_.compute(tester(comparison_->test, type_), Width::kPredicate, {a, b});
    if (comparison_->negated != complement) holds = emit_not(decoder_, holds);
    if (logic_.empty()) return holds;
    return emit_predicate_logic(decoder_, logic_, holds, decoder_.source(3, Type::kPredicate));
  }

 private:
  Value source(size_t index, int half) const {
    if (is_integer(type_)) return decoder_.extended_source(index, type_);
    return float_source(decoder_, index, type_, half, flush_);
  }

  Decoder& decoder_;
  Type type_;
  bool flush_;
  std::string_view logic_;
  const Comparison* comparison_ = nullptr;
};

void decode_set_predicate(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Comparer comparer(decoder, type);
  const Value first = comparer.emit(0);
  if (decoder.operand(0).kind != Operand::Kind::kList) {
    return emit_move(decoder, decoder.result(0, Type::kPredicate), first);
  }
  const std::span<const Operand> results = decoder.list(0, 2);
  const Value second = is_half_pair(type) ? comparer.emit(1) : comparer.emit(0, true);
  emit_move(decoder, decoder.result(results[1], Type::kPredicate), second);
  emit_move(decoder, decoder.result(results[0], Type::kPredicate), first);
}

uint32_t bits_of_true(Type type) {
  if (is_integer(type)) return UINT32_MAX;
  if (type == Type::kF32) return std::bit_cast<uint32_t>(1.0f);
  return type == Type::kF16 || type == Type::kF16x2 ? 0x3c00 : 0x3f80;
}

void decode_set(Decoder& decoder) {
  const Type result_type = decoder.take_type();
  const Type type = decoder.take_type();
  const Comparer comparer(decoder, type);
  const auto emit_half = [&](int half) {
    const Value value = decoder.temporary(Width::k32);
    emit_select(decoder, value, comparer.emit(half), decoder.constant(bits_of_true(result_type)),
                decoder.constant(0));
    return value;
  };
  if (width_of(result_type) != Width::k32) decoder.refuse();
  Value value = emit_half(0);
  if (is_half_pair(type)) value = emit_pack_halves(decoder, value, emit_half(1));
  emit_move(decoder, decoder.result(0, result_type), value);
}

void decode_select(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (type == Type::kPredicate) decoder.refuse();
  emit_select(decoder, decoder.result(0, type), decoder.source(3, Type::kPredicate),
              decoder.source(1, type), decoder.source(2, type));
}

void decode_test_float(Decoder& decoder) {
  const Type type = decoder.take_type();
  const auto one_of = [](auto... classes) { return ((1u << classes) | ...); };
  uint32_t accepted = 0;
  if (decoder.take("finite")) accepted = one_of(FP_ZERO, FP_SUBNORMAL, FP_NORMAL);
  if (decoder.take("infinite")) accepted = one_of(FP_INFINITE);
  if (decoder.take("number")) accepted = ~one_of(FP_NAN);
  if (decoder.take("notanumber")) accepted = one_of(FP_NAN);
  if (decoder.take("normal")) accepted = one_of(FP_ZERO, FP_NORMAL);
  if (decoder.take("subnormal")) accepted = one_of(FP_SUBNORMAL);
  const Handler handler = for_float(type, []<typename T>(T) {
    return lanewise<bool, T, uint32_t>(
        [](T value, uint32_t classes) { return (classes >> std::fpclassify(value) & 1) != 0; });
  });
  decoder.emit(handler, {decoder.result(0, Type::kPredicate)},
               {decoder.source(1, type), decoder.constant(accepted)});
}

}  // namespace

Value emit_equal(Decoder& decoder, Value a, Value b) {
  return decoder.compute(tester(Test::kEqual, a.width == Width::k64 ? Type::kU64 : Type::kU32),
                         Width::kPredicate, {a, b});
}

void emit_select(Decoder& decoder, Value to, Value condition, Value if_true, Value if_false) {
  const Handler handler = for_width(to.width, []<typename T>(T) {
    return lanewise<T, bool, T, T>([](bool first, T a, T b) { return first ? a : b; });
  });
  decoder.emit(handler, {to}, {condition, if_true, if_false});
}

void add_comparison_opcodes(OpcodeTable& table) {
  table["setp"] = decode_set_predicate;
  table["set"] = decode_set;
  table["selp"] = decode_select;
  table["testp"] = decode_test_float;
}

}  // namespace graphc::sim
