// Which nodes must stay in fp32 for a model that goes wrong at 16 bits.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace graphc::cli {

struct PrecisionProblem {
  const Module& imported;
  const Module& unlowered;  // as the pass "precision" finds it
  const std::vector<Tensor>& arguments;
  DType narrow;
  double tolerance;
};

// Compiles and runs the model with these entries for --keep-fp32, and tells whether it is right.
using PrecisionTrial = std::function<bool(const std::vector<std::string>& entries)>;

// Ranks the products by what rounding their operands does to each. It tries sparing those that are
// beyond the tolerance by themselves, and then twice as many each time. Gives the first entries
// that pass, or nothing if even all products do not.
std::optional<std::vector<std::string>> find_nodes_to_spare(const PrecisionProblem& problem,
                                                            const PrecisionTrial& passes);

}  // namespace graphc::cli
