// Chooses how each input and output gets between the caller's memory and the kernels.
#pragma once

#include <vector>

#include "core/artifact/memory_plan.h"
#include "runtime/execute/stage.h"

namespace graphc {

struct Route {
  enum class Kind : uint8_t {
    kThroughHost,   // by the host's arena, and the program's own copy to or from the device
    kThroughArena,  // by the device's arena alone
    kInPlace,       // kernels use the caller's memory
  };

  Kind kind = Kind::kThroughHost;
  Device device = Device::kHost;  // on which the program finds the input or leaves the output
  Address address = 0;            // for kInPlace

  bool operator==(const Route&) const = default;
};

using Routes = std::vector<Route>;  // by port

// A CUDA graph holds its addresses, so each placing of the caller's tensors needs its own. This
// many are made for one set of shapes, which covers double buffering and a caching allocator's
// cycles. After that, a tensor that moves is copied instead, until it has come to rest.
inline constexpr size_t kMostPlacings = 4;
inline constexpr int kRunsToRest = 32;

// For one set of input shapes.
class Router {
 public:
  // `grows` says which ports change their size from step to step, and may be empty.
  explicit Router(std::vector<bool> grows = {}) : grows_(std::move(grows)) {}

  // `given` is the caller's memory for each port, written for an output. An output that stays in
  // the session has only its device. `target` is where the model's kernels can work in place.
  const Routes& choose(const FlatProgram& program, const MemoryPlan& plan,
                       const std::vector<MemoryRegion>& given, Device target);

 private:
  void copy_what_moves();

  std::vector<bool> grows_;
  std::vector<MemoryRegion> given_;
  Routes direct_;    // the best routes for `given_`
  Routes previous_;  // the same for the run before
  Routes chosen_;
  std::vector<Routes> placings_;
  std::vector<int> unrest_;  // the runs for which each port is still to be copied
};

}  // namespace graphc
