#include "runtime/triton/instance.h"

#include <algorithm>

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

void answer_with(Request& request, const std::exception& error) noexcept {
  request.fail(error);
  request.answer({});
}

}  // namespace

Instance::Instance(TRITONBACKEND_ModelInstance* handle, const ServedModel& served,
                   Placement placement, const MetricFamilies& families)
    : handle_(handle),
      served_(served),
      metrics_(families, placement.labels),
      runner_(served, std::move(placement), metrics_) {
  if (served.signature().has_states) {
    sequences_.emplace(
        *served.settings().sequences, [this] { return runner_.make_session(); }, metrics_);
  } else {
    session_ = runner_.make_session();
  }
}

void Instance::execute(std::span<TRITONBACKEND_Request* const> handles) {
  std::vector<Request> requests;
  requests.reserve(handles.size());
  for (TRITONBACKEND_Request* handle : handles) requests.emplace_back(handle_, handle);
  try {
    for (Request& request : requests) {
      if (request.is_filler()) {
        request.answer({});
      } else if (sequences_) {
        run_step(request);
      }
    }
    if (session_) run_in_batches(requests);
  } catch (const std::exception& error) {
    for (Request& request : requests) answer_with(request, error);
  }
}

// Rows of different lengths cannot be padded without knowing the model, so each shape has a run.
void Instance::run_in_batches(std::vector<Request>& requests) {
  const bool is_batched = served_.settings().is_batched;
  std::vector<std::vector<Request*>> batches;
  for (Request& request : requests) {
    if (request.is_answered()) continue;
    try {
      request.read(served_.signature(), is_batched);
    } catch (const std::exception& error) {
      answer_with(request, error);
      continue;
    }
    const auto found = std::ranges::find_if(batches, [&](const std::vector<Request*>& batch) {
      return is_batched && request.can_share_a_run_with(*batch[0]);
    });
    (found != batches.end() ? *found : batches.emplace_back()).push_back(&request);
  }
  for (const std::vector<Request*>& batch : batches) run_or_halve(batch);
}

// Only a run finds bad data, such as an index out of range, and it cannot say whose it is.
void Instance::run_or_halve(Batch batch) {
  try {
    const Times times = runner_.run(*session_, batch);
    for (const GraphcMemory memory : {GRAPHC_MEMORY_HOST, GRAPHC_MEMORY_DEVICE}) {
      metrics_.memory[memory].set(session_->memory(memory));
    }
    return answer(batch, times);
  } catch (const std::exception& error) {
    if (batch.size() == 1 || ServingError::from(error).code() == ErrorCode::kInternal) {
      for (Request* request : batch) answer_with(*request, error);
      return;
    }
  }
  metrics_.splits.add(1);
  run_or_halve(batch.first(batch.size() / 2));
  run_or_halve(batch.subspan(batch.size() / 2));
}

void Instance::run_step(Request& request) {
  const std::array batch = {&request};
  try {
    Request::Step step = request.step();
    if (step.sequence.empty()) step.starts = step.ends = true;  // the server's warm-up
    Times times;
    sequences_->step(step, [&](api::Session& session) {
      request.read(served_.signature(), served_.settings().is_batched);
      times = runner_.run(session, batch);
      return !request.has_failed();
    });
    answer(batch, times);
  } catch (const std::exception& error) {
    answer_with(request, error);
  }
}

void Instance::answer(Batch batch, const Times& times) {
  log_if_failed(TRITONBACKEND_ModelInstanceReportBatchStatistics(
      handle_, rows_of(batch), times.start, times.run_start, times.run_end, times.end));
  for (Request* request : batch) request->answer(times);
}

}  // namespace graphc::triton
