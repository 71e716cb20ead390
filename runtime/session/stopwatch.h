// Times one launch on the device. The events and the launch are one CUDA graph, so the time that
// the host takes to issue them is left out. A library's call cuts the graph, as it does in a run,
// and its time includes that.
#pragma once

#include <optional>

#include "runtime/execute/launcher.h"

namespace graphc {

// Runs `launch` `repeats` times on `stream`, waits, and gives the median in milliseconds, or
// nothing on the simulator. `sweep`, if not empty, is filled before each, which empties the caches.
// Needs the context to be current.
std::optional<double> time_launch(const Gpu& gpu, Launcher& launcher, const Operation& launch,
                                  CUstream stream, int repeats = 1, const Memory& sweep = {});

}  // namespace graphc
