// A run, once every size and address is known. The interpreter makes stages; the executor runs
// them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/size/size.h"
#include "core/target/device.h"
#include "runtime/model/memory.h"

namespace graphc {

class StageGraph;

struct MemoryRegion {
  Address address = 0;
  int64_t bytes = 0;
  Device device = Device::kCuda;
  bool written = false;
  int port = -1;  // if it lies in the caller's memory for that input or output
  bool is_state = false;

  bool operator==(const MemoryRegion&) const = default;
};

inline bool conflict(const MemoryRegion& a, const MemoryRegion& b) {
  return (a.written || b.written) && a.device == b.device && a.bytes > 0 && b.bytes > 0 &&
         a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

struct Operation {
  enum class Kind : uint8_t {
    kLaunch,
    kCopy,  // from regions[0] to regions[1]
    kPlugin,
    kMarkUninitialized,  // tells the simulator that regions[0] holds a new buffer
  };

  Kind kind = Kind::kLaunch;
  int instruction = 0;  // of a launch, a plugin call or a copy that is resized
  int kernel = 0;
  int variant = 0;
  bool changes_state = false;
  bool is_resized = false;  // on the host: a replay works out its sizes again
  int64_t blocks = 0;
  std::vector<MemoryRegion> regions;
  // A kernel's sizes, its divisors and the sizes of its tensor maps, or the shapes of a plugin's
  // tensors in a row.
  std::vector<int64_t> sizes;
  // Of a launch, in a run that is stepped through.
  std::shared_ptr<const SizeBindings> bindings;

  bool operator==(const Operation&) const = default;
};

using Operations = std::vector<Operation>;

// The host does its part, then the device does its part as one CUDA graph, and the host waits.
struct RunStage {
  Operations host;
  Operations device;
  int end = 0;                              // the instruction at which the stage stopped
  std::shared_ptr<const StageGraph> graph;  // of `device`; if null, that is launched one by one
  bool is_last = false;                     // so the host has no need to wait
};

}  // namespace graphc
