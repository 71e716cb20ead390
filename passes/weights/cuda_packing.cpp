#include "passes/weights/packing.h"

namespace graphc {

std::optional<Packing> cuda_packing(const WeightFacts& /*weight*/) {
  return std::nullopt;
}

}  // namespace graphc
