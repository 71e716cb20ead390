// Finds the outputs that are to be fed back to inputs, as --carry names them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace graphc {

// Positions in Module::outputs and Module::inputs.
struct CarriedPair {
  size_t output = 0;
  size_t input = 0;
};

// Each option is `auto` or OUTPUT=INPUT, where `*` matches alike on both sides and an output may be
// a position. The pairs come in the inputs' order. Throws InputError.
std::vector<CarriedPair> find_carried_pairs(const Module& module,
                                            const std::vector<std::string>& options);

// By its name, or else by its position.
std::optional<size_t> find_output(const Module& module, std::string_view name);

// The pairs that are caches beyond doubt. `auto` finds these, and some more.
std::vector<CarriedPair> evident_caches(const Module& module);

}  // namespace graphc
