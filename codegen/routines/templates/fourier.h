// Fourier transforms of any length, on the host.
#pragma once

#include "graphc/spare.h"

namespace graphc {
namespace host {

template <typename Real>
struct Fourier {
  const void* problem;
  void (*read)(const void* problem, i64 row, Real* numbers);  // all the samples, part by part
  i64 rows, length, samples, bins;
  int sample_parts, bin_parts;
  bool inverse;
  Real* out;

  void run(Spare spare) const;
};

}  // namespace host

template <typename Problem>
void fourier(const Problem& problem) {
  using Real = typename Problem::Real;
  constexpr int kParts = Problem::kSampleParts;
  const auto read = [](const void* job, i64 row, Real* __restrict numbers) {
    const Problem own = *static_cast<const Problem*>(job);
    for (i64 at = 0; at < own.samples(); ++at) {
      const auto parts = own.sample(row, at);
      for (int part = 0; part < kParts; ++part) numbers[at * kParts + part] = parts[part];
    }
  };
  host::Fourier<Real>{&problem,          read,           problem.rows(), problem.length(),
                      problem.samples(), problem.bins(), kParts,         Problem::kBinParts,
                      Problem::kInverse, problem.out}
      .run(host::Spare(problem));
}

}  // namespace graphc
