#include "runtime/triton/metrics.h"

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

MetricFamily make_family(MetricKind kind, const char* name, const char* help) {
  TRITONSERVER_MetricFamily* family = nullptr;
  if (!succeeded(TRITONSERVER_MetricFamilyNew(&family, kind, name, help))) return nullptr;
  return {family, [](auto* owned) { log_if_failed(TRITONSERVER_MetricFamilyDelete(owned)); }};
}

MetricFamily counters(const char* name, const char* help) {
  return make_family(MetricKind::kCounter, name, help);
}

MetricFamily gauges(const char* name, const char* help) {
  return make_family(MetricKind::kGauge, name, help);
}

}  // namespace

MetricFamilies::MetricFamilies()
    : launches(counters("graphc_kernel_launches_total", "Kernels launched")),
      captures(counters("graphc_graph_captures_total", "CUDA graphs built")),
      copies(counters("graphc_copied_bytes_total", "Bytes copied to, from and among GPUs")),
      splits(counters("graphc_batch_splits_total", "Batches that failed and were halved")),
      memory(gauges("graphc_session_bytes", "Memory for intermediates, outputs and states")),
      sequences(gauges("graphc_sequences", "Sequences that hold states")),
      timeouts(counters("graphc_sequence_timeouts_total", "Sequences freed for being idle")) {}

Metric::Metric(const MetricFamily& family, Labels labels, const Labels& more) {
  if (!family) return;
  labels.insert(labels.end(), more.begin(), more.end());
  std::vector<std::shared_ptr<TRITONSERVER_Parameter>> owners;
  std::vector<const TRITONSERVER_Parameter*> parameters;
  for (const auto& [key, value] : labels) {
    owners.emplace_back(TRITONSERVER_ParameterNew(key, ParameterType::kString, value.c_str()),
                        TRITONSERVER_ParameterDelete);
    parameters.push_back(owners.back().get());
  }
  TRITONSERVER_Metric* metric = nullptr;
  require(TRITONSERVER_MetricNew(&metric, family.get(), parameters.data(), parameters.size()));
  handle_ = {metric, [family](auto* owned) { log_if_failed(TRITONSERVER_MetricDelete(owned)); }};
}

void Metric::add(int64_t amount) noexcept {
  if (!handle_ || amount == 0) return;
  log_if_failed(TRITONSERVER_MetricIncrement(handle_.get(), static_cast<double>(amount)));
}

InstanceMetrics::InstanceMetrics(const MetricFamilies& families, const Labels& labels)
    : launches(families.launches, labels),
      captures(families.captures, labels),
      splits(families.splits, labels),
      sequences(families.sequences, labels),
      timeouts(families.timeouts, labels),
      to_device(families.copies, labels, {{"route", "host_to_device"}}),
      to_host(families.copies, labels, {{"route", "device_to_host"}}),
      within_device(families.copies, labels, {{"route", "within_device"}}),
      between_devices(families.copies, labels, {{"route", "between_devices"}}),
      memory{Metric(families.memory, labels, {{"memory", "host"}}),
             Metric(families.memory, labels, {{"memory", "device"}})} {}

void InstanceMetrics::count_run(const GraphcRunStats& stats) {
  launches.add(stats.kernel_launches);
  captures.add(stats.graph_captures);
  to_device.add(stats.host_to_device_bytes);
  to_host.add(stats.device_to_host_bytes);
  within_device.add(stats.device_to_device_bytes);
}

void InstanceMetrics::count_copy(int32_t to, int32_t from, size_t bytes) {
  const auto amount = static_cast<int64_t>(bytes);
  if (from == GRAPHC_HOST) {
    if (to != GRAPHC_HOST) to_device.add(amount);
  } else if (to == GRAPHC_HOST) {
    to_host.add(amount);
  } else {
    (to == from ? within_device : between_devices).add(amount);
  }
}

}  // namespace graphc::triton
