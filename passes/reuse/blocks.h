// Chooses the repeated blocks of a fused function: runs of launches that are equal in kernels and
// wiring. A run of a topological order can become a call without making a cycle.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace graphc {

struct Block {
  std::string name;
  std::string note;
  int length = 0;
  std::vector<int> starts;  // positions in BlockChoice::steps
};

struct BlockChoice {
  std::vector<const Node*> steps;  // every node that is not a leaf
  std::vector<Block> blocks;       // they do not overlap
};

// The model's marked regions come first. The rest is found from structure alone.
BlockChoice choose_blocks(const Function& function, const Module& module);

// The source nodes of one occurrence.
Origins origins_of(const BlockChoice& choice, int start, int length);

}  // namespace graphc
