// Each kernel runs one instruction, through CuTe's own wrapper, on registers given by the test.
#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/mma_sm80.hpp>
#include <cute/arch/mma_sm89.hpp>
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
MMA(SM80_16x8x16_S32U8S8S32_TN)
MMA(SM80_16x8x32_S32S8S8S32_TN)
MMA(SM80_16x8x32_S32S8U8S32_TN)
MMA(SM80_16x8x32_S32U8S8S32_TN)
MMA(SM80_16x8x32_S32U8U8S32_TN)
MMA(SM89_16x8x32_F32E4M3E4M3F32_TN)
MMA(SM89_16x8x32_F32E4M3E5M2F32_TN)
MMA(SM89_16x8x32_F32E5M2E4M3F32_TN)
MMA(SM89_16x8x32_F32E5M2E5M2F32_TN)

// Each thread widens two codes as e4m3, and as e5m2.
extern "C" __global__ void widen(unsigned* e4m3, unsigned* e5m2) {
  const unsigned short codes = 2 * threadIdx.x * 0x101 + 0x100;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(e4m3[threadIdx.x]) : "h"(codes));
  asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(e5m2[threadIdx.x]) : "h"(codes));
}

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
