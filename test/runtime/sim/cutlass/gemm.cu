// CUTLASS's pipelined sm_80 GEMMs, launched without its host code. All matrices are row-major.
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/gemm/kernel/default_gemm.h>
#include <cutlass/gemm/threadblock/threadblock_swizzle.h>

template <typename Element, int kInstructionK>
__device__ void gemm(Element* a, Element* b, float* c, int m, int n, int k) {
  using namespace cutlass;
  using Layout = layout::RowMajor;
  using Swizzle = gemm::threadblock::GemmIdentityThreadblockSwizzle<>;
  constexpr int kAlignment = 16 / sizeof(Element);
  constexpr int kTileK = 2 * kInstructionK;
  // Without kZfill, rows past the edge are multiplied while uninitialized and then dropped.
  using Kernel = typename gemm::kernel::DefaultGemm<
      Element, Layout, kAlignment, Element, Layout, kAlignment, float, Layout, float,
      arch::OpClassTensorOp, arch::Sm80, gemm::GemmShape<128, 128, kTileK>,
      gemm::GemmShape<64, 64, kTileK>, gemm::GemmShape<16, 8, kInstructionK>,
      epilogue::thread::LinearCombination<float, 4, float, float>, Swizzle, 3, false,
      arch::OpMultiplyAdd, gemm::SharedMemoryClearOption::kZfill>::GemmKernel;

  const typename Kernel::Params params({m, n, k}, {(m + 127) / 128, (n + 127) / 128, 1},
                                       {a, Layout(k)}, {b, Layout(n)}, {c, Layout(n)},
                                       {c, Layout(n)}, {1.0f, 0.0f});
  extern __shared__ __align__(16) char storage[];
  Kernel()(params, *reinterpret_cast<typename Kernel::SharedStorage*>(storage));
}

extern "C" __global__ void gemm_f16(cutlass::half_t* a, cutlass::half_t* b, float* c, int m, int n,
                                    int k) {
  gemm<cutlass::half_t, 16>(a, b, c, m, n, k);
}

extern "C" __global__ void gemm_tf32(float* a, float* b, float* c, int m, int n, int k) {
  gemm<float, 8>(a, b, c, m, n, k);
}
