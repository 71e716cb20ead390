// Entry points for streams, events and graphs.
#include "runtime/sim/driver/device.h"

using namespace graphc::sim;

namespace {

void require_finished(bool finished) {
  if (!finished) throw Failure(CUDA_ERROR_NOT_READY, "the work has not finished");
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
    device.streams.enqueue(stream, [=] { function(argument); });
  });
}

CUresult cuEventCreate(CUevent* event, unsigned int /*flags*/) {
  return driver_call(__func__, [&](Device& device) {
    CUevent& result = out(event);
    result = device.streams.create_event();
  });
}

CUresult cuEventDestroy(CUevent event) {
  return driver_call(__func__, [&](Device& device) { device.streams.destroy_event(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return driver_call(__func__, [&](Device& device) { device.streams.record(event, stream); });
}

// In a capture, an external record is a node that marks a time, and no dependency.
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned int flags) {
  return driver_call(__func__, [&](Device& device) {
    if (flags == CU_EVENT_RECORD_DEFAULT) return device.streams.record(event, stream);
    if (device.streams.capture_status(stream) == CU_STREAM_CAPTURE_STATUS_NONE) {
      throw Failure(CUDA_ERROR_ILLEGAL_STATE, "only a capturing stream takes an external record");
    }
    device.streams.query(event);
    device.streams.enqueue(stream, [] {});
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return driver_call(__func__, [&](Device& device) { device.streams.synchronize(event); });
}

CUresult cuEventQuery(CUevent event) {
  return driver_call(__func__,
                     [&](Device& device) { require_finished(device.streams.query(event)); });
}

CUresult cuEventElapsedTime(float* /*milliseconds*/, CUevent /*start*/, CUevent /*end*/) {
  return driver_call(__func__, [](Device&) {
    throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator never reports a time");
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return driver_call(__func__, [&](Device& device) { device.streams.begin_capture(stream, mode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return driver_call(__func__, [&](Device& device) {
    out(graph) = nullptr;
    *graph = device.graphs.add(std::make_shared<Graph>(device.streams.end_capture(stream)));
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return driver_call(__func__,
                     [&](Device& device) { out(status) = device.streams.capture_status(stream); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return driver_call(__func__, [&](Device& device) {
    CUgraphExec& result = out(executable);
    result = device.executable_graphs.add(device.graphs[graph]);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return driver_call(__func__, [&](Device& device) {
    if (device.streams.capture_status(stream) != CU_STREAM_CAPTURE_STATUS_NONE) {
      throw Failure(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph launch cannot be captured");
    }
    device.streams.enqueue(stream, [graph = device.executable_graphs[executable]] {
      for (const Action& action : *graph) action();
    });
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return driver_call(__func__, [&](Device& device) { device.graphs.remove(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return driver_call(__func__,
                     [&](Device& device) { device.executable_graphs.remove(executable); });
}
