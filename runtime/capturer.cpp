#include "runtime/capturer.h"

#include <algorithm>

namespace graphc {

Gpu::Owned<CUgraphExec> capture_graph(const Gpu& gpu, CUstream stream,
                                      const std::function<void()>& enqueue) {
  const Driver& driver = gpu.driver();
  CUgraph graph = nullptr;
  GRAPHC_CUDA(driver, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    enqueue();
    GRAPHC_CUDA(driver, cuStreamEndCapture, stream, &graph);
    CUgraphExec instance = nullptr;
    GRAPHC_CUDA(driver, cuGraphInstantiateWithFlags, &instance, graph, 0);
    Gpu::Owned<CUgraphExec> owned = gpu.own(instance, driver.cuGraphExecDestroy);
    GRAPHC_CUDA(driver, cuGraphDestroy, graph);
    return owned;
  } catch (...) {
    // The streams are unusable until their capture has ended.
    if (graph == nullptr) driver.cuStreamEndCapture(stream, &graph);
    if (graph != nullptr) driver.cuGraphDestroy(graph);
    throw;
  }
}

Gpu::Owned<CUgraphExec> Capturer::capture(const Operations& operations) {
  const std::vector<LanePlace> places = assign_lanes(operations, lanes_);
  int lanes = 1;
  for (size_t index = 0; index < operations.size(); ++index) {
    launcher_.provide_for(operations[index], places[index].lane);
    lanes = std::max(lanes, places[index].lane + 1);
  }
  while (std::ssize(streams_) < lanes) streams_.push_back(gpu_->make_stream());

  return capture_graph(*gpu_, streams_[0].get(), [&] { enqueue(operations, places, lanes); });
}

// Forks the other lanes from the first, and joins them to it again.
void Capturer::enqueue(const Operations& operations, const std::vector<LanePlace>& places,
                       int lanes) {
  const Driver& driver = gpu_->driver();
  size_t marks = 0;
  const auto mark = [&](int lane) {
    if (marks == events_.size()) events_.push_back(gpu_->make_event(CU_EVENT_DISABLE_TIMING));
    CUevent event = events_[marks++].get();
    GRAPHC_CUDA(driver, cuEventRecord, event, streams_[lane].get());
    return event;
  };
  const auto wait = [&](int lane, CUevent event) {
    GRAPHC_CUDA(driver, cuStreamWaitEvent, streams_[lane].get(), event, 0);
  };
  for (int lane = 1; lane < lanes; ++lane) wait(lane, mark(0));
  std::vector<CUevent> finished(operations.size());
  std::vector<const Operation*> latest(lanes);
  for (size_t index = 0; index < operations.size(); ++index) {
    const LanePlace& place = places[index];
    for (const int earlier : place.waits) wait(place.lane, finished[earlier]);
    const Operation*& before = latest[place.lane];
    if (!place.waits.empty()) before = nullptr;
    launcher_.enqueue(operations[index], streams_[place.lane].get(), place.lane, before);
    // A GPU gets no marks, so they must not keep the simulator's kernels from starting early.
    if (operations[index].kind != Operation::Kind::kMarkUninitialized) before = &operations[index];
    if (place.is_awaited) finished[index] = mark(place.lane);
  }
  for (int lane = 1; lane < lanes; ++lane) wait(0, mark(lane));
}

}  // namespace graphc
