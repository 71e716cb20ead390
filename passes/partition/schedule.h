// Decides which partition each node of a function belongs to.
//
// Partitions alternate between the two devices, and each node goes to the first one of its device
// that its inputs allow. By induction no valid order with the same first device has any node
// earlier, so the better of the two first devices gives the minimum. Edges never point backwards,
// so there is no cycle to search for, and the time is linear.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace graphc {

// False for leaves, read_size and require, which belong to no device.
bool has_device(const Node& node);

struct PartitionSchedule {
  struct Entry {
    int partition = 0;
    // A view that is not computed here, but beside each of its readers, where it can fuse.
    bool follows_readers = false;
    // The latest node with a device that this one waits for, if there is one.
    const Node* waits_for = nullptr;
  };

  Device first_device = Device::kCuda;
  int partitions = 1;
  std::vector<Entry> entries;  // by node id
  // For each partition, a node that could run in no earlier one. Null if nothing computes.
  std::vector<const Node*> forced_by;

  Device device_of(int partition) const;
};

PartitionSchedule schedule_partitions(const Function& function);

}  // namespace graphc
