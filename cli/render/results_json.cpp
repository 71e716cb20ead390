#include "cli/render/results_json.h"

#include "cli/render/json_output.h"
#include "cli/render/run_profile.h"
#include "cli/render/run_report.h"
#include "cli/trials/tuner.h"

namespace graphc::cli {
namespace {

Json simulated_json(const std::optional<SimulatedCounts>& counts) {
  if (!counts) return nullptr;
  return {{"global_load_bytes", counts->global_load_bytes},
          {"global_store_bytes", counts->global_store_bytes},
          {"tensor_core_flops", counts->tensor_core_flops},
          {"scalar_flops", counts->scalar_flops},
          {"sector_efficiency", counts->sector_efficiency()},
          {"bank_conflict_factor", counts->bank_conflict_factor()},
          {"contractible_launches", counts->contractible_launches}};
}

// Adds the members that the profile and the trace have in common.
Json with_figures(Json object, const manifest::Kernel& kernel, const LaunchProfile& launch) {
  object["schedule"] = kernel.variants[launch.variant].schedule;
  object["bytes"] = launch.bytes;
  object["operations"] = launch.operations;
  object["simulated"] = simulated_json(launch.simulated);
  object["nodes"] = kernel.nodes;
  return object;
}

Json profile_json(const Model& model, std::span<const LaunchProfile> launches) {
  return list_of(totals_by_cost(launches), [&](const LaunchTotal& total) {
    const manifest::Kernel& kernel = model.manifest().kernels[total.kernel];
    return with_figures({{"name", kernel.name},
                         {"device", to_string(kernel.device)},
                         {"launches", total.launches},
                         {"milliseconds", or_null(total.milliseconds)}},
                        kernel, total);
  });
}

Json comparisons_json(const RunReport& report) {
  auto output = report.outputs.begin();
  return list_of(report.comparisons, [&](const Comparison& comparison) -> Json {
    return {{"name", (output++)->name},
            {"matches", comparison.matches},
            {"error", comparison.error},
            {"summary", comparison.summary}};
  });
}

Json trace_label(std::string_view what, int track, std::string_view name) {
  return {{"ph", "M"}, {"name", what}, {"pid", 0}, {"tid", track}, {"args", {{"name", name}}}};
}

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json trial_json(const Trial& trial) {
  return {{"schedule", trial.schedule},
          {"cost", trial.rejection.empty() ? Json(trial.cost) : Json()},
          {"rejection", text_or_null(trial.rejection)}};
}

Json tuned_kernel_json(const TunedKernel& kernel) {
  Json sizes = Json::object();
  for (const auto& [name, value] : kernel.site.sizes) sizes[name] = value;
  return {{"name", kernel.name},
          {"sizes", std::move(sizes)},
          {"launches", kernel.site.launches},
          {"winner", kernel.winner},
          {"trials", list_of(kernel.trials, trial_json)}};
}

const char* kind_name(ExitStatus status) {
  if (status == ExitStatus::kBadInput) return "input";
  return status == ExitStatus::kEnvironment ? "machine" : "internal";
}

}  // namespace

std::string run_json(const Model& model, const RunReport& report) {
  const RunStats& stats = report.stats;
  Json object = {{"device", model.device_name()},
                 {"latency_ms", or_null(report.latency_ms)},
                 {"kernel_launches", stats.kernel_launches},
                 {"graph_launches", stats.graph_launches},
                 {"graph_captures", stats.graph_captures},
                 {"synchronizations", stats.synchronizations},
                 {"allocations", stats.allocations},
                 {"host_to_device_bytes", stats.host_to_device_bytes},
                 {"device_to_host_bytes", stats.device_to_host_bytes},
                 {"device_to_device_bytes", stats.device_to_device_bytes},
                 {"simulated", simulated_json(stats.simulated)}};
  if (!report.comparisons.empty()) object["comparisons"] = comparisons_json(report);
  if (report.profile) object["profile"] = profile_json(model, *report.profile);
  return text_of(object);
}

std::string chrome_trace(const Model& model, std::span<const LaunchProfile> launches) {
  const bool simulated = model.device_name() == "sim";
  const std::string title = simulated
                                ? "simulator, not a time: 1 us stands for 1,000 warp instructions"
                            : model.gpu() != nullptr ? model.gpu()->name()
                                                     : "CPU";
  Json events = Json::array({trace_label("process_name", 0, title)});
  for (const Device device : {Device::kCuda, Device::kHost}) {
    events.push_back(trace_label("thread_name", static_cast<int>(device), to_string(device)));
  }
  double start = 0;
  for (const LaunchProfile& launch : launches) {
    const manifest::Kernel& kernel = model.manifest().kernels[launch.kernel];
    const uint64_t instructions = launch.simulated ? launch.simulated->warp_instructions : 0;
    const double length =
        simulated ? static_cast<double>(instructions) / 1e3 : *launch.milliseconds * 1e3;
    events.push_back({{"ph", "X"},
                      {"name", kernel.name},
                      {"pid", 0},
                      {"tid", static_cast<int>(kernel.device)},
                      {"ts", start},
                      {"dur", length},
                      {"args", with_figures({{"blocks", launch.blocks}}, kernel, launch)}});
    start += length;
  }
  return text_of({{"traceEvents", std::move(events)}});
}

std::string tuning_json(const Tuning& tuning) {
  return text_of({{"gpu", tuning.gpu},
                  {"unit", tuning.simulated ? "warp_instructions" : "milliseconds"},
                  {"kernels", list_of(tuning.kernels, tuned_kernel_json)}});
}

std::string operators_json(const std::vector<std::string>& onnx,
                           const std::vector<std::string>& pytorch) {
  return text_of({{"onnx", onnx}, {"pytorch", pytorch}});
}

std::string diagnostic_json(const Diagnostic& diagnostic, const std::string& message) {
  return text_of({{"kind", kind_name(diagnostic.kind)},
                  {"context", text_or_null(diagnostic.context)},
                  {"node", text_or_null(diagnostic.node)},
                  {"cause", diagnostic.cause},
                  {"way_out", text_or_null(diagnostic.way_out)},
                  {"message", message}},
                 kOneLine, /*only_ascii=*/true);
}

}  // namespace graphc::cli
