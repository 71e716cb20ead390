// A CUDA graph holds its kernels' arguments, so the sizes that grow from step to step reach them
// through memory instead. Each run uploads one table ahead of its graph.
//
// A kernel's part holds its number of blocks, then those of its sizes and then those of its
// divisors that mention a growing symbol, in 64 bits each. It takes only the others as arguments.
// If the number of blocks grows and the variant is not persistent, a launch may have more, and the
// rest return at once.
#pragma once

#include <vector>

#include "runtime/execute/stage.h"
#include "runtime/model/model.h"

namespace graphc {

// Needs the context to be current.
class SizeTable {
 public:
  // The host writes each table to a place of its own, since a run in a stream may not have fetched
  // the one before. After this many, the first place comes round again.
  static constexpr int kPlaces = 64;

  explicit SizeTable(const Model& model);

  bool is_empty() const { return table_.bytes == 0; }
  // Gives the host's copy, which is to be uploaded to region().
  MemoryRegion write(const SizeBindings& bindings);
  const MemoryRegion& region() const { return table_; }

  MemoryRegion part_of(int kernel) const;
  // Whether the kernel finds here the value at this position of Operation::sizes.
  bool holds(int kernel, size_t position) const {
    const std::vector<bool>& held = parts_[kernel].held;
    return position < held.size() && held[position];
  }

 private:
  struct Part {
    int64_t first = 0;
    int64_t count = 0;
    std::vector<bool> held;  // for each size and divisor
  };

  const Model& model_;
  std::vector<Part> parts_;  // by kernel
  Memory on_device_;
  Memory on_host_;
  MemoryRegion table_;
  int place_ = 0;
};

}  // namespace graphc
