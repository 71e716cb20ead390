// A kernel built for sm_90a may start while the one before it still runs. That hides its launch,
// and lets it ask for its weights early. In other builds all of this is empty.
#pragma once

namespace graphc {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool kStartsEarly = true;
#else
constexpr bool kStartsEarly = false;
#endif

// Every thread calls this before it reads or writes global memory, and before it returns.
__device__ inline void await_earlier_kernels() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // Compilers take what `const __restrict__` points to for constant, and move its loads across the
  // wait. They move none across a branch, so one follows that is never taken.
  long long clock;
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(clock)::"memory");
  if (clock == -1) __trap();
#endif
}

// Needs no wait: the L2 cache sees whatever is written later.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace graphc
