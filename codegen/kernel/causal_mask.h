// Finds the causal part of an attention kernel's mask, so that it can stop at the diagonal.
#pragma once

#include <optional>

#include "codegen/kernel/program.h"

namespace graphc::kernel {

// A bound such that `logit` is masked with -inf wherever key >= bound. It never falls as `query`
// grows, and may lie outside the keys. A large finite mask gives no bound, since a row that it
// covers whole attends to every key.
std::optional<Size> first_masked_key(const Program& program, VariableId logit, Size query,
                                     Size key);

}  // namespace graphc::kernel
