#include "runtime/stopwatch.h"

#include <algorithm>

namespace graphc {

std::optional<double> time_launch(const Gpu& gpu, Launcher& launcher, const Operation& launch,
                                  CUstream stream, int repeats, const Memory& sweep) {
  const Driver& driver = gpu.driver();
  std::vector<Gpu::Owned<CUevent>> events(2 * repeats);
  for (Gpu::Owned<CUevent>& event : events) event = gpu.make_event();
  const auto mark = [&](int event) {
    GRAPHC_CUDA(driver, cuEventRecordWithFlags, events[event].get(), stream,
                CU_EVENT_RECORD_EXTERNAL);
  };
  launcher.provide_for(launch, 0);
  launcher.scratch().zero_counters(stream);
  const Gpu::Owned<CUgraphExec> graph = capture_graph(gpu, stream, [&] {
    for (int repeat = 0; repeat < repeats; ++repeat) {
      if (sweep.bytes() > 0) {
        GRAPHC_CUDA(driver, cuMemsetD8Async, sweep.address(), 0, sweep.bytes(), stream);
      }
      mark(2 * repeat);
      launcher.enqueue(launch, stream);
      mark(2 * repeat + 1);
    }
  });
  GRAPHC_CUDA(driver, cuGraphLaunch, graph.get(), stream);
  GRAPHC_CUDA(driver, cuStreamSynchronize, stream);
  if (driver.is_simulator()) return std::nullopt;

  std::vector<float> times(repeats);
  for (int repeat = 0; repeat < repeats; ++repeat) {
    GRAPHC_CUDA(driver, cuEventElapsedTime, &times[repeat], events[2 * repeat].get(),
                events[2 * repeat + 1].get());
  }
  std::ranges::nth_element(times, times.begin() + repeats / 2);
  return times[repeats / 2];
}

}  // namespace graphc
