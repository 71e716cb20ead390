// Finds the FX graphs in a text: print_readable(), print(ep), fx_graph_readable.py, a
// TORCH_LOGS=aot_graphs or graph_code log, or str(gm.graph).
#pragma once

#include <string_view>
#include <vector>

#include "ir/import/fx/program.h"

namespace graphc::fx {

// The forward graphs, in order; there is at least one. Of a frame that a log shows compiled more
// than once, only the last graph is kept.
std::vector<Program> parse_dump(std::string_view text);

}  // namespace graphc::fx
