// Pieces of the JSON that `run` and `tune` print.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "core/json_text.h"
#include "runtime/run_stats.h"

namespace graphc::cli {

using Texts = std::vector<std::string>;

inline std::string join(const Texts& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : separator).append(item);
  return text;
}

inline std::string json_number(std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return "null";
  const std::string text = fmt::format("{}", *value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

inline std::string simulated_json(const std::optional<SimulatedCounts>& counts) {
  if (!counts) return "null";
  return fmt::format(R"({{"global_load_bytes": {}, "global_store_bytes": {}, )"
                     R"("tensor_core_flops": {}, "scalar_flops": {}, )"
                     R"("sector_efficiency": {}, "bank_conflict_factor": {}}})",
                     counts->global_load_bytes, counts->global_store_bytes,
                     counts->tensor_core_flops, counts->scalar_flops,
                     json_number(counts->sector_efficiency()),
                     json_number(counts->bank_conflict_factor()));
}

inline std::string json_list(const Texts& items) {
  return items.empty() ? "[]" : "[\n    " + join(items, ",\n    ") + "\n  ]";
}

}  // namespace graphc::cli
