// A compiled model as boxes and arrows, for the HTML page and for Graphviz. Reshapes vanish into
// the arrows, weights into the boxes that read them, and a run of calls of one block is one box.
// Inputs and outputs that each belong to one of those calls, as a decoder's caches do, are inside
// it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/artifact/manifest.h"
#include "ir/graph.h"

namespace graphc::cli {

struct Box {
  enum class Kind : uint8_t { kInput, kOutput, kKernel, kCopy, kRead, kPlugin, kBlock, kControl };

  Kind kind = Kind::kKernel;
  std::string label;
  std::string type;  // of its first result
  Size bytes;        // of that result
  Device device = Device::kCuda;
  int partition = -1;       // -1 for an input or an output
  std::vector<int> reads;   // earlier boxes
  std::vector<int> bodies;  // the diagrams inside it
  int calls = 1;            // of a block; or the inputs or outputs that one box stands for
  std::vector<std::string> weights;
  std::vector<std::string> nodes;  // of the model
  std::vector<std::string> ports;  // the names of those inputs or outputs
};

std::string_view to_string(Box::Kind kind);

struct Diagram {
  std::string name;
  std::vector<Box> boxes;
};

// The first diagram is the model's. Each other one is inside exactly one box.
std::vector<Diagram> draw(const Module& module, const manifest::Manifest& manifest);

}  // namespace graphc::cli
