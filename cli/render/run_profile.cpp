#include "cli/render/run_profile.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "cli/render/table.h"
#include "core/support/error.h"

namespace graphc::cli {
namespace {

using Texts = std::vector<std::string>;

constexpr size_t kNodesWidth = 60;

Texts simulated_cells(const std::optional<SimulatedCounts>& counts) {
  if (!counts) return {"on host", "", "", "", "", ""};
  return {format_bytes(static_cast<int64_t>(counts->global_load_bytes)),
          format_bytes(static_cast<int64_t>(counts->global_store_bytes)),
          format_count(counts->tensor_core_flops),
          format_count(counts->scalar_flops),
          fmt::format("{:.2f}", counts->sector_efficiency()),
          fmt::format("{:.2f}", counts->bank_conflict_factor())};
}

Texts timed_cells(const LaunchTotal& total, double whole_run) {
  const double time = *total.milliseconds;
  const auto rate = [&](int64_t count) {
    return time > 0 ? fmt::format("{:.1f}", static_cast<double>(count) / time / 1e6) : "";
  };
  return {fmt::format("{:.3f}", time),
          fmt::format("{:.1f}%", whole_run > 0 ? time / whole_run * 100 : 0), rate(total.bytes),
          rate(total.operations)};
}

}  // namespace

std::vector<LaunchTotal> totals_by_cost(std::span<const LaunchProfile> launches) {
  std::map<std::pair<int, int>, LaunchTotal> sums;
  for (const LaunchProfile& launch : launches) {
    LaunchTotal& sum = sums[{launch.kernel, launch.variant}];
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
  std::vector<LaunchTotal> totals;
  totals.reserve(sums.size());
  for (const auto& [key, sum] : sums) totals.push_back(sum);
  const auto cost = [](const LaunchTotal& total) {
    const SimulatedCounts counts = total.simulated.value_or(SimulatedCounts{});
    return std::tuple(counts.global_load_bytes + counts.global_store_bytes, total.milliseconds);
  };
  std::stable_sort(totals.begin(), totals.end(),
                   [&](const LaunchTotal& a, const LaunchTotal& b) { return cost(a) > cost(b); });
  return totals;
}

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
  for (const LaunchTotal& total : totals_by_cost(launches)) {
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

}  // namespace graphc::cli
