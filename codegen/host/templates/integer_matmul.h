// A matmul of u8 and i8, or a convolution as one. Its epilogue gets exact sums of i32.
#pragma once

#include "graphc/encoding.h"

namespace graphc {
namespace host {

struct IntegerMatmul {
  const void* problem;
  i64 batches;
  i64 rows;
  i64 columns;
  i64 depth;
  OperandOf<u8> a;
  FinishOf<i32> finish;
  FindWeights weights = nullptr;  // if B was packed at compile time
  OperandOf<u8> b = {};
  bool b_along_depth = false;
};

void solve(const IntegerMatmul& matmul, Band band);

}  // namespace host

template <typename Problem>
void integer_matmul(const Problem& problem, i64 batches, Band band = {}) {
  static_assert(Problem::kAAlongK, "the rows of A are read in place");
  host::IntegerMatmul job = {&problem,
                             batches,
                             problem.rows(),
                             problem.columns(),
                             problem.depth(),
                             host::operand<host::ReadA, Problem, true, u8>(),
                             host::finish<Problem, i32>};
  if constexpr (requires { typename Problem::Encoding; }) {
    job.weights = host::find_weights<Problem>;
  } else {
    job.b = host::operand<host::ReadB, Problem, false, u8>();
    job.b_along_depth = Problem::kBAlongK;
  }
  host::solve(job, band);
}

}  // namespace graphc
