// A softmax that sees its row a piece at a time.
#pragma once

namespace graphc {

__device__ inline float minus_infinity() {
  return __uint_as_float(0xff800000u);
}

// exp(score - peak). The difference comes first: a mask's lowest float, scaled, would overflow.
// While every score has been -inf, every weight is 0.
__device__ inline float softmax_weight(float score, float peak) {
  constexpr float kLog2E = 1.4426950408889634f;
  const float exponent = (score - (peak == minus_infinity() ? 0.0f : peak)) * kLog2E;
  float weight;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(exponent));
  return weight;
}

// The greatest score so far, and the sum of the weights relative to it. A score of NaN or +inf
// makes the sum NaN for good.
struct alignas(8) SoftmaxTotals {
  float peak = minus_infinity();
  float sum = 0;

  // Lanes adjacent lanes share the row and its peak, and each keeps its own part of the sum. Turns
  // the scores into weights, and returns the factor that brings earlier weights to the new peak.
  template <int Lanes, int Count>
  __device__ float absorb(float (&scores)[Count]) {
    const float old_peak = peak;
#pragma unroll
    for (const float score : scores) peak = fmaxf(peak, score);
#pragma unroll
    for (int distance = 1; distance < Lanes; distance *= 2) {
      peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
    }
    const float factor = softmax_weight(old_peak, peak);
    sum *= factor;
#pragma unroll
    for (float& score : scores) {
      score = softmax_weight(score, peak);
      sum += score;
    }
    return factor;
  }

  template <int Lanes>
  __device__ void add_up_lanes() {
#pragma unroll
    for (int distance = 1; distance < Lanes; distance *= 2) {
      sum += __shfl_xor_sync(~0u, sum, distance);
    }
  }

  // What brings the weights of two parts of a row to their common peak.
  struct Factors {
    float own;
    float other;
  };

  // Takes in another part of the same row.
  __device__ Factors merge(SoftmaxTotals other) {
    const float higher = fmaxf(peak, other.peak);
    const Factors factors{softmax_weight(peak, higher), softmax_weight(other.peak, higher)};
    sum = fmaf(sum, factors.own, other.sum * factors.other);
    peak = higher;
    return factors;
  }
};

}  // namespace graphc
