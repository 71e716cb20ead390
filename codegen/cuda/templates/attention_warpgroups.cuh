// Attention through wgmma, for sm_90a. Queries and weights are its left operands, from registers,
// where attention_tensor_core.cuh has them too. It reads keys and values from shared memory itself,
// once for a warpgroup's 64 rows.
#pragma once

#include "graphc/attention_tensor_core.cuh"
#include "graphc/hopper.cuh"

namespace graphc {

// The 64 lines of a step, in slabs of 64 elements. A slab is one box of the copy engine.
struct SlabLines {
  static constexpr unsigned kSlabBytes = 64 * kBankBytes;

  __device__ static constexpr unsigned offset(unsigned line, unsigned position) {
    return position / 64 * kSlabBytes + SwizzledLines<half, 64, 16>::offset(line, position % 64);
  }

  // From a line that is a multiple of 8.
  __device__ static unsigned long long describe(unsigned start, unsigned line, unsigned position) {
    return describe_lines(start) + offset(line, position) / 16;
  }
};

// A whole buffer as the copy engine sees it. A batch's keys, or its values, are successive lines.
template <typename Element, typename Index>
struct MappedBuffer {
  const TensorMap& map;
  const Element* start;
  Index pitch;
  int line = 0;  // of the batch's first key
  int position = 0;

  // False if the batch's features run over the end of a line.
  __device__ bool find(const Element* first, int depth) {
    const Index offset = Index(first - start);
    line = int(offset / pitch);
    position = int(offset % pitch);
    return position + depth <= pitch;
  }

  template <int Depth>
  __device__ void copy(Index first_key, unsigned to, Barrier arrival) const {
#pragma unroll
    for (int slab = 0; slab < Depth / 64; ++slab) {
      map.copy_box(line + int(first_key), position + 64 * slab, to + slab * SlabLines::kSlabBytes,
                   arrival);
    }
  }
};

// Has the copy engine bring each step whose keys are all wanted. The threads copy a step at either
// end of the keys, since what lies beyond is another batch's, or unwritten, and must read as zeros.
template <typename Tile, typename Problem>
class KeyEngine {
  using Index = typename Problem::Index;
  using Memory = AttentionMemory<Tile, Problem>;
  static_assert(Problem::kDepth == Memory::kKeyLine, "a box has no room for padding");

 public:
  using Buffer = MappedBuffer<typename Problem::Element, Index>;

  __device__ KeyEngine(const Problem& problem, const Buffer& k, const Buffer& v) : k_(k), v_(v) {
    if (threadIdx.x != 0) return;
    arrival().initialize(1);
    if (problem.keys() == 0) return;  // an empty buffer has no map
    k.map.prefetch_self();
    v.map.prefetch_self();
  }

  // The stages may hold the results of a first attempt.
  __device__ void begin_tile(const Problem& problem, Index batch) {
    fits_ = k_.find(problem.k_source(batch, 0, 0).address, Problem::kDepth) &
            v_.find(problem.v_source(batch, 0, 0).address, Problem::kValueDepth);
    fence_for_engines();
    __syncthreads();
  }

  __device__ bool copies(Index first_key, KeyRange<Index> wanted, unsigned stage) {
    if (!fits_ || first_key < wanted.first || wanted.end - first_key < Tile::kKeys) return false;
    ++started_;
    if (threadIdx.x == 0) {
      arrival().arrive_expecting(Memory::kStageBytes);
      k_.template copy<Problem::kDepth>(first_key, stage, arrival());
      v_.template copy<Problem::kValueDepth>(first_key, stage + Memory::kValuesInStage, arrival());
    }
    return true;
  }

  // Only one step is under way at a time, and each is a phase.
  __device__ void await() const { arrival().wait_for_end_of(started_ - 1); }

 private:
  __device__ static Barrier arrival() { return Barrier(Memory::kBarrier); }

  Buffer k_;
  Buffer v_;
  bool fits_ = false;
  unsigned started_ = 0;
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
  static_assert(Tile::kWarpRows == 16 && Tile::kRows % 64 == 0 && Tile::kKeys == 64 &&
                Tile::kSlices == 1);
  static_assert(Memory::kKeyLine >= 64 && Problem::kValueDepth == Memory::kValueLine && kSlabs > 0);
  static_assert(Base::kHoldsQueries, "wgmma takes them from registers");

 public:
  using KeyLines = SlabLines;
  using ValueLines = SlabLines;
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

// For keys and values that are plain matrices. The maps' boxes have 64 lines.
template <typename Tile, typename Problem, typename Sharing>
__device__ inline void attention_warpgroups(const Problem& problem, const Sharing& sharing,
                                            const typename KeyEngine<Tile, Problem>::Buffer& k,
                                            const typename KeyEngine<Tile, Problem>::Buffer& v) {
  pipelined_attention<Tile, WarpgroupProducts<Tile, Problem>>(
      problem, sharing, KeyEngine<Tile, Problem>(problem, k, v));
}

}  // namespace graphc
