// Flash attention, but for its two products. Keys and values stream through two stages in shared
// memory, scores stay in registers, and the results leave through shared memory, where the slices
// are added up.
#pragma once

#include "graphc/attention_keys.cuh"
#include "graphc/attention_operand.cuh"
#include "graphc/attention_softmax.cuh"

namespace graphc {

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

  __device__ AttentionThread(const Problem& problem, Index batch, Index first_row,
                             KeyRange<Index> warp_keys)
      : problem_(problem),
        batch_(batch),
        first_row_(first_row),
        warp_runs_{unsigned(warp_keys.first / Tile::kWarpKeys),
                   unsigned((warp_keys.end + Tile::kWarpKeys - 1) / Tile::kWarpKeys)} {}

  __device__ void attend(Index first_key, unsigned stage, bool is_first) {
    if (is_first) products_.hold_queries();
    if (!warp_runs_.contains(unsigned(first_key / Tile::kWarpKeys) + Tile::slice())) return;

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

  // False if the tile must be taken again, by this block and over all its keys.
  __device__ bool finish(const Sharing& sharing, bool has_skipped) {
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
        if (!sharing.arrives_last()) return true;
      }
    }
    if constexpr (Problem::kMaskIsFinite) {
      if (has_skipped && __syncthreads_or(any_sees_only_mask(sharing))) return false;
    }
#pragma unroll(Vectors::kSlots >= 4 && !Sharing::kMaySplit ? 2 : 1)
    for (int slot = 0; slot < Vectors::kSlots; ++slot) {
      if (!exists(slot)) continue;
      problem_.finish(batch_, first_row_ + Vectors::line(slot), Vectors::position(slot),
                      result(slot, sharing));
    }
    return true;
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

  __device__ SoftmaxTotals row_totals(int i) const {
    return Tile::kSlices > 1 ? block_totals(Products::row(i)) : totals_[i];
  }

  // Such a row attends to the hidden keys as much as to the others.
  __device__ bool sees_only_mask(int row, float peak) const {
    return first_row_ + row < problem_.queries() && peak <= Problem::kLeastSeenScore;
  }

  // Of the rows that this thread looks at.
  __device__ bool any_sees_only_mask(const Sharing& sharing) const {
    if constexpr (Sharing::kMaySplit) {
      if (sharing.parts() > 1) {
        const Part* const parts = sharing.template storage<Part>();
        bool found = threadIdx.x < Tile::kRows;
        for (unsigned part = 0; part < sharing.parts() && found; ++part) {
          found = sees_only_mask(threadIdx.x, parts[part].totals[threadIdx.x].peak);
        }
        return found;
      }
    }
    bool found = false;
#pragma unroll
    for (int i = 0; i < kRows; ++i) found |= sees_only_mask(Products::row(i), row_totals(i).peak);
    return found;
  }

  __device__ float divisor(int row, SoftmaxTotals whole) const {
    if constexpr (Problem::kHasSink) {
      const Index m = op::min<Index>(first_row_ + row, problem_.queries() - 1);
      if (whole.sum > 0) return whole.sum + softmax_weight(problem_.sink(batch_, m), whole.peak);
    }
    return whole.sum;
  }

  // A row's sum is 1 or more, unless it has no softmax: then it is 0 or NaN, and the quotient NaN.
  __device__ bool gives_zero(float sum) const {
    return (Problem::kNanRowsAreZero && !(sum > 0)) || (Problem::kMaskedRowsAreZero && sum == 0) ||
           problem_.keys() == 0;
  }

  // Brings this slice's results to the block's peak. A block that has all the keys divides too.
  __device__ void write_results(int i) const {
    const SoftmaxTotals whole = row_totals(i);
    float factor = softmax_weight(totals_[i].peak, whole.peak);
    if (!Sharing::kMaySplit) factor = __fdividef(factor, divisor(Products::row(i), whole));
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

  // Where only the mask tells the length, many parts may have seen nothing.
  __device__ static bool is_left_out(SoftmaxTotals totals) {
    return Problem::kScansMask && totals.sum == 0;
  }

  __device__ void store_part(Part& part) const {
#pragma unroll 1
    for (int slot = 0; slot < Vectors::kSlots; ++slot) {
      if (!exists(slot) || is_left_out(block_totals(Vectors::line(slot)))) continue;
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
        const SoftmaxTotals totals = parts[part].totals[row];
        const auto term = is_left_out(totals)
                              ? Vec<float, kVector>{}
                              : load<kVector>(&parts[part].results[row][Vectors::position(slot)]);
        const auto [earlier, added] = whole.merge(totals);
#pragma unroll
        for (int lane = 0; lane < kVector; ++lane) {
          sum[lane] = fmaf(sum[lane], earlier, term[lane] * added);
        }
      }
    }
    const float factor = __fdividef(1.0f, divisor(row, whole));
#pragma unroll
    for (float& value : sum.lanes) value = gives_zero(whole.sum) ? 0.0f : value * factor;
    return sum;
  }

  const Problem& problem_;
  Index batch_;
  Index first_row_;
  KeyRange<unsigned> warp_runs_;  // of kWarpKeys keys, that the warp's queries may see
  Products products_;
  SoftmaxTotals totals_[kRows];
  float results_[kRows][Products::kColumns] = {};
};

// Stands where attention_warpgroups.cuh has the copy engine: the threads copy every step.
struct NoEngine {
  template <typename Problem, typename Index>
  __device__ void begin_tile(const Problem&, Index) {}
  template <typename Index>
  __device__ bool copies(Index, KeyRange<Index>, unsigned) {
    return false;
  }
  __device__ void await() {}
};

// Takes a tile of queries through the keys that it may see, or through all of them. Gives what
// AttentionThread::finish does.
//
// `Products` also names the layouts that it reads without bank conflicts, and how many rows must
// skip a step together. Its publish_stage() is called for what a thread has copied.
template <typename Tile, typename Products, typename Problem, typename Sharing, typename Engine,
          typename Index>
__device__ inline bool attend_tile(const Problem& problem, Sharing sharing, Engine& engine,
                                   Index batch, Index first_row, bool skips) {
  using Memory = AttentionMemory<Tile, Problem>;
  using KeyLines = typename Products::KeyLines;
  using ValueLines = typename Products::ValueLines;
  using Thread = AttentionThread<Tile, Products, Problem, Sharing>;
  const AttentionOperand<Tile, Problem, Role::kQuery> q{problem, batch};
  const AttentionOperand<Tile, Problem, Role::kKey> k{problem, batch};
  const AttentionOperand<Tile, Problem, Role::kValue> v{problem, batch};

  KeyRange<Index> keys{0, problem.keys()};
  KeyRange<Index> warp_keys = keys;
  if (skips) {
    warp_keys = keys = keys_seen<Tile::kRows>(problem, batch, first_row);
    if constexpr (constexpr int kTogether = Products::kRowsTogether; kTogether < Tile::kRows) {
      const Index own_row = first_row + Index(Tile::warp_row() / kTogether * kTogether);
      warp_keys = keys_seen<kTogether>(problem, batch, own_row);
    }
  }
  StepRange<Index> steps = steps_over<Tile>(keys);
  if constexpr (Sharing::kMaySplit) {
    // The launch knows only how many keys there may be.
    sharing.use_at_most(skips ? steps.count * Tile::kKeys / kFewestKeysInPart : 1);
    if (skips) {
      if (sharing.part() >= sharing.parts()) return true;
      const StepRange<Index> own = sharing.share_of(steps.count);
      steps = {steps.first + own.first, own.count};
    }
  }
  if constexpr (Problem::kScansMask) {
    if (skips && keys.end - keys.first > kFewestKeysInPart) {
      steps = without_hidden_ends<Tile>(problem, batch, first_row, keys, steps);
    }
  }

  engine.begin_tile(problem, batch);
  Thread thread(problem, batch, first_row, warp_keys);
  typename Thread::Banks banks;
  if (steps.count > 0) q.template copy<typename Products::QueryLines>(first_row, Memory::kQueries);

  // The first round only loads and the last only computes, so the addressing is compiled once.
  unsigned filling = Memory::kStages;
  unsigned filled = Memory::kStages + Memory::kStageBytes;
#pragma unroll 1
  for (Index step = 0; step <= steps.count; ++step) {
    if (step > 0) {
      // After this one stage has arrived, and nobody still reads the other.
      wait_for_copies<0>();
      engine.await();
      Products::publish_stage();
      __syncthreads();
    }
    const Index first_key = (steps.first + step) * Tile::kKeys;
    if (step < steps.count) {
      if (!engine.copies(first_key, keys, filling)) {
        k.template copy<KeyLines>(first_key, filling, keys);
        v.template copy<ValueLines>(first_key, filling + Memory::kValuesInStage, keys);
      }
      commit_copies();
    }
    if (step > 0) thread.attend(first_key - Tile::kKeys, filled, step == 1);
    if (step > 0 && Thread::Long::one_ends(step, steps.count)) {
      thread.deposit(banks, step, steps.count);
    }
    const unsigned emptied = filled;
    filled = filling;
    filling = emptied;
  }
  return thread.finish(sharing, skips);
}

template <typename Tile, typename Products, typename Problem, typename Sharing,
          typename Engine = NoEngine>
__device__ inline void pipelined_attention(const Problem& problem, const Sharing& sharing,
                                           Engine engine = {}) {
  using Index = typename Problem::Index;
  // Blocks that run together share keys and values in the L2 cache. The last queries go first,
  // since under a causal mask they take longest.
  const unsigned tiles = (problem.queries() - 1) / Tile::kRows + 1;
  await_earlier_kernels();
#pragma unroll 1
  for (bool skips = true;; skips = false) {
    // Hidden from the compiler, which would work out the epilogue's addresses before this loop, and
    // hold them throughout.
    unsigned tile = sharing.tile();
    if constexpr (Problem::kMaskIsFinite) asm volatile("" : "+r"(tile));
    const Index batch = tile / tiles;
    const Index first_row = static_cast<Index>(tiles - 1 - tile % tiles) * Tile::kRows;
    if (attend_tile<Tile, Products>(problem, sharing, engine, batch, first_row, skips)) return;
  }
}

}  // namespace graphc
