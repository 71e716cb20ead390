// The work that streams and graphs both take. Arguments are checked now, and memory and code are
// looked up each time that the task runs.
#pragma once

#include <optional>

#include "runtime/sim/driver/device.h"

namespace graphc::sim {

// What this thread has said of its next launch or node, through sim_api.h.
struct Declarations {
  struct Region {
    uint64_t address;
    uint64_t bytes;
    bool writable;
    std::string name;
  };

  // Leaves none. A call takes them first, so that they go even if it fails.
  static Declarations take();

  std::optional<std::vector<Region>> regions;
  std::vector<TouchedRange> marks;
};

Task kernel_task(Device& device, const CUDA_KERNEL_NODE_PARAMS& launch,
                 const Declarations& declared);
// The host's memory must be pinned.
Task upload_task(Device& device, CUdeviceptr to, const void* from, size_t bytes);
Task download_task(Device& device, void* to, CUdeviceptr from, size_t bytes, bool is_pinned);
Task copy_task(Device& target, CUdeviceptr to, Device& origin, CUdeviceptr from, size_t bytes);
// With the low `width` bytes of `value`.
Task fill_task(Device& device, CUdeviceptr to, uint32_t value, size_t width, size_t count);
// `task`, after the ranges have been made to read as never written.
Task after_marks(Device& device, std::vector<TouchedRange> marks, Task task);

// Throws if only the start of the range is.
bool is_pinned(const Device& device, const void* pointer, size_t bytes);

}  // namespace graphc::sim
