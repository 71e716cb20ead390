#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstring>

#include "core/support/error.h"
#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"

namespace graphc::eval {
namespace {

// A run of elements of the first two operands. The result overwrites the first.
template <typename Lane>
struct Chunk {
  Lane* a;
  const Lane* b;
  int64_t count;

  template <typename Function>
  void unary(const Function& function) const {
    for (int64_t i = 0; i < count; ++i) a[i] = function(a[i]);
  }
  template <typename Function>
  void binary(const Function& function) const {
    for (int64_t i = 0; i < count; ++i) a[i] = function(a[i], b[i]);
  }
};

template <std::floating_point T>
void apply_specific(Op op, DType /*dtype*/, const Chunk<T>& chunk) {
  switch (op) {
    case Op::kNeg: return chunk.unary([](T x) { return -x; });
    case Op::kAbs: return chunk.unary([](T x) { return std::abs(x); });
    case Op::kFloor: return chunk.unary([](T x) { return std::floor(x); });
    case Op::kCeil: return chunk.unary([](T x) { return std::ceil(x); });
    case Op::kRound: return chunk.unary([](T x) { return std::nearbyint(x); });
    case Op::kTrunc: return chunk.unary([](T x) { return std::trunc(x); });
    case Op::kSqrt: return chunk.unary([](T x) { return std::sqrt(x); });
    case Op::kRsqrt: return chunk.unary([](T x) { return 1 / std::sqrt(x); });
    case Op::kExp: return chunk.unary([](T x) { return std::exp(x); });
    case Op::kExpm1: return chunk.unary([](T x) { return std::expm1(x); });
    case Op::kLog: return chunk.unary([](T x) { return std::log(x); });
    case Op::kLog1p: return chunk.unary([](T x) { return std::log1p(x); });
    case Op::kSigmoid: return chunk.unary([](T x) { return 1 / (1 + std::exp(-x)); });
    case Op::kErf: return chunk.unary([](T x) { return std::erf(x); });
    case Op::kSin: return chunk.unary([](T x) { return std::sin(x); });
    case Op::kCos: return chunk.unary([](T x) { return std::cos(x); });
    case Op::kTan: return chunk.unary([](T x) { return std::tan(x); });
    case Op::kAsin: return chunk.unary([](T x) { return std::asin(x); });
    case Op::kAcos: return chunk.unary([](T x) { return std::acos(x); });
    case Op::kAtan: return chunk.unary([](T x) { return std::atan(x); });
    case Op::kSinh: return chunk.unary([](T x) { return std::sinh(x); });
    case Op::kCosh: return chunk.unary([](T x) { return std::cosh(x); });
    case Op::kTanh: return chunk.unary([](T x) { return std::tanh(x); });
    case Op::kAsinh: return chunk.unary([](T x) { return std::asinh(x); });
    case Op::kAcosh: return chunk.unary([](T x) { return std::acosh(x); });
    case Op::kAtanh: return chunk.unary([](T x) { return std::atanh(x); });
    case Op::kDiv: return chunk.binary([](T x, T y) { return x / y; });
    case Op::kRem: return chunk.binary([](T x, T y) { return std::fmod(x, y); });
    case Op::kPow: return chunk.binary([](T x, T y) { return std::pow(x, y); });
    case Op::kAtan2: return chunk.binary([](T x, T y) { return std::atan2(x, y); });
    default: throw InternalError("{} does not take floats", info(op).name);
  }
}

template <std::integral T>
bool is_negative(T x) {
  return std::is_signed_v<T> && static_cast<int64_t>(x) < 0;
}

template <std::integral T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && static_cast<int64_t>(x) == -1;
}

template <std::integral T>
T negate(T x) {
  return uint64_t{0} - static_cast<uint64_t>(x);
}

template <std::integral T>
T checked_divisor(T y) {
  if (y == 0) throw InputError("an integer is divided by zero");
  return y;
}

template <std::integral T>
T divide(T x, T y) {
  return is_minus_one(y) ? negate(x) : x / checked_divisor(y);
}

template <std::integral T>
T power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return result;
}

template <std::integral T>
void apply_specific(Op op, DType dtype, const Chunk<T>& chunk) {
  const auto shifts_out = [width = uint64_t{8} * byte_width(dtype)](T count) {
    return static_cast<uint64_t>(count) >= width;
  };
  const T all_ones = dtype == DType::kBool ? 1 : ~T{0};
  switch (op) {
    case Op::kNeg: return chunk.unary(negate<T>);
    case Op::kAbs: return chunk.unary([](T x) { return is_negative(x) ? negate(x) : x; });
    case Op::kNot: return chunk.unary([&](T x) { return x ^ all_ones; });
    case Op::kDiv: return chunk.binary(divide<T>);
    case Op::kRem:
      return chunk.binary([](T x, T y) { return is_minus_one(y) ? 0 : x % checked_divisor(y); });
    case Op::kPow: return chunk.binary(power<T>);
    case Op::kAnd: return chunk.binary([](T x, T y) { return x & y; });
    case Op::kOr: return chunk.binary([](T x, T y) { return x | y; });
    case Op::kXor: return chunk.binary([](T x, T y) { return x ^ y; });
    case Op::kShiftLeft:
      return chunk.binary(
          [&](T x, T y) { return shifts_out(y) ? 0 : static_cast<uint64_t>(x) << y; });
    case Op::kShiftRight:
      return chunk.binary([&](T x, T y) {
        if (!shifts_out(y)) return x >> y;
        return is_negative(x) ? all_ones : 0;
      });
    default: throw InternalError("{} does not take integers", info(op).name);
  }
}

template <typename T>
void apply(Op op, DType dtype, const Chunk<T>& chunk) {
  switch (op) {
    case Op::kCast: return;  // storing converts
    case Op::kAdd: return chunk.binary([](T x, T y) { return combine(Op::kAdd, x, y); });
    case Op::kSub: return chunk.binary([](Wrapping<T> x, Wrapping<T> y) { return x - y; });
    case Op::kMul: return chunk.binary([](T x, T y) { return combine(Op::kMul, x, y); });
    case Op::kMin: return chunk.binary([](T x, T y) { return combine(Op::kMin, x, y); });
    case Op::kMax: return chunk.binary([](T x, T y) { return combine(Op::kMax, x, y); });
    case Op::kEqual: return chunk.binary([](T x, T y) { return x == y; });
    case Op::kNotEqual: return chunk.binary([](T x, T y) { return x != y; });
    case Op::kLess: return chunk.binary([](T x, T y) { return x < y; });
    case Op::kLessEqual: return chunk.binary([](T x, T y) { return x <= y; });
    default: return apply_specific(op, dtype, chunk);
  }
}

void select(std::span<const Tensor> operands, Tensor& result) {
  const int width = byte_width(result.dtype());
  const int64_t count = result.element_count();
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& chosen = operands[operands[0].data<uint8_t>()[i] != 0 ? 1 : 2];
    std::memcpy(result.mutable_data() + i * width, chosen.bytes().data() + i * width, width);
  }
}

}  // namespace

void elementwise(Op op, std::span<const Tensor> operands, Tensor& result) {
  if (op == Op::kSelect) return select(operands, result);
  if (op == Op::kBitcast) {
    std::memcpy(result.mutable_data(), operands[0].bytes().data(), result.bytes().size());
    return;
  }
  const DType dtype = operands[0].dtype();
  const int64_t total = result.element_count();
  with_lane(dtype, [&]<typename Lane>(Lane) {
    std::vector<Lane> a(std::min(kChunk, total));
    std::vector<Lane> b(a.size());
    for (int64_t start = 0; start < total; start += kChunk) {
      const int64_t count = std::min(kChunk, total - start);
      load(operands[0], start, count, a.data());
      if (operands.size() > 1) load(operands[1], start, count, b.data());
      apply(op, dtype, Chunk<Lane>{a.data(), b.data(), count});
      store(a.data(), result, start, count);
    }
  });
}

}  // namespace graphc::eval
