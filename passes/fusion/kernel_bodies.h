// Makes the body of each fusion node, and names it and its parameters for a reader of the
// generated code. Equal kernels get one body.
#pragma once

#include <vector>

#include "core/support/names.h"
#include "ir/equality.h"
#include "ir/kernel_description.h"
#include "passes/fusion/split_epilogue.h"

namespace graphc {

// The nodes of one kernel, operands first, and the values that it reads from memory.
struct KernelNodes {
  std::vector<const Node*> members;
  std::vector<Value> operands;
  // Each of these members is followed by a cast to its own type, which rounds it.
  std::vector<const Node*> rounded;
  std::vector<const Node*> results;  // the members that go to memory
  KernelDescription description;
  std::vector<ColumnSweep> sweeps;  // if it has a split epilogue
};

// Shared by all the functions of a module.
class KernelBodies {
 public:
  explicit KernelBodies(const Module& module) : module_(module) {}

  FunctionRef body_of(const KernelNodes& kernel, Device device);

 private:
  const Module& module_;
  FunctionInterner interner_;
  UniqueNames names_;
};

}  // namespace graphc
