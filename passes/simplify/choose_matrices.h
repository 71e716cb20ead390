// A product with gathered weights, such as bmm(x, experts[chosen]), would first copy a matrix for
// each row. This turns it into ops::multiply_chosen, which reads the weights where they are.
#pragma once

#include "ir/graph.h"

namespace graphc {

FunctionRef choose_matrices(const Function& function);

}  // namespace graphc
