// Matmul on tensor cores, for half, bfloat16, float (rounded to tf32) and operands of 8 bits.
// matmul_tile.cuh describes the Problem.
#pragma once

#include "graphc/matmul_pipeline.cuh"
#include "graphc/merged_batches.cuh"
#include "graphc/widening.cuh"

namespace graphc {

// A warp's copy of 16 rows of A or columns of B, 32 bytes deep. Each register holds a quadrant of
// 8 rows or columns by 16 bytes, in the order that mma wants for that operand.
struct Fragment {
  unsigned quadrants[4];
};

template <bool Transposed>
__device__ inline Fragment load_matrices(unsigned address) {
  Fragment fragment;
  unsigned(&q)[4] = fragment.quadrants;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q[0]), "=r"(q[1]), "=r"(q[2]), "=r"(q[3])
                 : "r"(address));
  }
  return fragment;
}

// The instruction for a pair of factors. It adds to its sums, or sets them.
template <typename A, typename B>
struct Mma;

// clang-format off
#define GRAPHC_MMA(name, outputs, zeros, ...)                                                      \
  asm volatile("mma.sync.aligned." name " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " zeros    \
               : outputs(sums[0]), outputs(sums[1]), outputs(sums[2]), outputs(sums[3])            \
               : "r"(a.quadrants[0]), "r"(a.quadrants[1]), "r"(a.quadrants[2]),                    \
                 "r"(a.quadrants[3]), __VA_ARGS__)
#define GRAPHC_DEFINE_MMA(A, B, Sum, letter, name)                                                 \
  template <>                                                                                      \
  struct Mma<A, B> {                                                                               \
    __device__ static void add(Sum (&sums)[4], const Fragment& a, unsigned front, unsigned back) { \
      GRAPHC_MMA(name, "+" letter, "{%0, %1, %2, %3};", "r"(front), "r"(back));                    \
    }                                                                                              \
    __device__ static void set(Sum (&sums)[4], const Fragment& a, unsigned front, unsigned back) { \
      GRAPHC_MMA(name, "=" letter, "{%10, %10, %10, %10};", "r"(front), "r"(back), letter(Sum{})); \
    }                                                                                              \
  };
// clang-format on
GRAPHC_DEFINE_MMA(half, half, float, "f", "m16n8k16.row.col.f32.f16.f16.f32")
GRAPHC_DEFINE_MMA(bfloat16, bfloat16, float, "f", "m16n8k16.row.col.f32.bf16.bf16.f32")
GRAPHC_DEFINE_MMA(float, float, float, "f", "m16n8k8.row.col.f32.tf32.tf32.f32")
GRAPHC_DEFINE_MMA(i8, i8, int, "r", "m16n8k32.row.col.s32.s8.s8.s32")
GRAPHC_DEFINE_MMA(u8, i8, int, "r", "m16n8k32.row.col.s32.u8.s8.s32")
GRAPHC_DEFINE_MMA(i8, u8, int, "r", "m16n8k32.row.col.s32.s8.u8.s32")
GRAPHC_DEFINE_MMA(u8, u8, int, "r", "m16n8k32.row.col.s32.u8.u8.s32")

#if __CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
constexpr bool kMultipliesByteFloats = true;
GRAPHC_DEFINE_MMA(e4m3, e4m3, float, "f", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
GRAPHC_DEFINE_MMA(e4m3, e5m2, float, "f", "m16n8k32.row.col.f32.e4m3.e5m2.f32")
GRAPHC_DEFINE_MMA(e5m2, e4m3, float, "f", "m16n8k32.row.col.f32.e5m2.e4m3.f32")
GRAPHC_DEFINE_MMA(e5m2, e5m2, float, "f", "m16n8k32.row.col.f32.e5m2.e5m2.f32")
#else
constexpr bool kMultipliesByteFloats = false;
#endif
#undef GRAPHC_DEFINE_MMA
#undef GRAPHC_MMA

// Adds the product of `a` and 8 columns of B to a 16 x 8 block of sums.
template <typename A, typename B = A, typename Sum>
__device__ inline void mma(Sum (&sums)[4], const Fragment& a, unsigned b_front, unsigned b_back) {
  if constexpr (!kIsByteFloat<A>) {
    Mma<A, B>::add(sums, a, b_front, b_back);
  } else {
    // These tensor cores keep only 14 bits of a sum, so they are never given a long one.
    float terms[4];
    Mma<A, B>::set(terms, a, b_front, b_back);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += terms[i];
  }
}

// A fragment as this GPU's tensor cores take it. Those that lack 8-bit floats get two fragments of
// halves, which permutes both operands alike along k.
template <typename T>
struct Factor {
  static constexpr bool kWidens = kIsByteFloat<T> && !kMultipliesByteFloats;
  using Type = Choose<kWidens, half, T>;

  Factor() = default;
  __device__ explicit Factor(const Fragment& given) : parts{given} {
    if constexpr (kWidens) {
      constexpr unsigned kFactor = Pair<half>::power_of_two(Widening<T, half>::kExponent);
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        unsigned pairs[2];
        Widening<T, half>::raw(given.quadrants[q], 0, pairs);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          parts[i].quadrants[q] =
              kIsExact<T, half> ? pairs[i] : Pair<half>::multiply_add(pairs[i], kFactor);
        }
      }
    }
  }

  Fragment parts[1 + kWidens];
};

// The same for the first or the second `side` of a fragment of B.
template <typename Sum, typename A, typename B>
__device__ inline void mma(Sum (&sums)[4], const Factor<A>& a, const Factor<B>& b, int side) {
#pragma unroll
  for (int i = 0; i <= Factor<A>::kWidens; ++i) {
    const unsigned* const columns = b.parts[i].quadrants + 2 * side;
    mma<typename Factor<A>::Type, typename Factor<B>::Type>(sums, a.parts[i], columns[0],
                                                            columns[1]);
  }
}

// Reads one operand's fragments from a stage.
template <typename Element, int Outer, int Depth, bool AlongK, bool IsA>
class FragmentReader {
  static constexpr bool kTf32 = sizeof(Element) == 4;
  // ldmatrix cannot transpose 32-bit elements, so each lane then fetches its own.
  static constexpr bool kByLane = kTf32 && !AlongK;
  static constexpr unsigned kQuadrantDepth = 16 / sizeof(Element);

 public:
  using Layout = OperandLayout<Element, Outer, Depth, AlongK, kByLane ? 32 : 16>;
  // ldmatrix transposes bytes two at a time. A fragment's first eight rows or columns are then the
  // even ones, and the others the odd ones.
  static constexpr bool kInterleaves = sizeof(Element) == 1 && !AlongK;

  // From the corner of the warp's part of a stage.
  __device__ FragmentReader(unsigned outer, unsigned k) {
    const unsigned lane = threadIdx.x % 32;
    if constexpr (kByLane) {
      offset_ = Layout::offset(outer + lane / 4, k + lane % 4);
    } else if constexpr (kInterleaves) {
      // A lane gets two of its four depths from each of two matrices. Half of the lanes get them in
      // the other order, which puts a matrix's lines in different banks.
      const unsigned pair = (lane / 8 ^ lane / 4) % 2;
      offset_ = Layout::offset(outer, k + lane / 16 * 16 + lane % 8 / 2 * 4 + pair * 2 + lane % 2);
    } else {
      // Eight lanes name the eight lines of each quadrant.
      const unsigned line = lane % 8;
      offset_ = Layout::offset(outer + quadrant_outer(lane / 8) + (AlongK ? line : 0),
                               k + quadrant_k(lane / 8) + (AlongK ? 0 : line));
    }
  }

  __device__ Fragment read(unsigned stage, unsigned outer, unsigned k) const {
    Fragment fragment;
    if constexpr (kByLane) {
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        const unsigned step = Layout::offset(outer + quadrant_outer(q), k + quadrant_k(q));
        fragment.quadrants[q] = *shared_pointer<unsigned>(stage + advance(offset_, step));
      }
    } else {
      const unsigned step = Layout::offset(outer, k);
      fragment = load_matrices<!AlongK>(shared_address(stage) + advance(offset_, step));
    }
    if constexpr (kInterleaves) {
      const Fragment pairs = fragment;
      const unsigned even = threadIdx.x % 4 < 2 ? 0x6420 : 0x2064;
#pragma unroll
      for (int q = 0; q < 4; ++q) {
        const unsigned* const two = pairs.quadrants + quadrant_k(q) / kQuadrantDepth * 2;
        fragment.quadrants[q] = __byte_perm(two[0], two[1], even + quadrant_outer(q) / 8 * 0x1111);
      }
    }
    if constexpr (kTf32) {
      // Left alone, mma would truncate, and that bias adds up from layer to layer.
#pragma unroll
      for (unsigned& bits : fragment.quadrants) {
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
      }
    }
    return fragment;
  }

 private:
  __device__ static unsigned quadrant_outer(unsigned q) {
    return (IsA ? q % 2 : q / 2) * 8;
  }
  __device__ static unsigned quadrant_k(unsigned q) {
    return (IsA ? q / 2 : q % 2) * kQuadrantDepth;
  }

  unsigned offset_;
};

template <typename Tile, typename Problem>
class TensorCoreAccumulator {
  using Element = typename Problem::Element;
  using Factors = FactorsOf<Problem>;
  using Sum = SumOf<Problem>;
  using ReaderA = FragmentReader<Element, Tile::kRows, Tile::kDepth, Problem::kAAlongK, true>;
  using ReaderB = FragmentReader<typename Operand<Problem, false>::Element, Tile::kColumns,
                                 Tile::kDepth, Problem::kBAlongK, false>;

  static constexpr int kFragmentDepth = 32 / sizeof(Element);
  static constexpr int kDown = Tile::kWarpRows / 16;
  static constexpr int kAcross = Tile::kWarpColumns / 16;
  static_assert(kDown >= 1 && kAcross >= 1 && Tile::kWarpDepth >= kFragmentDepth,
                "a warp needs at least one fragment of each operand");

 public:
  using A = typename ReaderA::Layout;
  using B = typename ReaderB::Layout;
  static constexpr bool kLeavesIssueSlots = true;
  static constexpr int kAdditions = Tile::kWarpDepth / kFragmentDepth;
  using Sums = Sum[kDown][2 * kAcross][4];

  __device__ Sums& sums() { return sums_; }

  __device__ void multiply(unsigned a_stage, unsigned b_stage) {
#pragma unroll
    for (int k = 0; k < Tile::kWarpDepth; k += kFragmentDepth) {
      using Left = Factor<typename Factors::A>;
      Left a[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) a[i] = Left(a_.read(a_stage, 16 * i, k));
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const Factor<typename Factors::B> b(b_.read(b_stage, 16 * j, k));
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          mma(sums_[i][2 * j], a[i], b, 0);
          mma(sums_[i][2 * j + 1], a[i], b, 1);
        }
      }
    }
  }

  // In each 16 x 8 block a lane has two neighbouring columns of two rows that are 8 apart.
  __device__ void write_results() const {
    using Results = ResultLayout<Tile>;
    const unsigned lane = threadIdx.x % 32;
    constexpr int kRowStep = ReaderA::kInterleaves ? 2 : 1;
    constexpr int kColumnStep = ReaderB::kInterleaves ? 4 : 2;
    const unsigned corner =
        Results::offset(Tile::slice() * Tile::kRows + Tile::warp_row() + lane / 4 * kRowStep,
                        Tile::warp_column() + lane % 4 * kColumnStep);
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
      const int row = ReaderA::kInterleaves ? i / 2 * 16 + i % 2 : 8 * i;
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        const auto& blocks = sums_[i / 2];
        if constexpr (ReaderB::kInterleaves) {
          const Sum pair[] = {blocks[j & ~1][i % 2 * 2 + j % 2], blocks[j | 1][i % 2 * 2 + j % 2]};
          store_sums<2>(advance(corner, Results::offset(row, j / 2 * 16 + j % 2 * 2)), pair);
        } else {
          store_sums<2>(advance(corner, Results::offset(row, 8 * j)), &blocks[j][i % 2 * 2]);
        }
      }
    }
  }

 private:
  ReaderA a_{Tile::warp_row(), Tile::slice() * Tile::kWarpDepth};
  ReaderB b_{Tile::warp_column(), Tile::slice() * Tile::kWarpDepth};
  Sums sums_ = {};
};

template <typename Tile, typename Problem, typename Sharing = Unsplit>
__device__ inline void matmul_tensor_core(const Problem& problem, const Sharing& sharing = {}) {
  pipelined_matmul<Tile, TensorCoreAccumulator<Tile, Problem>>(problem, sharing);
}

}  // namespace graphc
