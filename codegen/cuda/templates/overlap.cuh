// From sm_90 on, a kernel may start while the one before it still runs. That hides its launch, and
// lets it ask for its weights early. On older GPUs all of this is empty.
#pragma once

namespace graphc {

#ifndef X_TRIGGER
#define X_TRIGGER 1
#endif
#ifndef X_PREFETCH
#define X_PREFETCH 1
#endif

#if __CUDA_ARCH__ >= 900
constexpr bool kStartsEarly = true;
#else
constexpr bool kStartsEarly = false;
#endif

// Every thread calls this before it reads or writes global memory, and before it returns.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  // Compilers take what `const __restrict__` points to for constant, and move its loads across the
  // wait. They move none across a branch, so one follows that is never taken.
  long long clock;
  if (X_TRIGGER == 0) asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  if (X_TRIGGER == 1) asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(clock)::"memory");
  if (clock == -1) __trap();
#endif
}

// Needs no wait: the L2 cache sees whatever is written later.
__device__ inline void prefetch(const void* address) {
  if (X_PREFETCH) asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace graphc
