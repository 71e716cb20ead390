#include "runtime/sim/driver/streams.h"

#include <algorithm>

namespace graphc::sim {
namespace {

bool is_null(CUstream handle) {
  return handle == nullptr || handle == CU_STREAM_LEGACY;
}

void also_after(std::vector<WorkId>& after, const std::vector<WorkId>& more) {
  for (const WorkId id : more) {
    if (std::find(after.begin(), after.end(), id) == after.end()) after.push_back(id);
  }
}

[[noreturn]] void report_invalidated() {
  throw Failure(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture");
}

}  // namespace

CUstreamCaptureMode& thread_capture_mode() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

Streams::Stream& Streams::stream(CUstream handle) {
  return is_null(handle) ? null_stream_ : streams_[handle];
}

Streams::Position& Streams::position(CUstream handle) {
  Stream& self = stream(handle);
  if (is_null(handle)) {
    for (auto& [other_handle, other] : streams_.all()) {
      if (!other.blocking) continue;
      if (other.position.capture) {
        invalidate(*other.position.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                   "the null stream cannot be used while a blocking stream captures");
      }
      also_after(self.position.after, other.position.after);
    }
  } else if (self.position.capture) {
    if (self.position.capture->invalidated) report_invalidated();
  } else if (self.blocking) {
    also_after(self.position.after, null_stream_.position.after);
  }
  return self.position;
}

CUstream Streams::create_stream(bool blocking) {
  return streams_.add({.blocking = blocking});
}

void Streams::destroy_stream(CUstream handle) {
  const std::shared_ptr<Capture> capture = streams_[handle].position.capture;
  if (capture && capture->origin == handle) leave_capture(capture);
  streams_.remove(handle);
}

void Streams::enqueue(CUstream handle, Task task) {
  Position& at = position(handle);
  at.was_queried = false;
  if (task.touches.kind != Touches::Kind::kMark) at.latest = task.touches;
  if (at.capture) {
    at.capture->graph.push_back({std::move(task), at.after});
    at.after = {at.capture->graph.size()};
  } else {
    at.after = {work_.add(std::move(task.action), at.after)};
  }
}

void Streams::finish(std::vector<WorkId> work) {
  for (const WorkId id : work_.schedule(std::move(work))) {
    try {
      work_.take(id)();
    } catch (const Failure& failure) {
      // A bad value at this point is memory or code that was freed while work still needed it.
      const bool is_stale = failure.code() == CUDA_ERROR_INVALID_VALUE;
      fault_ =
          Failure(is_stale ? CUDA_ERROR_ILLEGAL_ADDRESS : failure.code(), "{}", failure.what());
      work_.clear();
      throw Failure(*fault_);
    }
  }
}

void Streams::invalidate(Capture& capture, CUresult code, std::string_view reason) {
  capture.invalidated = true;
  throw Failure(code, "{}", reason);
}

void Streams::require_uncaptured(Position& position, CUresult code) {
  if (position.capture) {
    invalidate(*position.capture, code, "captured work cannot be waited for or queried");
  }
}

bool Streams::query(Position& position) {
  if (work_.is_finished(position.after)) return true;
  if (!std::exchange(position.was_queried, true)) return false;
  finish(position.after);
  return true;
}

void Streams::synchronize(CUstream handle) {
  Position& at = position(handle);
  require_uncaptured(at, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  forbid_during_capture();
  finish(std::exchange(at.after, {}));
}

bool Streams::query(CUstream handle) {
  Position& at = position(handle);
  require_uncaptured(at, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return query(at);
}

void Streams::record(CUevent event, CUstream stream) {
  const Position& at = position(stream);
  events_[event].position = {at.after, at.capture};
  events_[event].was_recorded = true;
}

void Streams::wait(CUstream handle, CUevent event) {
  const Position& recorded = events_[event].position;
  Position& at = position(handle);
  if (recorded.capture && recorded.capture->ended) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "the event was recorded in a capture that has ended");
  }
  if (at.capture && at.capture != recorded.capture &&
      (recorded.capture || !recorded.after.empty())) {
    invalidate(
        *at.capture,
        recorded.capture ? CUDA_ERROR_STREAM_CAPTURE_MERGE : CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        "a capturing stream cannot wait for work outside its capture");
  }
  if (recorded.capture && !at.capture) {
    if (is_null(handle)) {
      invalidate(*recorded.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "the null stream cannot join a capture");
    }
    stream(handle).before_capture = std::exchange(at, {.capture = recorded.capture});
  }
  also_after(at.after, recorded.after);
}

void Streams::synchronize(CUevent handle) {
  require_uncaptured(events_[handle].position, CUDA_ERROR_CAPTURED_EVENT);
  forbid_during_capture();
  finish(events_[handle].position.after);
}

bool Streams::query(CUevent handle) {
  require_uncaptured(events_[handle].position, CUDA_ERROR_CAPTURED_EVENT);
  return query(events_[handle].position);
}

void Streams::require_time(CUevent handle) {
  const Event& event = events_[handle];
  if (!event.is_timed || !event.was_recorded) {
    throw Failure(CUDA_ERROR_INVALID_HANDLE, "the event keeps no time, or was never recorded");
  }
  if (!work_.is_finished(event.position.after)) {
    throw Failure(CUDA_ERROR_NOT_READY, "the event has not been reached");
  }
}

void Streams::begin_capture(CUstream handle, CUstreamCaptureMode mode) {
  if (is_null(handle)) {
    throw Failure(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the null stream cannot be captured");
  }
  Stream& self = streams_[handle];
  if (self.position.capture)
    throw Failure(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
  auto capture = std::make_shared<Capture>(
      Capture{.origin = handle, .mode = mode, .thread = std::this_thread::get_id()});
  self.before_capture = std::exchange(self.position, {.capture = std::move(capture)});
}

void Streams::leave_capture(const std::shared_ptr<Capture>& capture) {
  capture->ended = true;
  for (auto& [handle, each] : streams_.all()) {
    if (each.position.capture == capture) each.position = each.before_capture;
  }
}

Graph Streams::end_capture(CUstream handle) {
  const Position end = stream(handle).position;
  if (!end.capture) throw Failure(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  Capture& capture = *end.capture;
  if (capture.origin != handle) {
    invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
               "a capture must end on the stream that began it");
  }
  leave_capture(end.capture);
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
      capture.thread != std::this_thread::get_id()) {
    throw Failure(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                  "a capture must end on the thread that began it");
  }
  if (capture.invalidated) report_invalidated();
  std::vector<bool> is_awaited(capture.graph.size() + 1);
  for (const WorkId id : end.after) is_awaited[id] = true;
  for (WorkId id = capture.graph.size(); id > 0; --id) {
    if (!is_awaited[id]) {
      throw Failure(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                    "a forked stream has work that the capturing stream does not wait for");
    }
    for (const WorkId parent : capture.graph[id - 1].after) is_awaited[parent] = true;
  }
  check_for_races(capture.graph);
  return std::move(capture.graph);
}

CUstreamCaptureStatus Streams::capture_status(CUstream handle) {
  const std::shared_ptr<Capture>& capture = stream(handle).position.capture;
  if (!capture) return CU_STREAM_CAPTURE_STATUS_NONE;
  return capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                              : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

void Streams::forbid_during_capture() {
  const CUstreamCaptureMode own = thread_capture_mode();
  if (own == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (auto& [handle, each] : streams_.all()) {
    Capture* const capture = each.position.capture.get();
    if (capture == nullptr || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if ((capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && own == CU_STREAM_CAPTURE_MODE_GLOBAL) ||
        capture->thread == std::this_thread::get_id()) {
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "the call is not allowed while a stream captures");
    }
  }
}

void Streams::synchronize_context() {
  for (auto& [handle, each] : streams_.all()) {
    require_uncaptured(each.position, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  finish_all_work();
}

void Streams::destroy_all() {
  work_.clear();
  null_stream_ = {};
  streams_.all().clear();
  events_.all().clear();
}

}  // namespace graphc::sim
