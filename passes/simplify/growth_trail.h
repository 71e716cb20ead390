// How a value comes from a parameter by having more joined to its end.
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// The conditions that a function, or one around it, requires.
using Requirements = std::unordered_set<Size>;
Requirements with_requirements_of(const Function& function, Requirements around);

struct GrowthTrail {
  static constexpr int kNoAxis = -1;

  int parameter = 0;
  int axis = kNoAxis;  // the one along which it grows, if it does
  // From the value back to the parameter, without that: concatenations, views that only name the
  // sizes otherwise, and the results of branches and loops that have such a trail inside.
  std::vector<Value> links;
  std::vector<int> operands;  // for each link, the one that the trail follows
};

// `required` must hold the conditions of the value's own function. All links are on `device`.
std::optional<GrowthTrail> trace_growth(Value value, Device device, const Requirements& required);

}  // namespace graphc
