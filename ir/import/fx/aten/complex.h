// Complex tensors, as far as rotary embeddings and Fourier layers need them. Each is a real tensor
// with a last axis of 2, so the IR knows nothing of them.
#pragma once

#include <string_view>

#include "ir/import/fx/operators.h"

namespace graphc::fx {

bool involves_complex(const List& arguments);

// Runs an operator that was written for real tensors, or throws InputError.
Object lower_on_complex(std::string_view target, const Operator& op, Call& call);

}  // namespace graphc::fx
