// Operands whose shapes do not fit their operator. With other sizes the same node may be right, so
// this is no reason to refuse a model that has it in one side of a branch.
#pragma once

#include "core/support/error.h"

namespace graphc {

class ShapeError : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace graphc
