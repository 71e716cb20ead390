// The one copy of each atom and polynomial. core/size/pool.h says how long they live.
#pragma once

#include <vector>

#include "core/size/terms.h"

namespace graphc {

// The terms must be canonical, and not empty.
const SizePolynomial* intern_polynomial(std::vector<SizeTerm> terms);
Size intern_atom(SizeAtom atom);

// The length of the size when it is written out, in atoms.
int64_t operation_count(Size size);

}  // namespace graphc
