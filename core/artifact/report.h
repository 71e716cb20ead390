// What the compiler decided, for people. `inspect` prints it; the runtime ignores it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/size/size.h"
#include "core/target/device.h"

namespace graphc {

struct PartitionReport {
  Device device = Device::kCuda;
  std::vector<int> after;          // the earlier partitions whose results it reads
  std::vector<std::string> nodes;  // source nodes
  std::string forced_by;           // the source node that makes this partition necessary
  std::string reason;
  Size bytes_in;  // copied from the other device's partitions
  int64_t launches = 0;
  std::vector<std::string> kernels;  // distinct
};

struct SubgraphReport {
  std::string name;
  int64_t nodes = 0;     // source nodes in one call
  int64_t launches = 0;  // in one call
  int64_t calls = 0;
  std::string note;  // how it was found, or why it is a variant
};

struct OperatorReport {
  std::string name;  // as the source spells it
  int64_t count = 0;
  int64_t on_host = 0;
  int64_t removed = 0;    // folded, merged or dead
  bool supported = true;  // false if neither graphc nor a plugin knows it
};

struct Report {
  std::vector<PartitionReport> partitions;
  std::vector<SubgraphReport> subgraphs;
  std::vector<OperatorReport> operators;
};

}  // namespace graphc
