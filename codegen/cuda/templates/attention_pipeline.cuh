// Flash attention, but for its two products. Keys and values stream through two stages in shared
// memory, scores stay in registers, and the results leave through shared memory, where the slices
// are added up.
#pragma once

#include "graphc/attention_softmax.cuh"
#include "graphc/attention_tile.cuh"
#include "graphc/matmul_pipeline.cuh"

namespace graphc {

// Deals the vectors of Count lines to the block, with neighbouring threads on neighbouring vectors,
// and calls `visit(line, position, offset)` for this thread's.
template <int Threads, typename Lines, int Count, int LineLength, int Width, typename Visit>
__device__ inline void for_each_vector(Visit visit) {
  constexpr unsigned kPerLine = LineLength / Width;
  constexpr int kSlots = (Count * kPerLine + Threads - 1) / Threads;
  if (Count * kPerLine < Threads && threadIdx.x >= Count * kPerLine) return;
  const unsigned line = threadIdx.x / kPerLine;
  const unsigned position = threadIdx.x % kPerLine * Width;
  // Unrolled slots keep their addresses in registers.
#pragma unroll(kSlots <= 4 ? kSlots : 2)
  for (unsigned slot = 0; slot < kSlots; ++slot) {
    const unsigned down = slot * Threads / kPerLine;
    const unsigned along = slot * Threads % kPerLine * Width;
    visit(line + down, position + along,
          advance(Lines::offset(line, position), Lines::offset(down, along)));
  }
}

enum class Role { kQuery, kKey, kValue };

// Gives q, k and v one interface: a line of features for each query or key.
template <typename Tile, typename Problem, Role R>
struct AttentionOperand {
  using Element = typename Problem::Element;
  using Index = typename Problem::Index;
  static constexpr bool kIsQ = R == Role::kQuery;
  static constexpr bool kIsK = R == Role::kKey;
  static constexpr int kLines = kIsQ ? Tile::kRows : Tile::kKeys;
  static constexpr int kDepth = kIsQ || kIsK ? Problem::kDepth : Problem::kValueDepth;
  static constexpr int kLineLength = padded_depth<Element>(kDepth);
  static constexpr int kVector = kIsQ   ? Problem::kQVector
                                 : kIsK ? Problem::kKVector
                                        : Problem::kVVector;
  static constexpr bool kInMemory = kIsQ   ? Problem::kQInMemory
                                    : kIsK ? Problem::kKInMemory
                                           : Problem::kVInMemory;
  using Vector = Vec<Element, kVector>;

  const Problem& problem;
  Index batch;

  __device__ Source<Element> source(Index line, Index d) const {
    if constexpr (kIsQ) {
      return problem.q_source(batch, line, d);
    } else if constexpr (kIsK) {
      return problem.k_source(batch, d, line);
    } else {
      return problem.v_source(batch, line, d);
    }
  }

  __device__ Vector read(Index line, Index d) const {
    if constexpr (kInMemory) {
      const Source<Element> from = source(line, d);
      return from.inside ? load<kVector>(from.address) : Vector{};
    } else if constexpr (kIsQ) {
      return problem.load_q(batch, line, d);
    } else if constexpr (kIsK) {
      return problem.load_k(batch, d, line);
    } else {
      return problem.load_v(batch, line, d);
    }
  }

  // Starts to bring a tile's lines to shared memory, with zeros past the operand's edges.
  template <typename Lines>
  __device__ void copy(Index first_line, unsigned destination) const {
    const Index extent = kIsQ ? problem.queries() : problem.keys();
    for_each_vector<Tile::kThreads, Lines, kLines, kLineLength, kVector>(
        [&](int line_in_tile, int d, unsigned offset) {
          const Index line = first_line + line_in_tile;
          const bool exists = in_range<kLines>(line, extent) & in_range<kLineLength>(d, kDepth);
          if constexpr (kInMemory && sizeof(Vector) >= 4) {
            const Source<Element> from = source(line, d);
            copy_async<sizeof(Vector)>(shared_address(destination) + offset, from.address,
                                       exists & from.inside);
          } else {
            store(shared_pointer<Element>(destination + offset), exists ? read(line, d) : Vector{});
          }
        });
  }
};

// One thread's share of a block's work. `Products` does the two multiplications, and says what the
// thread holds: kRows rows, each shared by kLanesPerRow adjacent lanes, with kKeys scores of a step
// and kColumns results in runs of kRun. row(i), key(j) and column(j) place them in the tile.
template <typename Tile, typename Products, typename Problem>
class AttentionThread {
  using Index = typename Problem::Index;
  using Memory = AttentionMemory<Tile, Problem>;
  using Results = typename Memory::Results;
  static constexpr int kRows = Products::kRows;

 public:
  __device__ AttentionThread(const Problem& problem, Index batch, Index first_row)
      : problem_(problem), batch_(batch), first_row_(first_row) {}

  __device__ void attend(Index first_key, unsigned stage) {
    if (!in_range<Tile::kRows>(first_row_ + Index(Tile::warp_row()), problem_.queries())) return;
    if (!in_range<Tile::kKeys>(first_key + Index(Tile::warp_key()), problem_.keys())) return;
    if (first_key == 0) products_.hold_queries();

    float scores[kRows][Products::kKeys] = {};
    products_.multiply_keys(stage, scores);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      apply_score(first_row_ + Products::row(i), first_key, scores[i]);
      const float factor = totals_[i].template absorb<Products::kLanesPerRow>(scores[i]);
#pragma unroll
      for (float& result : results_[i]) result *= factor;
    }
    products_.multiply_values(stage + Memory::kValuesInStage, scores, results_);
  }

  __device__ void finish() {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      totals_[i].template add_up_lanes<Products::kLanesPerRow>();
      if (Tile::kSlices > 1 && threadIdx.x % Products::kLanesPerRow == 0) {
        shared_totals(Tile::slice(), i) = totals_[i];
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows; ++i) write_normalized(i);
    __syncthreads();
    add_up_slices();
  }

 private:
  // Past an edge it scores the last query or key again: a branch would keep the score's loads from
  // overlapping.
  __device__ void apply_score(Index m, Index first_key, float (&scores)[Products::kKeys]) const {
    if (!in_range<Tile::kRows>(m, problem_.queries())) m = problem_.queries() - 1;
#pragma unroll
    for (int j = 0; j < Products::kKeys; ++j) {
      const Index n = first_key + Products::key(j);
      const bool exists = in_range<Tile::kKeys>(n, problem_.keys());
      const float score = problem_.score(batch_, m, exists ? n : problem_.keys() - 1, scores[j]);
      scores[j] = exists ? score : minus_infinity();
    }
  }

  __device__ static SoftmaxTotals& shared_totals(unsigned slice, int i) {
    return shared_pointer<SoftmaxTotals>(Memory::kTotals)[slice * Tile::kRows + Products::row(i)];
  }

  // Divides this slice's results by the whole row's sum.
  __device__ void write_normalized(int i) const {
    SoftmaxTotals whole = Tile::kSlices > 1 ? shared_totals(0, i) : totals_[i];
#pragma unroll
    for (int slice = 1; slice < Tile::kSlices; ++slice) whole.merge(shared_totals(slice, i));
    // The sum is 1 or more, unless the row has no softmax: then it is 0 or NaN, and the factor NaN.
    const float factor = __fdividef(softmax_weight(totals_[i].peak, whole.peak), whole.sum);
    const bool zero = (Problem::kNanRowsAreZero && !(whole.sum > 0)) ||
                      (Problem::kMaskedRowsAreZero && whole.sum == 0) || problem_.keys() == 0;

    const unsigned start =
        Results::offset(Tile::slice() * Tile::kRows + Products::row(i), Products::column(0));
#pragma unroll
    for (int j = 0; j < Products::kColumns; j += Products::kRun) {
      Vec<float, Products::kRun> run;
#pragma unroll
      for (int lane = 0; lane < Products::kRun; ++lane) {
        run[lane] = zero ? 0.0f : results_[i][j + lane] * factor;
      }
      const unsigned step = Results::offset(0, j * Products::kLanesPerRow);
      store(shared_pointer<float>(advance(start, step)), run);
    }
  }

  __device__ void add_up_slices() const {
    constexpr int kVector = Problem::kOutVector;
    for_each_vector<Tile::kThreads, Results, Tile::kRows, Memory::kValueLine, kVector>(
        [&](int row, int d, unsigned offset) {
          if (!in_range<Memory::kValueLine>(d, Problem::kValueDepth)) return;
          if (!in_range<Tile::kRows>(first_row_ + row, problem_.queries())) return;
          Vec<float, kVector> sum = load<kVector>(shared_pointer<float>(offset));
#pragma unroll
          for (int slice = 1; slice < Tile::kSlices; ++slice) {
            const unsigned step = Results::offset(slice * Tile::kRows, 0);
            const auto part = load<kVector>(shared_pointer<float>(advance(offset, step)));
#pragma unroll
            for (int lane = 0; lane < kVector; ++lane) sum[lane] += part[lane];
          }
          problem_.finish(batch_, first_row_ + row, d, sum);
        });
  }

  const Problem& problem_;
  Index batch_;
  Index first_row_;
  Products products_;
  SoftmaxTotals totals_[kRows];
  float results_[kRows][Products::kColumns] = {};
};

// `Products` also names the layouts that it reads without bank conflicts: KeyLines, for queries
// too, and ValueLines.
template <typename Tile, typename Products, typename Problem>
__device__ inline void pipelined_attention(const Problem& problem) {
  using Index = typename Problem::Index;
  using Memory = AttentionMemory<Tile, Problem>;
  using KeyLines = typename Products::KeyLines;
  using ValueLines = typename Products::ValueLines;

  // Blocks that run together share keys and values in the L2 cache.
  const unsigned tiles = (problem.queries() - 1) / Tile::kRows + 1;
  const Index batch = blockIdx.x / tiles;
  const Index first_row = static_cast<Index>(blockIdx.x % tiles) * Tile::kRows;
  const AttentionOperand<Tile, Problem, Role::kQuery> q{problem, batch};
  const AttentionOperand<Tile, Problem, Role::kKey> k{problem, batch};
  const AttentionOperand<Tile, Problem, Role::kValue> v{problem, batch};
  AttentionThread<Tile, Products, Problem> thread(problem, batch, first_row);

  const Index steps = (problem.keys() + Tile::kKeys - 1) / Tile::kKeys;
  if (steps > 0) q.template copy<KeyLines>(first_row, Memory::kQueries);

  // The first round only loads and the last only computes, so the addressing is compiled once.
  unsigned filling = Memory::kStages;
  unsigned filled = Memory::kStages + Memory::kStageBytes;
#pragma unroll 1
  for (Index step = 0; step <= steps; ++step) {
    if (step > 0) {
      // After this one stage has arrived, and nobody still reads the other.
      wait_for_copies<0>();
      __syncthreads();
    }
    if (step < steps) {
      k.template copy<KeyLines>(step * Tile::kKeys, filling);
      v.template copy<ValueLines>(step * Tile::kKeys, filling + Memory::kValuesInStage);
      commit_copies();
    }
    if (step > 0) thread.attend((step - 1) * Tile::kKeys, filled);
    const unsigned emptied = filled;
    filled = filling;
    filling = emptied;
  }
  thread.finish();
}

}  // namespace graphc
