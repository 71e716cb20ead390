#include "ir/ops/random.h"

#include <cmath>
#include <numbers>

#include "ir/index_map.h"
#include "ir/ops/math.h"

namespace graphc::ops {
namespace {

Value word(Builder& b, uint64_t bits) {
  return b.fill(Scalar::from_int(DType::kU64, static_cast<int64_t>(bits)));
}

// SplitMix64, started at a point that the key chooses.
Value random_bits(Builder& b, const RandomKey& key, const Shape& shape) {
  const Value start = mix_bits(b, b.add(mix_bits(b, key.state), word(b, key.stream)));
  const Value position = b.index_tensor(
      shape, [&](const Shape& at) { return linearize(at, shape); }, DType::kU64);
  const Value counter = b.add(start, position);
  return mix_bits(b, b.mul(counter, word(b, 0x9e3779b97f4a7c15)));
}

int significand_bits(DType dtype) {
  if (is_half(dtype)) return dtype == DType::kF16 ? 11 : 8;
  return dtype == DType::kF64 ? 53 : 24;
}

// The top bits as a fraction in [0, 1).
Value fraction(Builder& b, Value bits, int count, DType dtype) {
  const Value top = b.binary(Op::kShiftRight, bits, 64 - count);
  return b.mul(b.cast(top, widened(dtype)), std::ldexp(1.0, -count));
}

}  // namespace

Value random_uniform(Builder& b, const RandomKey& key, const Shape& shape, DType dtype) {
  return b.cast(fraction(b, random_bits(b, key, shape), significand_bits(dtype), dtype), dtype);
}

// Box and Muller's transform of the two halves of one hash.
Value random_normal(Builder& b, const RandomKey& key, const Shape& shape, DType dtype) {
  const Value bits = random_bits(b, key, shape);
  const int count = dtype == DType::kF64 ? 32 : 24;
  const Value logarithm = b.unary(Op::kLog, b.sub(1, fraction(b, bits, count, dtype)));
  const Value radius = b.unary(Op::kSqrt, b.mul(logarithm, -2));
  const Value turns = fraction(b, b.binary(Op::kShiftLeft, bits, 32), count, dtype);
  return b.cast(b.mul(radius, b.unary(Op::kCos, b.mul(turns, 2 * std::numbers::pi))), dtype);
}

Value mix_bits(Builder& b, Value x) {
  const auto folded = [&](Value bits, int shift) {
    return b.binary(Op::kXor, bits, b.binary(Op::kShiftRight, bits, shift));
  };
  const Value first = word(b, 0xbf58476d1ce4e5b9);
  const Value second = word(b, 0x94d049bb133111eb);
  return folded(b.mul(folded(b.mul(folded(x, 30), first), 27), second), 31);
}

}  // namespace graphc::ops
