// Each kernel runs one instruction, through CuTe's own wrapper, on registers given by the test.
#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/mma_sm80.hpp>
#include <cute/arch/util.hpp>

// A lane's registers lie together. Each block is one warp with operands of its own.
template <typename Registers>
struct Fragment {
  static constexpr int kCount = cute::extent<Registers>::value;
  Registers registers;

  static __device__ Fragment& of_this_lane(void* all) {
    return static_cast<Fragment*>(all)[blockIdx.x * 32 + threadIdx.x];
  }
  static __device__ auto indices() { return cute::make_int_sequence<kCount>{}; }
};

template <typename Op>
__device__ void multiply(void* d, void* a, void* b, void* c) {
  using D = Fragment<typename Op::DRegisters>;
  using A = Fragment<typename Op::ARegisters>;
  using B = Fragment<typename Op::BRegisters>;
  using C = Fragment<typename Op::CRegisters>;
  cute::detail::explode(Op::fma, D::of_this_lane(d).registers, D::indices(),
                        A::of_this_lane(a).registers, A::indices(), B::of_this_lane(b).registers,
                        B::indices(), C::of_this_lane(c).registers, C::indices());
}

// Lane i supplies the address of 16-byte row i of `rows`.
template <typename Op>
__device__ void load_matrix(void* d, const cute::uint128_t* rows) {
  using D = Fragment<typename Op::DRegisters>;
  __shared__ cute::uint128_t tile[32];
  tile[threadIdx.x] = rows[threadIdx.x];
  __syncwarp();
  cute::detail::explode(Op::copy, &tile[threadIdx.x], cute::make_int_sequence<1>{},
                        D::of_this_lane(d).registers, D::indices());
}

#define MMA(op)                                                       \
  extern "C" __global__ void op(void* d, void* a, void* b, void* c) { \
    multiply<cute::op>(d, a, b, c);                                   \
  }
MMA(SM80_16x8x16_F32F16F16F32_TN)
MMA(SM80_16x8x8_F32F16F16F32_TN)
MMA(SM80_16x8x16_F16F16F16F16_TN)
MMA(SM80_16x8x8_F16F16F16F16_TN)
MMA(SM80_16x8x16_F32BF16BF16F32_TN)
MMA(SM80_16x8x8_F32BF16BF16F32_TN)
MMA(SM80_16x8x8_F32TF32TF32F32_TN)
MMA(SM80_16x8x4_F32TF32TF32F32_TN)

#define LOAD_MATRIX(op)                                                 \
  extern "C" __global__ void op(void* d, const cute::uint128_t* rows) { \
    load_matrix<cute::op>(d, rows);                                     \
  }
LOAD_MATRIX(SM75_U32x1_LDSM_N)
LOAD_MATRIX(SM75_U32x2_LDSM_N)
LOAD_MATRIX(SM75_U32x4_LDSM_N)
LOAD_MATRIX(SM75_U16x2_LDSM_T)
LOAD_MATRIX(SM75_U16x4_LDSM_T)
LOAD_MATRIX(SM75_U16x8_LDSM_T)
