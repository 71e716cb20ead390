// matmul_warpgroups.cuh for operands of 8 bits. Their instructions are here so that other kernels
// need not read them.
#pragma once

#include "graphc/matmul_tensor_core.cuh"
#include "graphc/matmul_warpgroups.cuh"

namespace graphc {

#define GRAPHC_DEFINE_INTEGER_PRODUCTS(A, B, types) \
  GRAPHC_FOR_WIDTHS(GRAPHC_DEFINE_PRODUCT, A, B, int, "+r", "k32.s32." types, "")
GRAPHC_DEFINE_INTEGER_PRODUCTS(i8, i8, "s8.s8")
GRAPHC_DEFINE_INTEGER_PRODUCTS(u8, u8, "u8.u8")
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
GRAPHC_DEFINE_INTEGER_PRODUCTS(u8, i8, "u8.s8")
GRAPHC_DEFINE_INTEGER_PRODUCTS(i8, u8, "s8.u8")
#else
// Before CUDA 12.4, wgmma takes no mix of signed and unsigned. Each warp then does its part with
// mma.
template <typename A, typename B, int Columns>
struct WarpgroupProduct {
  __device__ void start(unsigned long long a, unsigned long long b, int adds) {
    const auto read = [](unsigned long long lines, unsigned line, unsigned chunk) {
      const unsigned plain = (unsigned(lines) % 0x4000 + chunk) * 16 + line * kBankBytes;
      return load_matrices<false>(plain ^ plain / kBankBytes % 8 * 16);
    };
    const unsigned lane = threadIdx.x % 32;
    const Fragment rows = read(a, threadIdx.x / 32 % 4 * 16 + lane % 16, lane / 16);
#pragma unroll
    for (int& sum : sums) sum = adds ? sum : 0;
#pragma unroll
    for (int i = 0; i < Columns / 16; ++i) {
      const Fragment columns = read(b, 16 * i + lane / 16 * 8 + lane % 8, lane / 8 % 2);
      int(*const blocks)[4] = reinterpret_cast<int(*)[4]>(sums) + 2 * i;
      mma<A, B>(blocks[0], rows, columns.quadrants[0], columns.quadrants[1]);
      mma<A, B>(blocks[1], rows, columns.quadrants[2], columns.quadrants[3]);
    }
  }

  int sums[Columns / 2];
};
#endif

#define GRAPHC_DEFINE_FLOAT_PRODUCTS(A, B) \
  GRAPHC_FOR_NARROW_WIDTHS(GRAPHC_DEFINE_PRODUCT, A, B, float, "+f", "k32.f32." #A "." #B, ", 1, 1")
GRAPHC_DEFINE_FLOAT_PRODUCTS(e4m3, e4m3)
GRAPHC_DEFINE_FLOAT_PRODUCTS(e4m3, e5m2)
GRAPHC_DEFINE_FLOAT_PRODUCTS(e5m2, e4m3)
GRAPHC_DEFINE_FLOAT_PRODUCTS(e5m2, e5m2)

}  // namespace graphc
