// Flash attention, but for its two products. Keys and values stream through two stages in shared
// memory, scores stay in registers, and the results leave through shared memory, where the slices
// are added up.
#pragma once

#include "graphc/attention_softmax.cuh"
#include "graphc/attention_tile.cuh"
#include "graphc/matmul_pipeline.cuh"

namespace graphc {

// Deals the vectors of Count lines to the block, with neighbouring threads on neighbouring vectors.
// Each of a thread's is a slot.
template <int Threads, typename Lines, int Count, int LineLength, int Width>
struct LineVectors {
  static constexpr unsigned kPerLine = LineLength / Width;
  static constexpr int kSlots = (Count * kPerLine + Threads - 1) / Threads;

  __device__ static bool idle() {
    return Count * kPerLine < Threads && threadIdx.x >= Count * kPerLine;
  }
  __device__ static int line(unsigned slot) { return threadIdx.x / kPerLine + down(slot); }
  __device__ static int position(unsigned slot) {
    return threadIdx.x % kPerLine * Width + along(slot);
  }
  __device__ static unsigned offset(unsigned slot) {
    return advance(Lines::offset(line(0), position(0)), Lines::offset(down(slot), along(slot)));
  }

 private:
  __device__ static unsigned down(unsigned slot) { return slot * Threads / kPerLine; }
  __device__ static unsigned along(unsigned slot) { return slot * Threads % kPerLine * Width; }
};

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
    using Vectors = LineVectors<Tile::kThreads, Lines, kLines, kLineLength, kVector>;
    if (Vectors::idle()) return;
    const Index extent = kIsQ ? problem.queries() : problem.keys();
    const auto exists = [&](int slot) {
      return in_range<kLines>(first_line + Vectors::line(slot), extent) &
             in_range<kLineLength>(Vectors::position(slot), kDepth);
    };
    if constexpr (kInMemory && sizeof(Vector) >= 4) {
      // Unrolled slots keep their addresses in registers.
#pragma unroll(Vectors::kSlots <= 4 ? Vectors::kSlots : 2)
      for (int slot = 0; slot < Vectors::kSlots; ++slot) {
        const Source<Element> from =
            source(first_line + Vectors::line(slot), Vectors::position(slot));
        copy_async<sizeof(Vector)>(shared_address(destination) + Vectors::offset(slot),
                                   from.address, exists(slot) & from.inside);
      }
    } else {
      // Past an edge it reads the tile's first vector again: a branch would keep the loads of a
      // round from overlapping.
      constexpr int kRound = Vectors::kSlots < 4 ? Vectors::kSlots : 4;
#pragma unroll 1
      for (int first = 0; first < Vectors::kSlots; first += kRound) {
        Vector held[kRound];
#pragma unroll
        for (int i = 0; i < kRound; ++i) {
          const int slot = first + i;
          held[i] = read(first_line + (exists(slot) ? Vectors::line(slot) : 0),
                         exists(slot) ? Vectors::position(slot) : 0);
        }
#pragma unroll
        for (int i = 0; i < kRound; ++i) {
          store(shared_pointer<Element>(destination + Vectors::offset(first + i)),
                zero_unless(exists(first + i), held[i]));
        }
      }
    }
  }
};

// The keys that some of `count` queries may see.
template <typename Problem, typename Index>
__device__ inline Index keys_seen(const Problem& problem, Index batch, Index first, int count) {
  if (first >= problem.queries()) return 0;
  const Index end = problem.queries() - first < count ? problem.queries() : first + count;
  const Index visible = problem.visible_keys(batch, end - 1);
  return visible < 0 ? 0 : visible < problem.keys() ? visible : problem.keys();
}

// What one of the blocks that share a tile leaves in scratch memory. The results are relative to
// the peak, and not yet divided by the sum.
template <int Rows, int LineLength>
struct alignas(32) AttentionPart {
  float results[Rows][LineLength];
  SoftmaxTotals totals[Rows];
};

// One thread's share of a block's work. `Products` does the two multiplications, and says what the
// thread holds: kRows rows, each shared by kLanesPerRow adjacent lanes, with kKeys scores of a step
// and kColumns results in runs of kRun. row(i), key(j) and column(j) place them in the tile. A step
// adds to each result kAdditions times.
template <typename Tile, typename Products, typename Problem, typename Sharing>
class AttentionThread {
  using Index = typename Problem::Index;
  using Memory = AttentionMemory<Tile, Problem>;
  using Results = typename Memory::Results;
  static constexpr int kRows = Products::kRows;
  static constexpr int kVector = Problem::kOutVector;
  static constexpr bool kSharesTotals = Tile::kSlices > 1 || Sharing::kMaySplit;
  using Vectors = LineVectors<Tile::kThreads, Results, Tile::kRows, Memory::kValueLine, kVector>;
  using Part = AttentionPart<Tile::kRows, Memory::kValueLine>;

 public:
  using Long = Stretches<Products::kAdditions, Problem::kMostKeys / Tile::kKeys>;
  // A row's results and then its total, relative to the peak that it had at the time.
  struct BankedRow {
    Bank<float[Products::kColumns + 1], Long> sums;
    float peak;
  };
  using Banks = BankedRow[kRows];

  __device__ AttentionThread(const Problem& problem, Index batch, Index first_row)
      : problem_(problem),
        batch_(batch),
        first_row_(first_row),
        warp_keys_(
            keys_seen(problem, batch, first_row + Index(Tile::warp_row()), Tile::kWarpRows)) {}

  __device__ void attend(Index first_key, unsigned stage, bool is_first) {
    if (first_key + Index(Tile::warp_key()) >= warp_keys_) return;
    if (is_first) products_.hold_queries();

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

  __device__ void deposit(Banks& banks, Index done, Index steps) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float sums[Products::kColumns + 1];
#pragma unroll
      for (int j = 0; j < Products::kColumns; ++j) sums[j] = results_[i][j];
      sums[Products::kColumns] = totals_[i].sum;
      const float peak = totals_[i].peak;
      const float factor = softmax_weight(done <= Index(Long::kSteps) ? peak : banks[i].peak, peak);
      banks[i].sums.deposit(sums, done, steps, factor);
      banks[i].peak = peak;
#pragma unroll
      for (int j = 0; j < Products::kColumns; ++j) results_[i][j] = sums[j];
      totals_[i].sum = sums[Products::kColumns];
    }
  }

  __device__ void finish(const Sharing& sharing) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      totals_[i].template add_up_lanes<Products::kLanesPerRow>();
      if (kSharesTotals && threadIdx.x % Products::kLanesPerRow == 0) {
        shared_totals(Tile::slice(), Products::row(i)) = totals_[i];
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRows; ++i) write_results(i);
    __syncthreads();
    if constexpr (Sharing::kMaySplit) {
      if (sharing.parts() > 1) {
        store_part(sharing.template storage<Part>()[sharing.part()]);
        if (!sharing.arrives_last()) return;
      }
    }
#pragma unroll(Vectors::kSlots >= 4 && !Sharing::kMaySplit ? 2 : 1)
    for (int slot = 0; slot < Vectors::kSlots; ++slot) {
      if (!exists(slot)) continue;
      problem_.finish(batch_, first_row_ + Vectors::line(slot), Vectors::position(slot),
                      result(slot, sharing));
    }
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

  __device__ static SoftmaxTotals& shared_totals(unsigned slice, int row) {
    return shared_pointer<SoftmaxTotals>(Memory::kTotals)[slice * Tile::kRows + row];
  }

  __device__ static SoftmaxTotals block_totals(int row) {
    SoftmaxTotals whole = shared_totals(0, row);
#pragma unroll
    for (int slice = 1; slice < Tile::kSlices; ++slice) whole.merge(shared_totals(slice, row));
    return whole;
  }

  // A row's sum is 1 or more, unless it has no softmax: then it is 0 or NaN, and the quotient NaN.
  __device__ bool gives_zero(float sum) const {
    return (Problem::kNanRowsAreZero && !(sum > 0)) || (Problem::kMaskedRowsAreZero && sum == 0) ||
           problem_.keys() == 0;
  }

  // Brings this slice's results to the block's peak. A block that has all the keys divides too.
  __device__ void write_results(int i) const {
    const SoftmaxTotals whole = Tile::kSlices > 1 ? block_totals(Products::row(i)) : totals_[i];
    float factor = softmax_weight(totals_[i].peak, whole.peak);
    if (!Sharing::kMaySplit) factor = __fdividef(factor, whole.sum);
    const bool zero = !Sharing::kMaySplit && gives_zero(whole.sum);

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
      store_sums<Products::kRun>(advance(start, step), run.lanes);
    }
  }

  __device__ bool exists(int slot) const {
    return !Vectors::idle() &&
           in_range<Memory::kValueLine>(Vectors::position(slot), Problem::kValueDepth) &&
           in_range<Tile::kRows>(first_row_ + Vectors::line(slot), problem_.queries());
  }

  __device__ static Vec<float, kVector> sum_of_slices(int slot) {
    Vec<float, kVector> sum = load<kVector>(shared_pointer<float>(Vectors::offset(slot)));
#pragma unroll
    for (int slice = 1; slice < Tile::kSlices; ++slice) {
      const unsigned step = Results::offset(slice * Tile::kRows, 0);
      add_to(sum, load<kVector>(shared_pointer<float>(advance(Vectors::offset(slot), step))));
    }
    return sum;
  }

  __device__ void store_part(Part& part) const {
#pragma unroll 1
    for (int slot = 0; slot < Vectors::kSlots; ++slot) {
      if (!exists(slot)) continue;
      store(&part.results[Vectors::line(slot)][Vectors::position(slot)], sum_of_slices(slot));
    }
    static_assert(Tile::kRows <= Tile::kThreads, "a thread stores the totals of one row");
    if (threadIdx.x < Tile::kRows) part.totals[threadIdx.x] = block_totals(threadIdx.x);
  }

  __device__ Vec<float, kVector> result(int slot, const Unsplit&) const {
    return sum_of_slices(slot);
  }

  __device__ Vec<float, kVector> result(int slot, const Split& split) const {
    const int row = Vectors::line(slot);
    SoftmaxTotals whole;
    Vec<float, kVector> sum{};
    if (split.parts() == 1) {
      whole = block_totals(row);
      sum = sum_of_slices(slot);
    } else {
      const Part* const parts = split.storage<Part>();
#pragma unroll 4
      for (unsigned part = 0; part < split.parts(); ++part) {
        const auto term = load<kVector>(&parts[part].results[row][Vectors::position(slot)]);
        const auto [earlier, added] = whole.merge(parts[part].totals[row]);
#pragma unroll
        for (int lane = 0; lane < kVector; ++lane) {
          sum[lane] = fmaf(sum[lane], earlier, term[lane] * added);
        }
      }
    }
    const float factor = __fdividef(1.0f, whole.sum);
#pragma unroll
    for (float& value : sum.lanes) value = gives_zero(whole.sum) ? 0.0f : value * factor;
    return sum;
  }

  const Problem& problem_;
  Index batch_;
  Index first_row_;
  Index warp_keys_;
  Products products_;
  SoftmaxTotals totals_[kRows];
  float results_[kRows][Products::kColumns] = {};
};

// `Products` also names the layouts that it reads without bank conflicts: KeyLines, for queries
// too, and ValueLines.
template <typename Tile, typename Products, typename Problem, typename Sharing>
__device__ inline void pipelined_attention(const Problem& problem, const Sharing& sharing) {
  using Index = typename Problem::Index;
  using Memory = AttentionMemory<Tile, Problem>;
  using KeyLines = typename Products::KeyLines;
  using ValueLines = typename Products::ValueLines;

  // Blocks that run together share keys and values in the L2 cache. The last queries go first,
  // since under a causal mask they take longest.
  const unsigned tiles = (problem.queries() - 1) / Tile::kRows + 1;
  const Index batch = sharing.tile() / tiles;
  const Index first_row = static_cast<Index>(tiles - 1 - sharing.tile() % tiles) * Tile::kRows;
  const AttentionOperand<Tile, Problem, Role::kQuery> q{problem, batch};
  const AttentionOperand<Tile, Problem, Role::kKey> k{problem, batch};
  const AttentionOperand<Tile, Problem, Role::kValue> v{problem, batch};
  using Thread = AttentionThread<Tile, Products, Problem, Sharing>;
  Thread thread(problem, batch, first_row);
  typename Thread::Banks banks;

  await_earlier_kernels();
  const Index keys = keys_seen(problem, batch, first_row, Tile::kRows);
  const auto [first, steps] = sharing.share_of((keys + Tile::kKeys - 1) / Tile::kKeys);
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
    const Index first_key = (first + step) * Tile::kKeys;
    if (step < steps) {
      k.template copy<KeyLines>(first_key, filling);
      v.template copy<ValueLines>(first_key, filling + Memory::kValuesInStage);
      commit_copies();
    }
    if (step > 0) thread.attend(first_key - Tile::kKeys, filled, step == 1);
    if (step > 0 && Thread::Long::one_ends(step, steps)) thread.deposit(banks, step, steps);
    const unsigned emptied = filled;
    filled = filling;
    filling = emptied;
  }
  thread.finish(sharing);
}

}  // namespace graphc
