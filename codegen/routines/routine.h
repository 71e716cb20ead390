// Kernels that call one of the routines in templates/. What comes before a routine is fused into
// the functions through which it reads its operands. It writes its result itself.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/kernel/emitted.h"
#include "codegen/kernel/signature.h"
#include "codegen/kernel/source_writer.h"

namespace graphc::kernel {

struct RoutinePlan {
  std::string schedule;
  std::string header;    // such as "sort.cuh"
  std::string function;  // with its template's arguments
  Size workspace_bytes;

  // The rest is for the GPU.
  Size blocks;
  int threads = 0;
  int shared_bytes = 0;
  Size phases = 1;
};

RoutinePlan plan_cuda_routine(const Node& routine, Signature& signature);
RoutinePlan plan_host_routine(const Node& routine);

// Prints the routine's Problem, and gives the statement that runs it.
std::string print_routine(const Function& body, const RoutinePlan& plan, Signature& signature,
                          SourceWriter& preamble, Emitted& emitted);

// The product of all of a value's sizes but the last `axes`.
Size rows_of(Value value, int axes);
// The length's prime factors, ascending, if it is known and none is above `largest`.
std::optional<std::vector<int>> small_factors(Size length, int largest);

}  // namespace graphc::kernel
