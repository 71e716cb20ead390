#include "passes/weights/packing.h"

namespace graphc {

std::optional<Packing> host_packing(const WeightFacts& /*weight*/) {
  return std::nullopt;
}

}  // namespace graphc
