// What the routines' code for the GPU and for the host has in common. Each routine takes a Problem,
// which codegen/routines/routine.cpp prints.
#pragma once

#include "graphc/scalar.h"

#ifdef __CUDACC__
#define GRAPHC_UNROLL _Pragma("unroll")
#define GRAPHC_UNROLL_ON_GPU _Pragma("unroll")
#define GRAPHC_EACH_LANE _Pragma("unroll")
#else
#define GRAPHC_UNROLL _Pragma("GCC unroll 16")
#define GRAPHC_UNROLL_ON_GPU
#define GRAPHC_EACH_LANE _Pragma("omp simd")
#endif

namespace graphc {

// Neither is negative.
template <typename Index>
GRAPHC_INLINE constexpr Index parts_of(Index count, Index each) {
  return (count + each - 1) / each;
}

}  // namespace graphc
