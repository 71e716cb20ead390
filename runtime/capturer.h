// Captures a stage's device work as a CUDA graph, whose independent branches are parallel nodes.
#pragma once

#include <functional>
#include <vector>

#include "runtime/branches.h"
#include "runtime/launcher.h"

namespace graphc {

// The graph of what `enqueue` puts in `stream`. This and Capturer need the context to be current.
Gpu::Owned<CUgraphExec> capture_graph(const Gpu& gpu, CUstream stream,
                                      const std::function<void()>& enqueue);

class Capturer {
 public:
  Capturer(const Gpu* gpu, Launcher& launcher, int lanes)
      : gpu_(gpu), launcher_(launcher), lanes_(lanes) {}

  Gpu::Owned<CUgraphExec> capture(const Operations& operations);

 private:
  void enqueue(const Operations& operations, const std::vector<LanePlace>& places, int lanes);

  const Gpu* gpu_;
  Launcher& launcher_;
  int lanes_;
  std::vector<Gpu::Owned<CUstream>> streams_;  // one for each lane; they never run anything
  std::vector<Gpu::Owned<CUevent>> events_;    // each capture uses them anew
};

}  // namespace graphc
