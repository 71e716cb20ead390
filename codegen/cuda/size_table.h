// Has a kernel read the sizes that grow from step to step from memory, so that one CUDA graph
// serves them all. runtime/execute/size_table.h gives the layout.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "codegen/kernel/signature.h"

namespace graphc {

struct GrowingSizes {
  std::vector<Size> symbols;
  std::unordered_set<Size> bound_before_run;

  bool grows(Size size) const;
  // Whether some size of the kernel grows, and all of them are known before the run.
  bool suit(const manifest::Kernel& kernel) const;
};

// Replaces the parameters that grow by the table, and gives the lines that the entry starts with.
std::vector<std::string> read_size_table(const GrowingSizes& growing,
                                         const manifest::Kernel& kernel,
                                         const manifest::Variant& variant,
                                         std::vector<kernel::Parameter>& parameters);

}  // namespace graphc
