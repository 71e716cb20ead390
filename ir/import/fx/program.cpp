#include "ir/import/fx/program.h"

namespace graphc::fx {

std::string canonical_target(std::string_view target) {
  constexpr std::string_view kOps = "torch.ops.";
  if (target.starts_with(kOps)) target.remove_prefix(kOps.size());
  // vmap's markers have moved between modules from release to release.
  if (target.starts_with("torch._functorch.") || target.starts_with("torch._C._functorch.")) {
    return "functorch" + std::string(target.substr(target.rfind('.'))) + ".default";
  }
  if (target.starts_with("_operator.")) target.remove_prefix(1);
  return std::string(target);
}

}  // namespace graphc::fx
