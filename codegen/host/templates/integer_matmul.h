// A matmul of u8 and i8, or a convolution as one. Its epilogue gets exact sums of i32.
#pragma once

#include "graphc/encoding.h"

namespace graphc {
namespace host {

struct IntegerMatmul : MatmulOf<u8, i32> {
  FindWeights weights = nullptr;  // if B was packed at compile time
  OperandOf<u8> b = {};
  bool b_along_depth = false;
};

void solve(const IntegerMatmul& matmul, Band band);

}  // namespace host

template <typename Problem>
void integer_matmul(const Problem& problem, i64 batches, Band band = {}) {
  host::IntegerMatmul job = {{problem, batches}};
  if constexpr (requires { typename Problem::Encoding; }) {
    job.weights = host::find_weights<Problem>;
  } else {
    job.b = host::operand<host::ReadB, Problem, false, u8>();
    job.b_along_depth = Problem::kBAlongK;
  }
  host::solve(job, band);
}

}  // namespace graphc
