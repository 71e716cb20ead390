// Equally spaced runs of bytes, such as the used part of a cache, and how to copy and clear them.
#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/execute/stage.h"

namespace graphc {

struct Rows {
  Address address = 0;
  Device device = Device::kHost;
  int64_t count = 0;
  int64_t bytes = 0;  // of each
  int64_t pitch = 0;  // from one to the next

  bool is_empty() const { return count == 0 || bytes == 0; }
  bool is_dense() const { return count == 1 || bytes == pitch; }
  Address row(int64_t index) const { return address + index * pitch; }
};

// Both have the same count and bytes, and at least one is on the device.
void enqueue_copy(const Driver& driver, const Rows& from, const Rows& to, CUstream stream);
void enqueue_clearing(const Driver& driver, const Rows& rows, CUstream stream);

}  // namespace graphc
