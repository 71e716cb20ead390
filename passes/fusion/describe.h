// Records in a kernel's body what the fusion plan decided, for the emitters.
#pragma once

#include "ir/kernel_description.h"
#include "passes/fusion/attention_pattern.h"

namespace graphc {

// The last product or reduction, or the scatter, scan or sort. Null if there is none.
const Node* anchor_among(std::span<const Node* const> members);

// In terms of the members, which are in running order. `attention` ends in their anchor, or is
// null.
KernelDescription describe_kernel(std::span<const Node* const> members,
                                  const AttentionPattern* attention);

}  // namespace graphc
