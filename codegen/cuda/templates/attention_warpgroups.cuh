// Attention through wgmma, for sm_90a. Queries and weights are its left operands, from registers,
// where attention_tensor_core.cuh has them too. It reads keys and values from shared memory itself,
// once for a warpgroup's 64 rows.
#pragma once

#include "graphc/attention_tensor_core.cuh"
#include "graphc/hopper.cuh"

namespace graphc {

// Lines in slabs of 64 elements, which wgmma wants as SwizzledLines. Each eight lines lie together.
template <int LineLength>
struct SlabLines {
  static constexpr unsigned kSlabBytes = 8 * kBankBytes;
  static constexpr unsigned kEightLinesBytes = LineLength / 64 * kSlabBytes;

  __device__ static constexpr unsigned offset(unsigned line, unsigned position) {
    return line / 8 * kEightLinesBytes + position / 64 * kSlabBytes +
           SwizzledLines<half, 64, 16>::offset(line % 8, position % 64);
  }

  // From a line that is a multiple of 8.
  __device__ static unsigned long long describe(unsigned start, unsigned line, unsigned position) {
    constexpr unsigned long long kFurtherApart = (kEightLinesBytes - kSlabBytes) / 16;
    return describe_lines(start) + (kFurtherApart << 32) + offset(line, position) / 16;
  }
};

// Starts to add 64 x 16 by 16 x 64. The lines of `b` are its columns, or with Turned its rows.
template <typename Element, bool Turned>
struct SlabProduct;

// `first` only gives the sums the numbers that they have in hopper.cuh.
// clang-format off
#define GRAPHC_DEFINE_SLAB_PRODUCT(Half, type)                                                     \
  template <bool Turned>                                                                           \
  struct SlabProduct<Half, Turned> {                                                               \
    __device__ static void start(float (&sums)[32], const Fragment& a, unsigned long long b,       \
                                 int adds) {                                                       \
      [[maybe_unused]] int first;                                                                  \
      asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n64k16"  \
                   ".f32." type "." type " {" GRAPHC_NAMES_32 "}, {%35, %36, %37, %38}, %1, p, 1," \
                   " 1, %39; }"                                                                    \
                   : "=r"(first), "+l"(b), "+r"(adds), GRAPHC_SUMS_32("+f", 0)                     \
                   : "r"(a.quadrants[0]), "r"(a.quadrants[1]), "r"(a.quadrants[2]),                \
                     "r"(a.quadrants[3]), "n"(int{Turned}));                                       \
    }                                                                                              \
  };
// clang-format on
GRAPHC_DEFINE_SLAB_PRODUCT(half, "f16")
GRAPHC_DEFINE_SLAB_PRODUCT(bfloat16, "bf16")

template <typename Tile, typename Problem>
class WarpgroupProducts : public TensorCoreProducts<Tile, Problem> {
  using Element = typename Problem::Element;
  using Memory = AttentionMemory<Tile, Problem>;
  using Base = TensorCoreProducts<Tile, Problem>;
  static constexpr int kSlabs = Problem::kValueDepth / 64;
  static_assert(Tile::kWarpRows == 16 && Tile::kRows % 64 == 0 && Tile::kWarpKeys == 64);
  static_assert(Memory::kKeyLine >= 64 && Problem::kValueDepth == Memory::kValueLine && kSlabs > 0);
  static_assert(Base::kHoldsQueries, "wgmma takes them from registers");

 public:
  using KeyLines = SlabLines<Memory::kKeyLine>;
  using ValueLines = SlabLines<Memory::kValueLine>;
  static constexpr int kRowsTogether = 64;

  __device__ static void publish_stage() { fence_for_engines(); }

  __device__ void multiply_keys(unsigned keys, float (&scores)[2][16]) {
    float sums[32] = {};
    pin_sums(sums);
#pragma unroll
    for (auto& queries : this->queries_) pin_fragment(queries[0]);
    open_products();
#pragma unroll
    for (int d = 0; d < Base::kAlongDepth; ++d) {
      SlabProduct<Element, false>::start(sums, this->queries_[d][0],
                                         KeyLines::describe(keys, 0, 16 * d), d > 0);
    }
    commit_products();
    wait_for_products<0>();
    pin_sums(sums);
#pragma unroll
    for (int i = 0; i < 32; ++i) element(scores, 0, i) = sums[i];
  }

  __device__ void multiply_values(unsigned values, const float (&weights)[2][16],
                                  float (&results)[2][16 * kSlabs]) const {
    Fragment packed[4];
#pragma unroll
    for (int n = 0; n < 4; ++n) pin_fragment(packed[n] = Base::pack_weights(weights, 0, n));
    float sums[kSlabs][32];
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
#pragma unroll
      for (int i = 0; i < 32; ++i) sums[slab][i] = element(results, slab, i);
      pin_sums(sums[slab]);
    }
    open_products();
#pragma unroll
    for (int i = 0; i < 4 * kSlabs; ++i) {
      const int n = i / kSlabs, slab = i % kSlabs;
      SlabProduct<Element, true>::start(sums[slab], packed[n],
                                        ValueLines::describe(values, 16 * n, 64 * slab), true);
    }
    commit_products();
    wait_for_products<0>();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      pin_sums(sums[slab]);
#pragma unroll
      for (int i = 0; i < 32; ++i) element(results, slab, i) = sums[slab][i];
    }
  }

 private:
  // The one that is wgmma's sum i of a slab.
  template <int Width>
  __device__ static float& element(float (&rows)[2][Width], int slab, int i) {
    return rows[i / 2 % 2][16 * slab + i / 4 * 2 + i % 2];
  }

  // These keep the compiler from moving other work on the registers in among the products.
  __device__ static void pin_sums(float (&sums)[32]) {
#pragma unroll
    for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
  }
  __device__ static void pin_fragment(Fragment& fragment) {
#pragma unroll
    for (unsigned& each : fragment.quadrants) asm volatile("" : "+r"(each)::"memory");
  }
};

template <typename Tile, typename Problem, typename Sharing = Unsplit>
__device__ inline void attention_warpgroups(const Problem& problem, const Sharing& sharing = {}) {
  pipelined_attention<Tile, WarpgroupProducts<Tile, Problem>>(problem, sharing);
}

}  // namespace graphc
