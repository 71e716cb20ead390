// One kernel, as either emitter gives it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"
#include "ir/graph.h"

namespace graphc::kernel {

struct Emitted {
  manifest::Kernel kernel;
  std::set<std::string> includes;
  std::string code;
  std::vector<int> read_operands;  // the fusion's operands that it takes, before its outputs
  std::vector<Size> index_limits;  // each must fit a 32-bit index when it is launched
  Size workspace_bytes;            // if not 0, of a buffer that it takes after its outputs
  Size phases = 1;                 // launches in a row, which phase_symbol() counts
};

inline Size phase_symbol() {
  return Size::symbol("launch_phase", {0, 63});
}

// Leaves room for the threads of a last block that lie past the end.
inline constexpr int64_t kLargestNarrowIndex = (int64_t{1} << 31) - (1 << 20);

}  // namespace graphc::kernel
