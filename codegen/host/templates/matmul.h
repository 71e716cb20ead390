// Matmul, and convolution as one, on the host.
#pragma once

#include "graphc/problem.h"

namespace graphc {
namespace host {

struct Matmul {
  const void* problem;
  i64 batches;
  i64 rows;
  i64 columns;
  i64 depth;
  Operand a;
  Finish finish;
  const float* panels = nullptr;  // all of B, if it was packed at compile time
  Operand b = {};
  bool b_along_depth = false;
};

void solve(const Matmul& matmul);

}  // namespace host

template <typename Problem>
void matmul(const Problem& problem, i64 batches) {
  static_assert(Problem::kAAlongK, "the rows of A are read in place");
  host::Matmul job = {&problem,
                      batches,
                      problem.rows(),
                      problem.columns(),
                      problem.depth(),
                      host::operand<host::ReadA, Problem, true>(),
                      host::finish<Problem>};
  if constexpr (requires { problem.b_panels(); }) {
    job.panels = problem.b_panels();
  } else {
    job.b = host::operand<host::ReadB, Problem>();
    job.b_along_depth = Problem::kBAlongK;
    // The depth is cut where both operands allow, which long runs of odd length would make rare.
    constexpr int kGranule = host::operand<host::ReadA, Problem, true>().granule;
    constexpr int kOther = host::operand<host::ReadB, Problem>().granule;
    if constexpr (Problem::kBAlongK && kGranule % kOther != 0) {
      job.a = host::operand<host::ReadA, Problem>();
    }
  }
  host::solve(job);
}

}  // namespace graphc
