#include "runtime/session/stopwatch.h"

#include <algorithm>

#include "runtime/execute/stage_graph.h"

namespace graphc {

std::optional<double> time_launch(const Gpu& gpu, Launcher& launcher, const Operation& launch,
                                  CUstream stream, int repeats, const Memory& sweep) {
  const Driver& driver = gpu.driver();
  std::vector<Gpu::Owned<CUevent>> events(2 * repeats);
  for (Gpu::Owned<CUevent>& event : events) event = gpu.make_event();
  StageGraph::Builder builder(gpu, launcher);
  for (int repeat = 0; repeat < repeats; ++repeat) {
    builder.add_clearing(sweep);
    builder.add_record(events[2 * repeat].get());
    builder.add({&launch, 1});
    builder.add_record(events[2 * repeat + 1].get());
  }
  const StageGraph graph = std::move(builder).finish();
  graph.launch(launcher, stream);
  GRAPHC_CUDA(driver, cuStreamSynchronize, stream);
  if (driver.is_simulator()) return std::nullopt;

  std::vector<float> times(repeats);
  for (int repeat = 0; repeat < repeats; ++repeat) {
    GRAPHC_CUDA(driver, elapsed_time, &times[repeat], events[2 * repeat].get(),
                events[2 * repeat + 1].get());
  }
  std::ranges::nth_element(times, times.begin() + repeats / 2);
  return times[repeats / 2];
}

}  // namespace graphc
