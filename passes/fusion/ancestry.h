// What the nodes before a node say about the kernels that it can join.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace graphc {

struct Ancestry {
  // Of computing it from indices and much smaller tensors alone, as a mask is; 0 if it cannot be.
  int formula_cost = 0;
  int steps_from_levels = 0;      // of dequantizing: a cast, a zero point and a scale; or else 0
  bool free = false;              // so cheap that each reader repeats it
  bool reshapes = false;          // it is a view that moves nothing
  bool turns = false;             // it pads a large image that lies channels-first in memory
  bool summed = false;            // a reduction adds up its elements
  bool from_weights = false;      // cheap work on constants alone, such as dequantization
  bool anchored = false;          // could finish the kernel of a reduction or a matmul
  std::optional<Size> row_width;  // of the reduction that it is a function of
  // The last reduction or product that it follows in order, even through a row's broadcast.
  const Node* nearest_anchor = nullptr;
};

// Whether it is a large transposed view on a GPU. A kernel without tiles would read each of its
// elements from a sector of its own.
bool lies_across_memory(Value value);

// By node id.
std::vector<Ancestry> study_ancestry(const Function& function);

}  // namespace graphc
