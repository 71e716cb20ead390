// Prints the GB/s at which all of OpenMP's threads read memory, each in its best number of streams.
#include <omp.h>

#include <algorithm>
#include <cstdio>
#include <vector>

using Line = int __attribute__((vector_size(64)));

int main() {
  constexpr long kLines = 4L << 20;
  const std::vector<Line> memory(kLines, Line{} + 1);
  double best = 0;
  for (int round = 0; round < 8; ++round) {
    const int streams = 1 << (round % 4);
    const double start = omp_get_wtime();
#pragma omp parallel
    {
      const long length = kLines / omp_get_num_threads() / streams;
      const Line* own = memory.data() + omp_get_thread_num() * streams * length;
      int sum = 0;
      // A cache line arrives whole, whatever part of it is read.
      for (long at = 0; at < length; ++at) {
        for (int stream = 0; stream < streams; ++stream) sum += own[stream * length + at][0];
      }
      if (sum == 0) std::puts("");  // never, but the compiler cannot know
    }
    best = std::max(best, kLines * sizeof(Line) / (omp_get_wtime() - start) / 1e9);
  }
  std::printf("%.1f\n", best);
}
