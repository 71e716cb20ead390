// Which lines of an operand a kernel reads for each line of its own.
#pragma once

#include <optional>

#include "ir/lines.h"

namespace graphc {

// Both are in terms of reach_line(), and go up with it at the same steady rate. They may lie past
// the operand's ends, where there is padding.
struct Reach {
  Size first;
  Size last;
};

Size reach_line();

// Gives none unless each image's lines read only that image's, in order.
std::optional<Reach> reach_of(const Function& body, int parameter, const Lines& operand);

}  // namespace graphc
