// Looking through views to the value that holds the elements.
#pragma once

#include "ir/graph.h"

namespace graphc {

// What a view reads, or else the value itself.
inline Value under_view(Value value) {
  return value.is(Op::kView) ? value.node->operands[0] : value;
}

// The same through a chain of views, such as the reshapes between kernels.
inline Value under_views(Value value) {
  while (value.is(Op::kView)) value = value.node->operands[0];
  return value;
}

}  // namespace graphc
