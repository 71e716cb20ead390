// A product by one warpgroup, in which CuTe chooses the layouts, the descriptors and the
// instructions. A is 64 x 64 and B is 32 x 64, both along k, and C is row-major.
#include <cutlass/arch/barrier.h>

#include <cute/tensor.hpp>
// These need the tensor header first.
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/atom/mma_atom.hpp>

struct alignas(64) Map {
  char bytes[128];
};

// The copy engine brings A. Threads store B, so that each side's swizzle answers to CuTe's.
extern "C" __global__ void multiply(const __grid_constant__ Map a_map, const cute::half_t* b,
                                    float* c) {
  using namespace cute;
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
  __shared__ __align__(1024) half_t a_memory[64 * 64];
  __shared__ __align__(1024) half_t b_memory[32 * 64];
  __shared__ uint64_t filled;
  const GMMA::Layout_K_SW128_Atom<half_t> atom;
  Tensor a_tile = make_tensor(make_smem_ptr(a_memory), tile_to_shape(atom, Shape<_64, _64>{}));
  Tensor b_tile = make_tensor(make_smem_ptr(b_memory), tile_to_shape(atom, Shape<_32, _64>{}));

  if (threadIdx.x == 0) {
    Barrier::init(&filled, 1);
    Barrier::arrive_and_expect_tx(&filled, sizeof a_memory);
    SM90_TMA_LOAD_2D::copy(&a_map, &filled, 0, a_memory, 0, 0);
  }
  for (int i = threadIdx.x; i < 32 * 64; i += 128) b_tile(i / 64, i % 64) = b[i];
  cutlass::arch::fence_view_async_shared();
  __syncthreads();
  Barrier::wait(&filled, 0);

  TiledMMA mma = make_tiled_mma(SM90_64x32x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>{});
  ThrMMA own = mma.get_slice(threadIdx.x);
  Tensor results =
      own.partition_C(make_tensor(make_gmem_ptr(c), Layout<Shape<_64, _32>, Stride<_32, _1>>{}));
  Tensor sums = own.make_fragment_C(results);
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, own.make_fragment_A(own.partition_A(a_tile)),
       own.make_fragment_B(own.partition_B(b_tile)), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  for (int i = 0; i < size(sums); ++i) results(i) = sums(i);
}
