// Lowers one FX program to the IR.
#pragma once

#include <string>
#include <vector>

#include "ir/import/context.h"

namespace graphc {

namespace fx {
struct Program;
}

void import_fx(ImportContext& context, const fx::Program& program);

// Such as "aten.add.Tensor", sorted. Their in-place forms and `_copy` views are supported too.
std::vector<std::string> aten_operator_names();

}  // namespace graphc
