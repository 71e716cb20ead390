// The JSON that `run` and `tune` print.
#pragma once

#include <optional>
#include <string>

#include "cli/render/json_output.h"
#include "runtime/session/run_stats.h"

namespace graphc::cli {

inline std::string simulated_json(const std::optional<SimulatedCounts>& counts) {
  if (!counts) return "null";
  return fmt::format(R"({{"global_load_bytes": {}, "global_store_bytes": {}, )"
                     R"("tensor_core_flops": {}, "scalar_flops": {}, )"
                     R"("sector_efficiency": {}, "bank_conflict_factor": {}, )"
                     R"("contractible_launches": {}}})",
                     counts->global_load_bytes, counts->global_store_bytes,
                     counts->tensor_core_flops, counts->scalar_flops,
                     json_number(counts->sector_efficiency()),
                     json_number(counts->bank_conflict_factor()), counts->contractible_launches);
}

}  // namespace graphc::cli
