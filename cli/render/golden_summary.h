// What a failed golden check prints.
#pragma once

#include <string>

#include "codegen/artifact/golden.h"

namespace graphc::cli {

// A few lines on the options, partitions, kernels, launches and weights. The committed files may
// have been edited in any way.
std::string summarize_changes(const GoldenFiles& committed, const GoldenFiles& current);

}  // namespace graphc::cli
