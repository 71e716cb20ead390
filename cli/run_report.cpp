#include "cli/run_report.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "cli/table.h"
#include "core/error.h"
#include "core/json_text.h"

namespace graphc::cli {
namespace {

using Texts = std::vector<std::string>;

constexpr int64_t kValuesShown = 4;
constexpr size_t kNodesWidth = 60;

std::string join(const Texts& items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string& item : items) text.append(text.empty() ? "" : separator).append(item);
  return text;
}

// The kernels that ran, the costliest first.
std::vector<size_t> by_cost(const std::vector<KernelProfile>& profile) {
  std::vector<size_t> order;
  for (size_t kernel = 0; kernel < profile.size(); ++kernel) {
    if (profile[kernel].launches > 0) order.push_back(kernel);
  }
  const auto cost = [&](size_t kernel) {
    const SimulatedCounts counts = profile[kernel].simulated.value_or(SimulatedCounts{});
    return std::tuple(counts.global_load_bytes + counts.global_store_bytes,
                      profile[kernel].milliseconds);
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return cost(a) > cost(b); });
  return order;
}

std::string first_values(const Tensor& tensor) {
  Texts values;
  for (int64_t at = 0; at < std::min(tensor.element_count(), kValuesShown); ++at) {
    const Scalar value = tensor.at(at);
    values.push_back(is_float(tensor.dtype()) ? fmt::format("{:.5g}", value.as_double())
                                              : value.to_string());
  }
  if (tensor.element_count() > kValuesShown) values.emplace_back("...");
  return join(values);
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

std::string profile_table(const Model& model, const std::vector<KernelProfile>& profile) {
  const bool simulated = model.device_name() == "sim";
  Table table(simulated ? Texts{"kernel", ">launches", ">loaded", ">stored", ">tensor flops",
                                ">scalar flops", ">sectors", ">conflicts"}
                        : Texts{"kernel", ">launches", ">ms", ">share"});
  double total = 0;
  for (const KernelProfile& entry : profile) total += entry.milliseconds.value_or(0);
  for (const size_t index : by_cost(profile)) {
    const manifest::Kernel& kernel = model.manifest().kernels[index];
    const KernelProfile& entry = profile[index];
    Texts row = {kernel.name, format_count(entry.launches)};
    if (const auto& counts = entry.simulated) {
      row.insert(row.end(),
                 {bytes_text(counts->global_load_bytes), bytes_text(counts->global_store_bytes),
                  format_count(counts->tensor_core_flops), format_count(counts->scalar_flops),
                  fmt::format("{:.2f}", counts->sector_efficiency()),
                  fmt::format("{:.2f}", counts->bank_conflict_factor())});
    } else if (simulated) {
      row.insert(row.end(), {"on host", "", "", "", "", ""});
    } else {
      row.insert(row.end(),
                 {fmt::format("{:.3f}", *entry.milliseconds),
                  fmt::format("{:.1f}%", total > 0 ? *entry.milliseconds / total * 100 : 0)});
    }
    table.add_row(std::move(row));
    table.add_detail("nodes", summarize(kernel.nodes, kNodesWidth));
  }
  return table.render();
}

std::string json_number(std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return "null";
  const std::string text = fmt::format("{}", *value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string simulated_json(const std::optional<SimulatedCounts>& counts) {
  if (!counts) return "null";
  return fmt::format(R"({{"global_load_bytes": {}, "global_store_bytes": {}, )"
                     R"("tensor_core_flops": {}, "scalar_flops": {}, )"
                     R"("sector_efficiency": {}, "bank_conflict_factor": {}}})",
                     counts->global_load_bytes, counts->global_store_bytes,
                     counts->tensor_core_flops, counts->scalar_flops,
                     json_number(counts->sector_efficiency()),
                     json_number(counts->bank_conflict_factor()));
}

std::string json_list(const Texts& items) {
  return items.empty() ? "[]" : "[\n    " + join(items, ",\n    ") + "\n  ]";
}

std::string comparisons_json(const RunReport& report) {
  Texts items;
  for (const Comparison& comparison : report.comparisons) {
    items.push_back(fmt::format(R"({{"name": {}, "matches": {}, "error": {}, "summary": {}}})",
                                json_string(report.outputs[items.size()].name), comparison.matches,
                                json_number(comparison.error), json_string(comparison.summary)));
  }
  return json_list(items);
}

std::string profile_json(const Model& model, const std::vector<KernelProfile>& profile) {
  Texts items;
  for (const size_t index : by_cost(profile)) {
    const manifest::Kernel& kernel = model.manifest().kernels[index];
    Texts nodes;
    for (const std::string& node : kernel.nodes) nodes.push_back(json_string(node));
    items.push_back(fmt::format(
        R"({{"name": {}, "device": "{}", "launches": {}, "milliseconds": {}, "simulated": {}, )"
        R"("nodes": [{}]}})",
        json_string(kernel.name), to_string(kernel.device), profile[index].launches,
        json_number(profile[index].milliseconds), simulated_json(profile[index].simulated),
        join(nodes)));
  }
  return json_list(items);
}

}  // namespace

std::string render_text(const Model& model, const RunReport& report) {
  std::string text = outputs_table(report) + "\n" + counts_table(model, report);
  if (!report.profile.empty()) text += "\n" + profile_table(model, report.profile);
  return text;
}

std::string render_json(const Model& model, const RunReport& report) {
  Texts members;
  const auto add = [&](std::string_view key, const auto& value) {
    members.push_back(fmt::format("  \"{}\": {}", key, value));
  };
  add("device", json_string(model.device_name()));
  add("latency_ms", json_number(report.latency_ms));
  add("kernel_launches", report.stats.kernel_launches);
  add("graph_launches", report.stats.graph_launches);
  add("synchronizations", report.stats.synchronizations);
  add("allocations", report.stats.allocations);
  add("host_to_device_bytes", report.stats.host_to_device_bytes);
  add("device_to_host_bytes", report.stats.device_to_host_bytes);
  add("simulated", simulated_json(report.stats.simulated));
  if (!report.comparisons.empty()) add("comparisons", comparisons_json(report));
  if (!report.profile.empty()) add("profile", profile_json(model, report.profile));
  return "{\n" + join(members, ",\n") + "\n}\n";
}

}  // namespace graphc::cli
