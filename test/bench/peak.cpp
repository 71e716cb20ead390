// Prints the GFLOP/s of fused multiply-adds in registers, on all of OpenMP's threads.
#include <omp.h>

#include <algorithm>
#include <cstdio>

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

int main() {
  constexpr int kChains = 12;
  constexpr int kSteps = 5'000'000;
  const volatile float factor = 0.5F;
  double best = 0;
  for (int round = 0; round < 30; ++round) {
    const double start = omp_get_wtime();
#pragma omp parallel
    {
      const Floats by = Floats{} + factor;
      Floats chains[kChains];
      for (Floats& chain : chains) chain = Floats{} + factor;
      for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
        for (Floats& chain : chains) chain = chain * by + by;
      }
      Floats total = {};
      for (const Floats& chain : chains) total += chain;
      for (int lane = 0; lane < kLanes; ++lane) {
        if (total[lane] < 0) std::puts("");  // never, but the compiler cannot know
      }
    }
    const double operations = 2.0 * kLanes * kChains * kSteps * omp_get_max_threads();
    best = std::max(best, operations / (omp_get_wtime() - start) / 1e9);
  }
  std::printf("%.1f\n", best);
}
