// One of a model's instances, which the server calls from one thread. It decides which requests
// share a run.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/triton/runner.h"
#include "runtime/triton/sequences.h"

namespace graphc::triton {

class Instance {
 public:
  Instance(TRITONBACKEND_ModelInstance* handle, const ServedModel& served, Placement placement,
           const MetricFamilies& families);

  // Answers and releases every request, or throws and leaves them all to the server.
  void execute(std::span<TRITONBACKEND_Request* const> handles);

 private:
  void run_in_batches(std::vector<Request>& requests);
  void run_or_halve(Batch batch);
  void run_step(Request& request);
  void answer(Batch batch, const Times& times);

  TRITONBACKEND_ModelInstance* handle_;
  const ServedModel& served_;
  InstanceMetrics metrics_;
  Runner runner_;
  // The first for an artifact without states, and the second for one with them.
  std::optional<api::Session> session_;
  std::optional<Sequences> sequences_;
};

}  // namespace graphc::triton
