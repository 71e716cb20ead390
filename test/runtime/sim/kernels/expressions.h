// Ordinary C++ that both NVRTC and the host's compiler build, so each checks the other.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifndef __CUDACC__
#include <math.h>  // unlike <cmath>, it puts the overloads where CUDA has them
#endif

namespace graphc::sim_test {

using Bits = unsigned long long;

// The functions below store one result after another.
constexpr int kMaxResults = 48;

template <typename T, typename Unsigned>
void integer_expressions(T a, T b, Bits* out) {
  constexpr int kBits = 8 * sizeof(T);
  const Bits wide_a = static_cast<Unsigned>(a);
  const Bits wide_b = static_cast<Unsigned>(b);
  const int count = static_cast<int>(wide_b % kBits);
  const bool divisible = b != 0 && b != static_cast<T>(-1);
  const T results[] = {
      static_cast<T>(wide_a + wide_b),
      static_cast<T>(wide_a - wide_b),
      static_cast<T>(wide_a * wide_b + 7),
      static_cast<T>(-wide_a),
      static_cast<T>(divisible ? a / b : 0),
      static_cast<T>(divisible ? a % b : 0),
      static_cast<T>(a / 7),
      static_cast<T>(a % 100),
      static_cast<T>((a & b) ^ (~a | 21)),
      static_cast<T>(wide_a << count),
      static_cast<T>(a >> count),
      static_cast<T>(wide_a << count | wide_a >> (kBits - count) % kBits),
      static_cast<T>(a >> 3 & 15),
      static_cast<T>(a > 0 ? wide_a : -wide_a),
      a < b ? a : b,
      a > b ? a : b,
      static_cast<T>((a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != 0 && b >= 5)),
      static_cast<T>(static_cast<signed char>(a)),
      static_cast<T>(static_cast<unsigned short>(b)),
      static_cast<T>(static_cast<float>(a >> 2)),
      static_cast<T>(static_cast<double>(b >> 1) * 0.75),
  };
  for (const T result : results) *out++ = static_cast<Unsigned>(result);
  using Huge = unsigned __int128;
  const Huge product = Huge{wide_a} * wide_b + (Huge{wide_b} << 63) - wide_a;
  *out++ = static_cast<Bits>(product >> 64);
  *out++ = static_cast<Bits>(product);
}

// Results that IEEE 754 defines to the bit.
template <typename T, typename Other>
void exact_expressions(T a, T b, T* out) {
  const T results[] = {
      a + b,
      a - b,
      a * b,
      a / b,
      -a,
      fma(a, b, a),
      sqrt(a),
      fabs(a),
      copysign(a, b),
      floor(a),
      ceil(a),
      trunc(a),
      rint(a),
      round(a),
      fmod(a, b),
      remainder(a, b),
      nextafter(a, b),
      ldexp(a, 5),
      a == b ? a : fmin(a, b),
      a == b ? a : fmax(a, b),
      static_cast<T>(static_cast<Other>(a)),
      static_cast<T>((a < b) + 2 * (a >= b) + 4 * (a != b) + 8 * !(a > b) + 16 * !(a <= b)),
      static_cast<T>(isnan(a) + 2 * isinf(a) + 4 * isfinite(b) + 8 * !(a < b)),
  };
  for (const T result : results) *out++ = static_cast<T>(result);
}

template <typename T>
void library_expressions(T a, T b, T* out) {
  const T results[] = {exp(a),   exp2(a),  expm1(a), log(a),  log2(a),   log1p(a),
                       erf(a),   erfc(a),  tanh(a),  sinh(a), cosh(a),   sin(a),
                       cos(a),   tan(a),   asin(a),  acos(a), atan(a),   atan2(a, b),
                       asinh(a), acosh(a), atanh(a), cbrt(a), pow(a, b), hypot(a, b)};
  for (const T result : results) *out++ = result;
}

// NVIDIA's headers do these in software on the host, and with instructions on a device.
inline void half_expressions(float a, float b, float* out) {
  const __half x = __float2half(a);
  const __half y = __float2half(b);
  const __half2 pair = __floats2half2_rn(a, b);
  const __half2 product = __hmul2_rn(pair, __halves2half2(y, y));
  const __half halves[] = {x,
                           __float2half_rz(a),
                           __float2half_rd(a),
                           __float2half_ru(a),
                           __double2half(a * (1 + 0x1p-40)),
                           __hadd_rn(x, y),
                           __hsub_rn(x, y),
                           __hmul_rn(x, y),
                           __hmax(x, y),
                           __hmin_nan(x, y),
                           __hneg(x),
                           __habs(x),
                           __int2half_rn(__half2int_rz(x) / 3),
                           __short2half_rz(__half2short_rz(x)),
                           __low2half(product),
                           __high2half(product),
                           __high2half(__hlt2(pair, product))};
  for (const __half result : halves) *out++ = __half2float(result);

  const __nv_bfloat16 u = __float2bfloat16(a);
  const __nv_bfloat16 v = __float2bfloat16(b);
  const __nv_bfloat162 sum = __hadd2_rn(__floats2bfloat162_rn(a, b), __halves2bfloat162(v, u));
  const __nv_bfloat16 bfloats[] = {u,         __float2bfloat16_rz(a), __hmul_rn(u, v), __hmin(u, v),
                                   __hneg(u), __high2bfloat16(sum)};
  for (const __nv_bfloat16 result : bfloats) *out++ = __bfloat162float(result);
  *out++ = static_cast<float>(__hlt(x, y) + 2 * __hgeu(x, y) + 4 * __heq(u, v));
}

}  // namespace graphc::sim_test
