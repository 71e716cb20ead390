// Runs a matmul for each run of neighbouring rows that choose the same matrix. chosen_matrices.cuh
// describes the Problem.
#pragma once

#include "graphc/scalar.h"

namespace graphc {

template <typename Problem, typename Multiply>
void for_each_run(Problem problem, const Multiply& multiply) {
  for (i64 end = 0; end < problem.all_rows();) {
    problem.first_row = end;
    problem.matrix = problem.matrix_of(end++);
    while (end < problem.all_rows() && problem.matrix_of(end) == problem.matrix) ++end;
    problem.run_rows = end - problem.first_row;
    multiply(problem);
  }
}

}  // namespace graphc
