#include "cli/render/run_profile.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "cli/render/run_json.h"
#include "cli/render/table.h"

namespace graphc::cli {
namespace {

constexpr size_t kNodesWidth = 60;

// The launches of one variant of a kernel.
struct Total : LaunchProfile {
  int64_t launches = 0;
};

std::vector<Total> totals_by_cost(std::span<const LaunchProfile> launches) {
  std::map<std::pair<int, int>, Total> sums;
  for (const LaunchProfile& launch : launches) {
    Total& sum = sums[{launch.kernel, launch.variant}];
    sum.kernel = launch.kernel;
    sum.variant = launch.variant;
    ++sum.launches;
    sum.bytes += launch.bytes;
    sum.operations += launch.operations;
    if (launch.milliseconds) sum.milliseconds = sum.milliseconds.value_or(0) + *launch.milliseconds;
    if (!launch.simulated) continue;
    if (!sum.simulated) sum.simulated = SimulatedCounts{};
    sum.simulated->add_difference(*launch.simulated, {});
  }
  std::vector<Total> totals;
  totals.reserve(sums.size());
  for (const auto& [key, sum] : sums) totals.push_back(sum);
  const auto cost = [](const Total& total) {
    const SimulatedCounts counts = total.simulated.value_or(SimulatedCounts{});
    return std::tuple(counts.global_load_bytes + counts.global_store_bytes, total.milliseconds);
  };
  std::stable_sort(totals.begin(), totals.end(),
                   [&](const Total& a, const Total& b) { return cost(a) > cost(b); });
  return totals;
}

Texts simulated_cells(const std::optional<SimulatedCounts>& counts) {
  if (!counts) return {"on host", "", "", "", "", ""};
  return {format_bytes(static_cast<int64_t>(counts->global_load_bytes)),
          format_bytes(static_cast<int64_t>(counts->global_store_bytes)),
          format_count(counts->tensor_core_flops),
          format_count(counts->scalar_flops),
          fmt::format("{:.2f}", counts->sector_efficiency()),
          fmt::format("{:.2f}", counts->bank_conflict_factor())};
}

Texts timed_cells(const Total& total, double whole_run) {
  const double time = *total.milliseconds;
  const auto rate = [&](int64_t count) {
    return time > 0 ? fmt::format("{:.1f}", static_cast<double>(count) / time / 1e6) : "";
  };
  return {fmt::format("{:.3f}", time),
          fmt::format("{:.1f}%", whole_run > 0 ? time / whole_run * 100 : 0), rate(total.bytes),
          rate(total.operations)};
}

// The members that the profile and the trace have in common.
std::string figures_json(const manifest::Kernel& kernel, const LaunchProfile& launch) {
  return fmt::format(
      R"("schedule": {}, "bytes": {}, "operations": {}, "simulated": {}, "nodes": {})",
      json_string(kernel.variants[launch.variant].schedule), launch.bytes, launch.operations,
      simulated_json(launch.simulated), json(kernel.nodes));
}

std::string trace_label(std::string_view what, int track, std::string_view name) {
  return fmt::format(R"({{"ph": "M", "name": "{}", "pid": 0, "tid": {}, "args": {{"name": {}}}}})",
                     what, track, json_string(name));
}

}  // namespace

std::string profile_table(const Model& model, std::span<const LaunchProfile> launches) {
  const bool simulated = model.device_name() == "sim";
  Texts headings = {"kernel", ">launches", ">bytes", ">operations"};
  const Texts more = simulated ? Texts{">loaded",       ">stored",  ">tensor flops",
                                       ">scalar flops", ">sectors", ">conflicts"}
                               : Texts{">ms", ">share", ">GB/s", ">Gop/s"};
  headings.insert(headings.end(), more.begin(), more.end());
  Table table(headings);
  double whole_run = 0;
  for (const LaunchProfile& launch : launches) whole_run += launch.milliseconds.value_or(0);
  for (const Total& total : totals_by_cost(launches)) {
    const manifest::Kernel& kernel = model.manifest().kernels[total.kernel];
    Texts row = {kernel.name, format_count(total.launches), format_bytes(total.bytes),
                 format_count(total.operations)};
    const Texts cells =
        simulated ? simulated_cells(total.simulated) : timed_cells(total, whole_run);
    row.insert(row.end(), cells.begin(), cells.end());
    table.add_row(std::move(row));
    table.add_detail("nodes", summarize(kernel.nodes, kNodesWidth));
    table.add_detail("schedule", kernel.variants[total.variant].schedule);
  }
  return table.render();
}

std::string profile_json(const Model& model, std::span<const LaunchProfile> launches) {
  Texts items;
  for (const Total& total : totals_by_cost(launches)) {
    const manifest::Kernel& kernel = model.manifest().kernels[total.kernel];
    items.push_back(
        fmt::format(R"({{"name": {}, "device": "{}", "launches": {}, "milliseconds": {}, {}}})",
                    json_string(kernel.name), to_string(kernel.device), total.launches,
                    json_number(total.milliseconds), figures_json(kernel, total)));
  }
  return json_list(items);
}

std::string chrome_trace(const Model& model, std::span<const LaunchProfile> launches) {
  const bool simulated = model.device_name() == "sim";
  const std::string title = simulated
                                ? "simulator, not a time: 1 us stands for 1,000 warp instructions"
                            : model.gpu() != nullptr ? model.gpu()->name()
                                                     : "CPU";
  Texts events = {trace_label("process_name", 0, title)};
  for (const Device device : {Device::kCuda, Device::kHost}) {
    events.push_back(trace_label("thread_name", static_cast<int>(device), to_string(device)));
  }
  double start = 0;
  for (const LaunchProfile& launch : launches) {
    const manifest::Kernel& kernel = model.manifest().kernels[launch.kernel];
    const uint64_t instructions = launch.simulated ? launch.simulated->warp_instructions : 0;
    const double length =
        simulated ? static_cast<double>(instructions) / 1e3 : *launch.milliseconds * 1e3;
    events.push_back(
        fmt::format(R"({{"ph": "X", "name": {}, "pid": 0, "tid": {}, "ts": {}, "dur": {}, )"
                    R"("args": {{"blocks": {}, {}}}}})",
                    json_string(kernel.name), static_cast<int>(kernel.device), json_number(start),
                    json_number(length), launch.blocks, figures_json(kernel, launch)));
    start += length;
  }
  return "{\n  \"traceEvents\": " + json_list(events) + "\n}\n";
}

}  // namespace graphc::cli
