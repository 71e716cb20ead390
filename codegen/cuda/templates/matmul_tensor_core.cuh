// Matmul on tensor cores, for half, bfloat16 and float (rounded to tf32), with sums in float.
// matmul_tile.cuh describes the Problem.
#pragma once

#include "graphc/matmul_pipeline.cuh"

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

// Adds the product of `a` and 8 columns of B to a 16 x 8 block of sums.
template <typename Element>
__device__ void mma(float (&sums)[4], const Fragment& a, unsigned b_front, unsigned b_back);

#define GRAPHC_DEFINE_MMA(Element, shape, type)                                             \
  template <>                                                                               \
  __device__ inline void mma<Element>(float(&sums)[4], const Fragment& a, unsigned b_front, \
                                      unsigned b_back) {                                    \
    asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type                    \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])               \
                 : "r"(a.quadrants[0]), "r"(a.quadrants[1]), "r"(a.quadrants[2]),           \
                   "r"(a.quadrants[3]), "r"(b_front), "r"(b_back));                         \
  }
GRAPHC_DEFINE_MMA(half, "m16n8k16", "f16")
GRAPHC_DEFINE_MMA(bfloat16, "m16n8k16", "bf16")
GRAPHC_DEFINE_MMA(float, "m16n8k8", "tf32")
#undef GRAPHC_DEFINE_MMA

// Reads one operand's fragments from a stage.
template <typename Element, int Outer, int Depth, bool AlongK, bool IsA>
class FragmentReader {
  static constexpr bool kTf32 = sizeof(Element) == 4;
  // ldmatrix cannot transpose 32-bit elements, so each lane then fetches its own.
  static constexpr bool kByLane = kTf32 && !AlongK;
  static constexpr unsigned kQuadrantDepth = 16 / sizeof(Element);

 public:
  using Layout = OperandLayout<Element, Outer, Depth, AlongK, kByLane ? 32 : 16>;

  // From the corner of the warp's part of a stage.
  __device__ FragmentReader(unsigned outer, unsigned k) {
    const unsigned lane = threadIdx.x % 32;
    if constexpr (kByLane) {
      offset_ = Layout::offset(outer + lane / 4, k + lane % 4);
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
  using ReaderA = FragmentReader<Element, Tile::kRows, Tile::kDepth, Problem::kAAlongK, true>;
  using ReaderB = FragmentReader<Element, Tile::kColumns, Tile::kDepth, Problem::kBAlongK, false>;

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
  using Sums = float[kDown][2 * kAcross][4];

  __device__ Sums& sums() { return sums_; }

  __device__ void multiply(unsigned a_stage, unsigned b_stage) {
#pragma unroll
    for (int k = 0; k < Tile::kWarpDepth; k += kFragmentDepth) {
      Fragment a[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) a[i] = a_.read(a_stage, 16 * i, k);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const Fragment b = b_.read(b_stage, 16 * j, k);
#pragma unroll
        for (int i = 0; i < kDown; ++i) {
          mma<Element>(sums_[i][2 * j], a[i], b.quadrants[0], b.quadrants[1]);
          mma<Element>(sums_[i][2 * j + 1], a[i], b.quadrants[2], b.quadrants[3]);
        }
      }
    }
  }

  // In each 16 x 8 block a lane has two neighbouring columns of two rows that are 8 apart.
  __device__ void write_results() const {
    using Results = ResultLayout<Tile>;
    const unsigned lane = threadIdx.x % 32;
    const unsigned corner =
        Results::offset(Tile::slice() * Tile::kRows + Tile::warp_row() + lane / 4,
                        Tile::warp_column() + lane % 4 * 2);
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        store_sums<2>(advance(corner, Results::offset(8 * i, 8 * j)), &sums_[i / 2][j][i % 2 * 2]);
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
