#include <algorithm>
#include <cstring>

#include "runtime/sim/driver/tasks.h"

namespace graphc::sim {
namespace {

Touches copying(uint64_t from, uint64_t to, uint64_t bytes) {
  return {"a copy", {{from, bytes, false}, {to, bytes, true}}};
}

void check_still_pinned(const Device& device, const void* pointer, size_t bytes) {
  if (device.memory.find_pinned(pointer, bytes) == nullptr) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "the pinned buffer of a copy has been freed");
  }
}

template <typename Element>
void fill(const Region& region, uint32_t value) {
  std::fill_n(reinterpret_cast<Element*>(region.data), region.bytes / sizeof(Element), value);
}

}  // namespace

bool is_pinned(const Device& device, const void* pointer, size_t bytes) {
  out(static_cast<const char*>(pointer));
  if (device.memory.find_pinned(pointer, bytes) != nullptr) return true;
  if (device.memory.find_pinned(pointer, 1) != nullptr) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "the copy runs past the end of its pinned buffer");
  }
  return false;
}

Task upload_task(Device& device, CUdeviceptr to, const void* from, size_t bytes) {
  device.memory.region(to, bytes);
  const auto upload = [=, &device] {
    check_still_pinned(device, from, bytes);
    const Region destination = device.memory.region(to, bytes);
    destination.mark_written();
    std::memcpy(destination.data, from, bytes);
  };
  return {upload, copying(reinterpret_cast<uint64_t>(from), to, bytes)};
}

Task download_task(Device& device, void* to, CUdeviceptr from, size_t bytes, bool is_pinned) {
  device.memory.region(from, bytes);
  const auto download = [=, &device] {
    if (is_pinned) check_still_pinned(device, to, bytes);
    const Region source = device.memory.region(from, bytes);
    if (const std::optional<uint64_t> offset = source.first_unwritten()) {
      throw Failure(CUDA_ERROR_LAUNCH_FAILED,
                    "uninitialized read: byte {} of a {}-byte copy from {:#x} to the host was "
                    "never written",
                    *offset, bytes, from);
    }
    std::memcpy(to, source.data, bytes);
  };
  return {download, copying(from, reinterpret_cast<uint64_t>(to), bytes)};
}

Task copy_task(Device& target, CUdeviceptr to, Device& origin, CUdeviceptr from, size_t bytes) {
  target.memory.region(to, bytes);
  origin.memory.region(from, bytes);
  if (to != from && std::max(to, from) - std::min(to, from) < bytes) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
  }
  const auto copy = [=, &target, &origin] {
    const Region source = origin.memory.region(from, bytes);
    const Region destination = target.memory.region(to, bytes);
    std::memmove(destination.data, source.data, bytes);
    std::memmove(destination.unwritten, source.unwritten, bytes);
  };
  return {copy, copying(from, to, bytes)};
}

Task fill_task(Device& device, CUdeviceptr to, uint32_t value, size_t width, size_t count) {
  if ((width != 1 && width != 2 && width != 4) || to % width != 0 || count > SIZE_MAX / width) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "the address is misaligned or the count too large");
  }
  device.memory.region(to, count * width);
  const auto write = [=, &device] {
    const Region region = device.memory.region(to, count * width);
    region.mark_written();
    (width == 1 ? fill<uint8_t> : width == 2 ? fill<uint16_t> : fill<uint32_t>)(region, value);
  };
  return {write, {"a fill", {{to, count * width, true}}}};
}

Task after_marks(Device& device, std::vector<TouchedRange> marks, Task task) {
  if (marks.empty()) return task;
  for (const TouchedRange& mark : marks) {
    device.memory.region(mark.address, mark.bytes);
    task.touches.ranges.push_back(mark);
  }
  task.action = [&device, marks = std::move(marks), action = std::move(task.action)] {
    for (const TouchedRange& mark : marks) {
      device.memory.region(mark.address, mark.bytes).mark_unwritten();
    }
    action();
  };
  return task;
}

}  // namespace graphc::sim
