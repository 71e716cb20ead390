// Connects a generated Problem (see matmul_tile.cuh) to the host's algorithms. Those are not
// templates, so each is compiled once, and a kernel adds only its addressing and its epilogue.
//
// On the host a Problem's functions are called only in range. An operand in memory has `k?Run`, the
// length of its contiguous pieces, or 0 for whole lines. If the columns are not whole vectors, the
// last call of `finish` in a row overlaps the one before it.
#pragma once

#include "graphc/vector.h"

namespace graphc::host {

// Positions [first, first + count) of an axis.
struct Span {
  i64 first;
  i64 count;
  i64 end() const { return first + count; }
};

inline constexpr int kLongestLine = 1024;  // that is located at once
inline constexpr int kShortestRun = 4;     // that is worth a pointer
alignas(64) extern const float kZeros[kLongestLine];

// An operand as lines of floats, such as the rows of A.
struct Operand {
  // Points to[r * lines.count + i] at run r of line i. What is not floats in memory is first
  // copied to `spare`, a line after a line.
  void (*locate)(const void* problem, i64 batch, Span lines, Span along, const float** to,
                 float* spare);
  int run;      // 0 if each line is one run
  int granule;  // `along` starts and ends at multiples of this
};

// Takes a block of finished sums, whose rows are `stride` apart.
using Finish = void (*)(const void* problem, i64 batch, Span rows, Span columns, const float* sums,
                        i64 stride);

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
template <typename Reader>
void point_at_runs(const void* problem, i64 batch, Span lines, Span along, const float** to,
                   float* /*spare*/) {
  const Reader read = *static_cast<const Reader*>(problem);
  const i64 runs = Reader::kRun == 0 ? 1 : along.count / Reader::kRun;
  for (i64 line = 0; line < lines.count; ++line) {
    for (i64 run = 0; run < runs; ++run) {
      const Source<float> from = read(batch, lines.first + line, along.first + run * Reader::kRun);
      to[run * lines.count + line] = from.inside ? from.address : kZeros;
    }
  }
}

// `Step` elements are read at once, or with 0 the whole line.
template <typename Reader, int Step>
void copy_lines(const void* problem, i64 batch, Span lines, Span along, const float** to,
                float* spare) {
  const Reader read = *static_cast<const Reader*>(problem);
  const i64 step = Step == 0 ? along.count : Step;
  for (i64 line = 0; line < lines.count; ++line) {
    to[line] = spare;
    for (i64 at = along.first; at < along.end(); at += step, spare += step) {
      const auto piece = read(batch, lines.first + line, at);
      if constexpr (!Reader::kInMemory) {
        for (int i = 0; i < Step; ++i) spare[i] = piece[i];
      } else if (piece.inside) {
        for (i64 i = 0; i < step; ++i) spare[i] = piece.address[i];
      } else {
        __builtin_memset(spare, 0, step * sizeof(float));
      }
    }
  }
}

// With `InRuns`, the algorithm takes lines in pieces, and follows any granule.
template <template <typename> typename Read, typename Problem, bool InRuns = false>
constexpr Operand operand() {
  using Reader = Read<Problem>;
  constexpr int kRun = Reader::kInMemory ? Reader::kRun : Reader::kVector;
  if constexpr (Reader::kInMemory && sizeof(typename Problem::Element) == sizeof(float) &&
                (kRun == 0 || (InRuns && kRun >= kShortestRun))) {
    return {point_at_runs<Reader>, kRun, op::max(kRun, 1)};
  } else {
    constexpr int kStep = InRuns ? kRun : op::min(kRun & -kRun, 16);
    return {copy_lines<Reader, kStep>, 0, op::max(kStep, 1)};
  }
}

template <typename Problem>
void finish(const void* erased, i64 batch, Span rows, Span columns, const float* sums, i64 stride) {
  const Problem problem = *static_cast<const Problem*>(erased);
  constexpr int kStep = Problem::kOutVector;
  const bool is_ragged = problem.columns() % kStep != 0;
  for (i64 m = rows.first; m < rows.end(); ++m, sums += stride) {
    for (i64 next = 0; next < columns.count; next += kStep) {
      const i64 n = is_ragged ? op::min(next, columns.count - kStep) : next;
      problem.finish(batch, m, columns.first + n, load<kStep>(sums + n));
    }
  }
}

}  // namespace graphc::host
