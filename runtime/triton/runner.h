// Makes one run of several requests: joins their inputs, and parts the outputs among their
// responses. Tensors go straight between the server's memory and the instance's device.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "runtime/triton/request.h"
#include "runtime/triton/served_model.h"

namespace graphc::triton {

// Requests that can share a run. Without batches, there is one.
using Batch = std::span<Request* const>;

class Runner {
 public:
  Runner(const ServedModel& served, Placement placement, InstanceMetrics& metrics);

  api::Session make_session() const;
  // Fills the responses, and sends none. A request that cannot take its outputs fails alone. If
  // this throws, the requests are as they were.
  Times run(api::Session& session, Batch batch);

 private:
  void set_input(api::Session& session, Batch batch, size_t position);
  const api::Buffer& room_for(const Port& input, GraphcMemory memory, size_t bytes);
  Dims shape_for_server(const Port& port, const GraphcTensor& output, int64_t rows) const;
  void deliver(const api::Session& session, Request& request, int64_t first_row, int64_t all_rows);
  void start_copy(const Piece& to, const Piece& from);
  int32_t gpu_of(GraphcMemory memory) const;

  const ServedModel& served_;
  Placement placement_;
  InstanceMetrics& metrics_;
  std::vector<std::array<std::optional<api::Buffer>, 2>> rooms_;  // by input and GraphcMemory
  api::Copier copier_;
};

int64_t rows_of(Batch batch);

}  // namespace graphc::triton
