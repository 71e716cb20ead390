// The scalar operators of generated kernels, on the GPU and on the host. They mean what the
// reference evaluator means: integers wrap, dividing one by zero gives 0, and NaN spreads.
#pragma once

#ifdef __CUDACC__
#define GRAPHC_INLINE __device__ inline
#define GRAPHC_LIBM(name) ::name
#else
#define GRAPHC_INLINE __attribute__((always_inline)) inline
#define GRAPHC_LIBM(name) __builtin_##name
#endif

namespace graphc {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

namespace op {

template <typename T>
constexpr bool kIsFloat = T(0.5) != T(0) && sizeof(T) >= 4;
template <typename T>
constexpr bool kIsSigned = T(-1) < T(0);
template <typename T>
constexpr bool kIsBool = T(2) == T(1);

template <typename To, typename From>
GRAPHC_INLINE To bitcast(From value) {
  union {
    From from;
    To to;
  } both{value};
  return both.to;
}

GRAPHC_INLINE float infinity() {
  return bitcast<float>(0x7f800000);
}
GRAPHC_INLINE float nan() {
  return bitcast<float>(0x7fc00000);
}

#define GRAPHC_MATH(name, libm)         \
  GRAPHC_INLINE float name(float x) {   \
    return GRAPHC_LIBM(libm##f)(x);     \
  }                                     \
  GRAPHC_INLINE double name(double x) { \
    return GRAPHC_LIBM(libm)(x);        \
  }
GRAPHC_MATH(abs, fabs)
GRAPHC_MATH(floor, floor)
GRAPHC_MATH(ceil, ceil)
GRAPHC_MATH(round, rint)
GRAPHC_MATH(trunc, trunc)
GRAPHC_MATH(sqrt, sqrt)
GRAPHC_MATH(expm1, expm1)
GRAPHC_MATH(log, log)
GRAPHC_MATH(log1p, log1p)
GRAPHC_MATH(sin, sin)
GRAPHC_MATH(cos, cos)
GRAPHC_MATH(tan, tan)
GRAPHC_MATH(asin, asin)
GRAPHC_MATH(acos, acos)
GRAPHC_MATH(atan, atan)
GRAPHC_MATH(sinh, sinh)
GRAPHC_MATH(cosh, cosh)
GRAPHC_MATH(asinh, asinh)
GRAPHC_MATH(acosh, acosh)
GRAPHC_MATH(atanh, atanh)
#ifndef __CUDACC__
// vector_math.h has the host's own for floats.
#undef GRAPHC_MATH
#define GRAPHC_MATH(name, libm)         \
  GRAPHC_INLINE float name(float x);    \
  GRAPHC_INLINE double name(double x) { \
    return GRAPHC_LIBM(libm)(x);        \
  }
#endif
GRAPHC_MATH(exp, exp)
GRAPHC_MATH(erf, erf)
GRAPHC_MATH(tanh, tanh)
#undef GRAPHC_MATH

#define GRAPHC_MATH(name, libm)                   \
  GRAPHC_INLINE float name(float a, float b) {    \
    return GRAPHC_LIBM(libm##f)(a, b);            \
  }                                               \
  GRAPHC_INLINE double name(double a, double b) { \
    return GRAPHC_LIBM(libm)(a, b);               \
  }
GRAPHC_MATH(rem, fmod)
GRAPHC_MATH(pow, pow)
GRAPHC_MATH(atan2, atan2)
#undef GRAPHC_MATH

// a * b + c, in one instruction where the processor has it. No compiler may fuse the two by itself,
// since the product's other readers would then see another value.
template <typename T>
GRAPHC_INLINE T multiply_add(T a, T b, T c) {
#if defined(__CUDACC__) || defined(__FMA__) || defined(__aarch64__) || defined(__FP_FAST_FMA)
  if constexpr (sizeof(T) == sizeof(float))
    return GRAPHC_LIBM(fmaf)(a, b, c);
  else
    return GRAPHC_LIBM(fma)(a, b, c);
#else
  return a * b + c;
#endif
}

#ifdef __CUDACC__
GRAPHC_INLINE float rsqrt(float x) {
  return ::rsqrtf(x);
}
#endif
template <typename T>
GRAPHC_INLINE T rsqrt(T x) {
  return 1 / sqrt(x);
}

template <typename T>
GRAPHC_INLINE T sigmoid(T x) {
  return 1 / (1 + exp(-x));
}

// In this form a constant `b`, as in ReLU, leaves one comparison.
template <typename T>
GRAPHC_INLINE constexpr T min(T a, T b) {
  return (a >= b) | (b != b) ? b : a;
}

template <typename T>
GRAPHC_INLINE constexpr T max(T a, T b) {
  return (a <= b) | (b != b) ? b : a;
}

// Unsigned arithmetic wraps where signed overflow would be undefined.
template <typename T>
GRAPHC_INLINE T add(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a + b;
  else
    return T(u64(a) + u64(b));
}

template <typename T>
GRAPHC_INLINE T mul(T a, T b) {
  if constexpr (kIsFloat<T>)
    return a * b;
  else
    return T(u64(a) * u64(b));
}

// A running sum drifts as its terms get small beside it, and in the end stalls. So a long one is
// taken in stretches, and banked after each.
constexpr int kMostPlainAdditions = 8192;
constexpr int kAdditionsInStretch = 1024;

// Moves `sum` into `banked`, but for what that cannot hold, which starts the next stretch.
GRAPHC_INLINE void bank(float& sum, float& banked) {
  const float total = banked + sum;
  sum = abs(total) < infinity() ? sum - (total - banked) : 0.0f;
  banked = total;
}

template <typename T>
GRAPHC_INLINE T sub(T a, T b) {
  return T(u64(a) - u64(b));
}

template <typename T>
GRAPHC_INLINE T neg(T x) {
  return sub(T(0), x);
}

template <typename T>
GRAPHC_INLINE T abs(T x) {
  return kIsSigned<T> && i64(x) < 0 ? neg(x) : x;
}

template <typename T>
GRAPHC_INLINE T div(T a, T b) {
  if (b == 0) return 0;
  return kIsSigned<T> && b == T(-1) ? neg(a) : T(a / b);
}

template <typename T>
GRAPHC_INLINE T rem(T a, T b) {
  return b == 0 || (kIsSigned<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <typename T>
GRAPHC_INLINE T pow(T base, T exponent) {
  if (kIsSigned<T> && i64(exponent) < 0 && base != 1 && base != T(-1)) return 0;
  T result = 1;
  for (u64 bits = u64(exponent); bits != 0; bits >>= 1) {
    if (bits & 1) result = mul(result, base);
    base = mul(base, base);
  }
  return result;
}

template <typename T>
GRAPHC_INLINE T invert(T x) {
  if constexpr (kIsBool<T>)
    return !x;
  else
    return T(~x);
}

template <typename T>
GRAPHC_INLINE T shift_left(T x, T count) {
  return u64(count) < 8 * sizeof(T) ? T(u64(x) << count) : T(0);
}

template <typename T>
GRAPHC_INLINE T shift_right(T x, T count) {
  if (u64(count) < 8 * sizeof(T)) return T(x >> count);
  return kIsSigned<T> && i64(x) < 0 ? T(-1) : T(0);
}

// For an 8-bit integer, such as a quantized weight. A GPU adds four times as fast as it converts.
template <typename T>
GRAPHC_INLINE float byte_to_float(T x) {
#ifdef __CUDACC__
  constexpr float kHasUnitLastPlace = 12582912.0f;
  return bitcast<float>(bitcast<int>(kHasUnitLastPlace) + x) - kHasUnitLastPlace;
#else
  return x;
#endif
}

// round(steps) + zero, kept within T. NaN gives the lowest level.
template <typename T>
GRAPHC_INLINE int level(float steps, int zero) {
  constexpr int kLevels = 1 << (8 * sizeof(T));
  constexpr float kHasUnitLastPlace = 12582912.0f;  // so adding it rounds
  constexpr int kLowest = kIsSigned<T> ? -kLevels / 2 : 0;
#ifdef __CUDACC__
  const float low = float(kLowest - zero);
  const float high = low + float(kLevels - 1);
  steps = steps > low ? steps : low;
  steps = steps < high ? steps : high;
  return bitcast<int>(steps + kHasUnitLastPlace) + (zero - bitcast<int>(kHasUnitLastPlace));
#else
  // GCC makes a dozen comparisons and masks of a float's constant limits, so its bits are clamped.
  // With this added they keep their order, and those of any NaN wrap around to below the limits.
  constexpr int kPastInfinity = 0x7fffff;
  const int bits = int(bitcast<u32>(steps + kHasUnitLastPlace) + kPastInfinity);
  const int origin = bitcast<int>(kHasUnitLastPlace) + kPastInfinity - zero;
  return min(max(bits, origin + kLowest), origin + kLowest + kLevels - 1) - origin;
#endif
}

template <typename T>
GRAPHC_INLINE T quantize(float steps, T zero) {
  return T(level<T>(steps, zero));
}

// A code with these fields, as if all were finite. No subnormal float comes up: those are slow.
template <int kExponentBits, int kMantissaBits, int kBias>
GRAPHC_INLINE float small_float(int code) {
  constexpr int kSign = kExponentBits + kMantissaBits;
  const int fields = code & ((1 << kSign) - 1);
  const float normal = bitcast<float>((fields << (23 - kMantissaBits)) + ((127 - kBias) << 23));
  const float least_normal = bitcast<float>((128 - kBias) << 23);
  const float magnitude = normal < least_normal ? 2 * normal - least_normal : normal;
  return bitcast<float>(bitcast<u32>(magnitude) | (u32(code >> kSign) << 31));
}

GRAPHC_INLINE float from_e2m1(int code) {
  return small_float<2, 1, 1>(code);
}
GRAPHC_INLINE float from_e4m3fn(int code) {
  return (code & 0x7f) == 0x7f ? nan() : small_float<4, 3, 7>(code);
}
GRAPHC_INLINE float from_e4m3fnuz(int code) {
  return code == 0x80 ? nan() : small_float<4, 3, 8>(code);
}
GRAPHC_INLINE float from_e5m2(int code) {
  const u32 all_ones = (code & 0x7c) == 0x7c ? 0x7f800000 : 0;
  return bitcast<float>(bitcast<u32>(small_float<5, 2, 15>(code)) | all_ones);
}
GRAPHC_INLINE float from_e5m2fnuz(int code) {
  return code == 0x80 ? nan() : small_float<5, 2, 16>(code);
}
GRAPHC_INLINE float from_e8m0(int code) {
  return bitcast<float>((code << 23) | (code == 0 || code == 255 ? 1 << 22 : 0));
}

// Truncates, saturates at 64 bits, and then wraps. NaN gives 0.
template <typename To, typename Float>
GRAPHC_INLINE To to_integer(Float x) {
  constexpr Float kTwoTo63 = 9223372036854775808.0;
  if (sizeof(To) == 8 && !kIsSigned<To> && x >= kTwoTo63) {
    return To(x >= 2 * kTwoTo63 ? ~0ull : u64(x));
  }
  if (x >= kTwoTo63) return To(~0ull >> 1);
  if (x <= -kTwoTo63) return To(1ull << 63);
  return x == x ? To(i64(x)) : To(0);
}

// As in Python. A zero divisor gives 0.
template <typename Index>
GRAPHC_INLINE Index floor_div(Index a, Index b) {
  return div(a, b) - (rem(a, b) != 0 && (a < 0) != (b < 0));
}

template <typename Index>
GRAPHC_INLINE Index floor_mod(Index a, Index b) {
  return b == 0 ? 0 : a - floor_div(a, b) * b;
}

// A negative index counts from the end. One out of range is reported, and gives -1.
template <typename Index, typename T>
GRAPHC_INLINE Index checked_index(T index, Index extent, int* fault) {
  const u64 position = kIsSigned<T> && i64(index) < 0 ? u64(index) + u64(extent) : u64(index);
  if (position < u64(extent)) return Index(position);
  *fault = 1;
  return -1;
}

template <typename T>
GRAPHC_INLINE T checked_divisor(T divisor, int* fault) {
  if (divisor == 0) *fault = 1;
  return divisor;
}

}  // namespace op
}  // namespace graphc
