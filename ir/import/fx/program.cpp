#include "ir/import/fx/program.h"

namespace graphc::fx {

std::string canonical_target(std::string_view target) {
  constexpr std::string_view kOps = "torch.ops.";
  if (target.starts_with(kOps)) target.remove_prefix(kOps.size());
  if (target.starts_with("_operator.")) target.remove_prefix(1);
  return std::string(target);
}

}  // namespace graphc::fx
