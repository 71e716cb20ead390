// A state that --carry made of an input and an output.
#pragma once

#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// Its shape binds symbols, as an input's does. Its parameter has that shape too, but with
// `capacity` along the growing axis. Beyond the length, that room holds zeros.
struct Carried {
  Shape shape;
  Shape next_shape;
  std::vector<int> growing_axes;  // along these it starts empty
  Size capacity;                  // a symbol, or 0 if the state is stored densely
  Size kept;                      // with a capacity: the part of the length that a run leaves alone
  bool is_sequence = false;       // its one growing axis counts steps, so it can be cut back
  bool is_replaced = false;       // its next value has memory of its own, and any shape
  std::vector<Size> step_symbols;  // those that size what one run adds
};

// Those of the parameters and the carried states, and those that are read straight from an input.
std::unordered_set<Size> symbols_bound_before_run(const Module& module);

// Those of them that may change with every step of a generation: the caches' lengths, and the sizes
// that no step's own tensors have, such as the length of a mask.
std::vector<Size> growing_symbols(const Module& module);

}  // namespace graphc
