// Connects a generated Problem (see matmul_tile.cuh) to the host's algorithms. Those are not
// templates, so each is compiled once, and a kernel adds only its addressing and its epilogue.
//
// On the host a Problem's functions are called only in range. An operand in memory has `k?Run`, the
// length of its contiguous pieces, or 0 for whole lines. If the columns are not whole vectors, the
// last call of `finish` in a row overlaps the one before it.
#pragma once

#include "graphc/narrow.h"
#include "graphc/parallel.h"

namespace graphc::host {

// Positions [first, first + count) of an axis.
struct Span {
  i64 first;
  i64 count;
  i64 end() const { return first + count; }
};

inline constexpr int kLongestLine = 1024;  // of floats that is located at once
inline constexpr int kLongestRun = 512;
inline constexpr int kShortestRunBytes = 16;  // that are worth a pointer
alignas(64) extern const float kZeros[3 * kLongestLine];

// An operand as lines of floats or of bytes, such as the rows of A.
template <typename T>
struct OperandOf {
  // Points to[r * lines.count + i] at run r of line i. What does not lie in memory as such is first
  // copied to `spare`, a line after a line.
  void (*locate)(const void* problem, i64 batch, Span lines, Span along, const T** to, T* spare);
  int run;      // 0 if each line is one run
  int granule;  // `along` starts and ends at multiples of this
};
using Operand = OperandOf<float>;

// Takes a block of finished sums, whose rows are `stride` apart.
template <typename Sum>
using FinishOf = void (*)(const void* problem, i64 batch, Span rows, Span columns, const Sum* sums,
                          i64 stride);
using Finish = FinishOf<float>;

// `first` and `second` are the Problem's indices, in terms of `line` and `along`.
#define GRAPHC_READER(Name, name, first, second)                          \
  template <typename Problem>                                             \
  struct Read##Name {                                                     \
    static constexpr bool kInMemory = Problem::k##Name##InMemory;         \
    static constexpr int kVector = Problem::k##Name##Vector;              \
    static constexpr int kRun = Problem::k##Name##Run;                    \
    Problem problem;                                                      \
    GRAPHC_INLINE auto operator()(i64 batch, i64 line, i64 along) const { \
      if constexpr (kInMemory) {                                          \
        return problem.name##_source(batch, first, second);               \
      } else {                                                            \
        return problem.load_##name(batch, first, second);                 \
      }                                                                   \
    }                                                                     \
  };
GRAPHC_READER(A, a, line, along)
GRAPHC_READER(B, b, Problem::kBAlongK ? along : line, Problem::kBAlongK ? line : along)
GRAPHC_READER(Q, q, line, along)
GRAPHC_READER(K, k, along, line)
GRAPHC_READER(V, v, line, along)
#undef GRAPHC_READER

// Each of these copies the Problem, so that no store can seem to change its pointers and sizes.
template <typename Reader, typename T>
GRAPHC_INLINE void point_at_runs(const void* problem, i64 batch, Span lines, Span along,
                                 const T** to, T* /*spare*/) {
  const Reader read = *static_cast<const Reader*>(problem);
  const i64 runs = Reader::kRun == 0 ? 1 : along.count / Reader::kRun;
  for (i64 line = 0; line < lines.count; ++line) {
    for (i64 run = 0; run < runs; ++run) {
      const auto from = read(batch, lines.first + line, along.first + run * Reader::kRun);
      to[run * lines.count + line] =
          static_cast<const T*>(from.inside ? static_cast<const void*>(from.address) : kZeros);
    }
  }
}

template <typename From, typename To>
GRAPHC_INLINE void copy_widened(const From* from, i64 count, To* to) {
  if constexpr (sizeof(From) == sizeof(To)) {
    __builtin_memcpy(to, from, count * sizeof(To));
  } else {
    i64 i = 0;
    for (; i + kLanes <= count; i += kLanes) store(to + i, load_widened<kLanes>(from + i));
    for (; i < count; ++i) to[i] = from[i];
  }
}

// `Step` elements are read at once, or with 0 the whole line.
template <typename Reader, int Step, typename T>
void copy_lines(const void* problem, i64 batch, Span lines, Span along, const T** to, T* spare) {
  const Reader read = *static_cast<const Reader*>(problem);
  const i64 step = Step == 0 ? along.count : Step;
  for (i64 line = 0; line < lines.count; ++line) {
    to[line] = spare;
    for (i64 at = along.first; at < along.end(); at += step, spare += step) {
      auto piece = read(batch, lines.first + line, at);
      if constexpr (!Reader::kInMemory) {
        copy_widened(&piece[0], Step, spare);
      } else if (piece.inside) {
        copy_widened(piece.address, step, spare);
      } else {
        __builtin_memset(spare, 0, step * sizeof(T));
      }
    }
  }
}

// With `InRuns`, the algorithm takes lines in pieces, and follows any granule.
template <template <typename> typename Read, typename Problem, bool InRuns = false,
          typename T = float>
constexpr OperandOf<T> operand() {
  using Reader = Read<Problem>;
  constexpr int kRun = Reader::kInMemory ? Reader::kRun : Reader::kVector;
  // Bytes are multiplied in chains: see step_plan.h.
  constexpr bool kRunsSuit =
      sizeof(T) == 1 ? kRun % kShortestRunBytes == 0 : kRun * sizeof(T) >= kShortestRunBytes;
  if constexpr (Reader::kInMemory && sizeof(typename Problem::Element) == sizeof(T) &&
                (kRun == 0 || (InRuns && kRunsSuit))) {
    return {point_at_runs<Reader, T>, kRun, op::max(kRun, 1)};
  } else {
    constexpr int kStep = InRuns ? kRun : op::min(kRun & -kRun, 16);
    return {copy_lines<Reader, kStep, T>, 0, op::max(kStep, 1)};
  }
}

// Leaves one whole line at `to`.
template <typename T>
void copy_row(const OperandOf<T>& operand, const void* problem, i64 batch, i64 row, i64 length,
              T* to) {
  const i64 most = kLongestLine / operand.granule * operand.granule;
  const T* runs[kLongestLine * sizeof(T) / kShortestRunBytes];
  for (i64 first = 0; first < length; first += most) {
    const i64 count = op::min(most, length - first);
    operand.locate(problem, batch, {row, 1}, {first, count}, runs, to + first);
    const i64 run = operand.run != 0 ? operand.run : count;
    for (i64 i = 0; i * run < count && runs[0] != to + first; ++i) {
      __builtin_memcpy(to + first + i * run, runs[i], run * sizeof(T));
    }
  }
}

// A copy in a parameter is what lets the compiler trust the Problem's __restrict pointers.
template <typename Problem, typename Sum, int kApart>
[[gnu::noinline]] void finish_copy(const Problem problem, i64 batch, Span rows, Span columns,
                                   const Sum* sums, i64 stride) {
  constexpr int kStep = Problem::kOutVector;
  const bool is_ragged = problem.columns() % kStep != 0;
  for (i64 m = rows.first; m < rows.first + rows.count * kApart; m += kApart, sums += stride) {
    for (i64 next = 0; next < columns.count; next += kStep) {
      const i64 n = is_ragged ? op::min(next, columns.count - kStep) : next;
      problem.finish(batch, m, columns.first + n, load<kStep>(sums + n));
    }
  }
}

// The rows are `kApart` apart among the results.
template <typename Problem, typename Sum = float, int kApart = 1>
void finish(const void* erased, i64 batch, Span rows, Span columns, const Sum* sums, i64 stride) {
  finish_copy<Problem, Sum, kApart>(*static_cast<const Problem*>(erased), batch, rows, columns,
                                    sums, stride);
}

// What every kind of matmul has. A is made of `T`.
template <typename T, typename Sum>
struct MatmulOf {
  template <typename Problem>
  MatmulOf(const Problem& problem, i64 batches)
      : problem(&problem),
        batches(batches),
        rows(problem.rows()),
        columns(problem.columns()),
        depth(problem.depth()),
        a(operand<ReadA, Problem, true, T>()),
        finish(host::finish<Problem, Sum>) {
    static_assert(Problem::kAAlongK, "the rows of A are read in place");
  }

  const void* problem;
  i64 batches;
  i64 rows;
  i64 columns;
  i64 depth;
  OperandOf<T> a;
  FinishOf<Sum> finish;
};

}  // namespace graphc::host
