// Seeded random modules that mix everything the passes rewrite, with inputs to run them on.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace graphc::test {

// Its inputs' shapes mention one symbol. About `host_percent` of its steps run on the host.
Module random_module(uint32_t seed, int steps, int host_percent);

// Arguments for the module's main function, with its symbol bound to `size`.
std::vector<Tensor> random_arguments(const Module& module, int64_t size);

}  // namespace graphc::test
