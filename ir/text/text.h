// The IR as text, for people and for tests. What print() writes, parse_module() reads back.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace graphc {

struct PrintOptions {
  bool origins = false;      // a comment with each node's source nodes
  bool all_weights = false;  // otherwise a large constant shows its name, and reads back as zeros
};

std::string print(const Module& module, const PrintOptions& options = {});

// Throws InputError with line and column. It does not verify. Each node that computes a value gets
// a source node of that value's name. docs/ir.md gives the syntax.
Module parse_module(std::string_view text);

}  // namespace graphc
