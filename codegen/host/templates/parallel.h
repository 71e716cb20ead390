// Work on the threads that the runtime lends.
#pragma once

#include "graphc/host_threads.h"
#include "graphc/scalar.h"

extern "C" {
[[gnu::weak]] const graphc::HostThreads* graphc_host_threads;
}

// GCC optimizes a lambda before it inlines it, and then leaves index arithmetic in the inner loops.
#define GRAPHC_LOOP __attribute__((always_inline))

namespace graphc {

// Less work than this is done before other threads would wake.
constexpr i64 kSmallestParallelWork = 1 << 14;

// On many cores, a small kernel leaves most of them out.
inline i64 threads_worth(i64 work) {
  if (work < kSmallestParallelWork) return 1;
  return op::min<i64>(graphc_host_threads->count(), work / (kSmallestParallelWork / 2));
}

// Some of a kernel's lines, which the calling thread computes alone (see chain.h). Without a
// workspace it stands for all of them, on all the threads.
struct Band {
  i64 first = 0, end = 0;
  i64 lines = 0;
  void* workspace = nullptr;

  explicit operator bool() const { return workspace != nullptr; }
  // The same band, where the kernel counts to `count`.
  Band among(i64 count) const {
    return {first * (count / lines), end * (count / lines), count, workspace};
  }
};

// Calls `work(thread, threads)` on each of them.
template <typename Work>
void on_threads(int threads, const Work& work) {
  graphc_host_threads->run(
      threads,
      [](const void* job, int thread, int count) {
        (*static_cast<const Work*>(job))(thread, count);
      },
      &work);
}

// A copy of `loop` in a parameter is what lets the compiler trust its __restrict pointers.
template <typename Loop>
[[gnu::noinline]] void run_part(Loop loop, i64 first, i64 end) {
  loop(first, end);
}

// Calls `loop(first, end)` for parts of 0 to `count`, none of them empty.
template <typename Loop>
void share_among_threads(i64 count, i64 work, const Loop& loop, Band band = {}) {
  if (count <= 0) return;
  if (band) return run_part(loop, band.among(count).first, band.among(count).end);
  on_threads(op::min(threads_worth(work), count), [&](int part, int parts) {
    run_part(loop, count * part / parts, count * (part + 1) / parts);
  });
}

}  // namespace graphc
