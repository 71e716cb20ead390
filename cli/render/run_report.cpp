#include "cli/render/run_report.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/render/run_profile.h"
#include "cli/render/table.h"
#include "core/support/error.h"

namespace graphc::cli {
namespace {

constexpr int64_t kValuesShown = 4;

std::string first_values(const Tensor& tensor) {
  std::vector<std::string> values;
  for (int64_t at = 0; at < std::min(tensor.element_count(), kValuesShown); ++at) {
    const Scalar value = tensor.at(at);
    values.push_back(is_float(tensor.dtype()) ? fmt::format("{:.5g}", value.as_double())
                                              : value.to_string());
  }
  if (tensor.element_count() > kValuesShown) values.emplace_back("...");
  return fmt::format("{}", fmt::join(values, ", "));
}

std::string outputs_table(const RunReport& report) {
  const bool compared = !report.comparisons.empty();
  Table table({"output", "type", compared ? "against the expected" : "values"});
  for (size_t index = 0; index < report.outputs.size(); ++index) {
    const auto& [name, tensor] = report.outputs[index];
    const std::string remark = compared ? (report.comparisons[index].matches ? "ok: " : "WRONG: ") +
                                              report.comparisons[index].summary
                                        : first_values(tensor);
    table.add_row({name, tensor.type_string(), remark});
  }
  return table.render();
}

std::string bytes_text(uint64_t bytes) {
  return format_bytes(static_cast<int64_t>(bytes));
}

std::string counts_table(const Model& model, const RunReport& report) {
  const RunStats& stats = report.stats;
  Table table({"", ""});
  table.add_row({"device", model.gpu() != nullptr ? model.gpu()->name() : "CPU"});
  if (report.latency_ms) table.add_row({"latency", fmt::format("{:.3f} ms", *report.latency_ms)});
  table.add_row({"kernel launches", format_count(stats.kernel_launches)});
  if (model.gpu() == nullptr) return table.render();
  table.add_row({"graph launches", format_count(stats.graph_launches)});
  table.add_row({"synchronizations", format_count(stats.synchronizations)});
  table.add_row(
      {"copied", fmt::format("{} to the device, {} back", format_bytes(stats.host_to_device_bytes),
                             format_bytes(stats.device_to_host_bytes))});
  if (const auto& counts = stats.simulated) {
    table.add_row({"global memory", fmt::format("{} loaded, {} stored, sector efficiency {:.2f}",
                                                bytes_text(counts->global_load_bytes),
                                                bytes_text(counts->global_store_bytes),
                                                counts->sector_efficiency())});
    table.add_row({"shared memory",
                   fmt::format("bank conflict factor {:.2f}", counts->bank_conflict_factor())});
    table.add_row({"flops", fmt::format("{} on tensor cores, {} scalar",
                                        format_count(counts->tensor_core_flops),
                                        format_count(counts->scalar_flops))});
  }
  return table.render();
}

}  // namespace

std::string render_text(const Model& model, const RunReport& report) {
  std::string text = outputs_table(report) + "\n" + counts_table(model, report);
  if (report.profile) text += "\n" + profile_table(model, *report.profile);
  return text;
}

}  // namespace graphc::cli
