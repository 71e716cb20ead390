// What the backend adds to Triton's own metrics.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/include/graphc.h"
#include "runtime/triton/triton_api.h"

namespace graphc::triton {

// Null where the server keeps no metrics.
using MetricFamily = std::shared_ptr<TRITONSERVER_MetricFamily>;
using Labels = std::vector<std::pair<const char*, std::string>>;

// One set serves every model.
struct MetricFamilies {
  MetricFamilies();

  MetricFamily launches, captures, copies, splits, memory, sequences, timeouts;
};

// One owner's part of a value that all instances with the same labels share.
class Metric {
 public:
  Metric(const MetricFamily& family, Labels labels, const Labels& more = {});
  ~Metric() { set(0); }
  Metric(const Metric&) = delete;
  Metric& operator=(const Metric&) = delete;

  // For a counter, and for a gauge.
  void add(int64_t amount) noexcept;
  void set(int64_t level) noexcept { add(level - std::exchange(level_, level)); }

 private:
  std::shared_ptr<TRITONSERVER_Metric> handle_;
  int64_t level_ = 0;
};

struct InstanceMetrics {
  InstanceMetrics(const MetricFamilies& families, const Labels& labels);

  void count_run(const GraphcRunStats& stats);
  // Each end is a GPU's ordinal, or GRAPHC_HOST.
  void count_copy(int32_t to, int32_t from, size_t bytes);

  Metric launches, captures, splits, sequences, timeouts;
  Metric to_device, to_host, within_device, between_devices;
  std::array<Metric, 2> memory;  // by GraphcMemory
};

}  // namespace graphc::triton
