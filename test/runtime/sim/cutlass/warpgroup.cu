// A product by one warpgroup, in which CuTe chooses the layouts, the descriptors and the
// instructions. A has 64 lines of 128 bytes along k, B has a line for each column, and C is
// row-major.
#include <cutlass/arch/barrier.h>

#include <cute/tensor.hpp>
// These need the tensor header first.
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/atom/mma_atom.hpp>

struct alignas(64) Map {
  char bytes[128];
};

// The copy engine brings A. Threads store B, so that each side's swizzle answers to CuTe's.
template <typename Op, bool kTransposesB = false>
__device__ void multiply(const Map& a_map, const void* b, void* c) {
  using namespace cute;
  using A = typename MMA_Traits<Op>::ValTypeA;
  using B = typename MMA_Traits<Op>::ValTypeB;
  using Sum = typename MMA_Traits<Op>::ValTypeC;
  constexpr Int<128 / sizeof(A)> depth;
  constexpr Int<kTransposesB ? 64 : 32> columns;
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
  __shared__ __align__(1024) A a_memory[64 * depth];
  __shared__ __align__(1024) B b_memory[columns * depth];
  __shared__ uint64_t filled;
  const GMMA::Layout_K_SW128_Atom<A> atom;
  const conditional_t<kTransposesB, GMMA::Layout_MN_SW128_Atom<B>, GMMA::Layout_K_SW128_Atom<B>>
      b_atom;
  Tensor a_tile =
      make_tensor(make_smem_ptr(a_memory), tile_to_shape(atom, make_shape(_64{}, depth)));
  Tensor b_tile =
      make_tensor(make_smem_ptr(b_memory), tile_to_shape(b_atom, make_shape(columns, depth)));

  if (threadIdx.x == 0) {
    Barrier::init(&filled, 1);
    Barrier::arrive_and_expect_tx(&filled, sizeof a_memory);
    SM90_TMA_LOAD_2D::copy(&a_map, &filled, 0, a_memory, 0, 0);
  }
  for (int i = threadIdx.x; i < columns * depth; i += 128) {
    b_tile(i / depth, i % depth) = static_cast<const B*>(b)[i];
  }
  cutlass::arch::fence_view_async_shared();
  __syncthreads();
  Barrier::wait(&filled, 0);

  TiledMMA mma = make_tiled_mma(Op{});
  ThrMMA own = mma.get_slice(threadIdx.x);
  Tensor results = own.partition_C(
      make_tensor(make_gmem_ptr(static_cast<Sum*>(c)),
                  make_layout(make_shape(_64{}, columns), make_stride(columns, _1{}))));
  Tensor sums = own.make_fragment_C(results);
  Tensor rows = own.make_fragment_A(own.partition_A(a_tile));
  if constexpr (cute::extent<typename Op::ARegisters>::value > 1) {
    Tensor own_rows = own.partition_A(a_tile);
#pragma unroll
    for (int i = 0; i < size(rows); ++i) rows(i) = own_rows(i);
    Tensor words = recast<uint32_t>(rows);
    warpgroup_fence_operand(words);
  }
  clear(sums);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, rows, own.make_fragment_B(own.partition_B(b_tile)), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  for (int i = 0; i < size(sums); ++i) results(i) = sums(i);
}

#define PRODUCT(name, ...)                                                                     \
  extern "C" __global__ void name(const __grid_constant__ Map a_map, const void* b, void* c) { \
    multiply<cute::__VA_ARGS__>(a_map, b, c);                                                  \
  }
constexpr auto kAlongK = cute::GMMA::Major::K;
PRODUCT(halves, SM90_64x32x16_F32F16F16_SS<kAlongK, kAlongK>)
PRODUCT(held_halves, SM90_64x32x16_F32F16F16_RS<kAlongK, kAlongK>)
PRODUCT(transposed_b, SM90_64x64x16_F32F16F16_RS<kAlongK, cute::GMMA::Major::MN>, true)
PRODUCT(u8_by_s8, SM90_64x32x32_S32U8S8_SS_TN)
PRODUCT(e4m3_by_e5m2, SM90_64x32x32_F32E4M3E5M2_SS_TN<>)
