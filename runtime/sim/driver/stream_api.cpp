// Entry points for streams, events and capture.
#include "runtime/sim/driver/device.h"
#include "runtime/sim/driver/persona.h"

using graphc::CudaRelease;
using namespace graphc::sim;

namespace {

void require_finished(bool finished) {
  if (!finished) throw Failure(CUDA_ERROR_NOT_READY, "the work has not finished");
}

CUresult elapsed_time(const char* name, CudaRelease since, float* milliseconds, CUevent start,
                      CUevent end) {
  return driver_call(name, [&](Device& device) {
    device.require_release(since);
    const float stand_in = persona::elapsed_milliseconds();
    device.streams.require_time(start);
    device.streams.require_time(end);
    out(milliseconds) = stand_in;
  });
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned int flags) {
  return driver_call(__func__, [&](Device& device) {
    CUstream& result = out(stream);
    if (flags > CU_STREAM_NON_BLOCKING) throw Failure(CUDA_ERROR_INVALID_VALUE, "unknown flags");
    result = device.streams.create_stream(flags != CU_STREAM_NON_BLOCKING);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return driver_call(__func__, [&](Device& device) { device.streams.destroy_stream(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return driver_call(__func__, [&](Device& device) { device.streams.synchronize(stream); });
}

CUresult cuStreamQuery(CUstream stream) {
  return driver_call(__func__,
                     [&](Device& device) { require_finished(device.streams.query(stream)); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags) {
  return driver_call(__func__, [&](Device& device) {
    if (flags != 0) throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the flags must be 0");
    device.streams.wait(stream, event);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  return driver_call(__func__, [&](Device& device) {
    out(function);
    device.streams.enqueue(stream, {[=] { function(argument); }});
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int flags) {
  return driver_call(__func__, [&](Device& device) {
    CUevent& result = out(event);
    result = device.streams.create_event((flags & CU_EVENT_DISABLE_TIMING) == 0);
  });
}

CUresult cuEventDestroy(CUevent event) {
  return driver_call(__func__, [&](Device& device) { device.streams.destroy_event(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return driver_call(__func__, [&](Device& device) { device.streams.record(event, stream); });
}

CUresult cuEventSynchronize(CUevent event) {
  return driver_call(__func__, [&](Device& device) { device.streams.synchronize(event); });
}

CUresult cuEventQuery(CUevent event) {
  return driver_call(__func__,
                     [&](Device& device) { require_finished(device.streams.query(event)); });
}

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(__func__, {}, milliseconds, start, end);
}

extern "C" CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return elapsed_time(__func__, {12, 8}, milliseconds, start, end);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return driver_call(__func__, Needs::kInitialization,
                     [&](Device&) { std::swap(out(mode), thread_capture_mode()); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return driver_call(__func__, [&](Device& device) { device.streams.begin_capture(stream, mode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return driver_call(__func__, [&](Device& device) {
    out(graph) = nullptr;
    *graph = device.graphs.add({device.streams.end_capture(stream)});
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return driver_call(__func__,
                     [&](Device& device) { out(status) = device.streams.capture_status(stream); });
}
