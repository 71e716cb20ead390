// What must be known of a program before its first node is built.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/import/fx/program.h"

namespace graphc::fx {

struct Survey {
  std::vector<std::string> unknown_operators;  // one for each node
  std::set<std::string> used_inputs;
  std::set<std::string> written_inputs;  // those that may be, through any view
  std::string random_node;               // the first that draws random numbers, if any does
};

// Throws InputError if calls nest too deeply or expand to too many nodes.
Survey survey(const Program& program);

}  // namespace graphc::fx
