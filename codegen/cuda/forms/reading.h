// Where a value's loads go as its position changes. It is measured at sample sizes, so it only ever
// chooses among schedules that are all correct.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/kernel/program.h"
#include "ir/graph.h"

namespace graphc {

inline constexpr int kSectorBytes = 32;
inline constexpr int kCacheLineBytes = 128;

class Reading {
 public:
  // The values have equally many elements. The totals of reductions count as given.
  Reading(const Function& body, std::span<const Value> values);

  struct Step {
    int64_t elements = 0;
    int element_bytes = 0;

    // Threads that are this far apart waste most of what they fetch.
    bool scatters() const { return elements < -1 || elements > 1; }
  };
  // How far each load moves when the position grows by `distance`.
  std::vector<Step> steps(Size distance) const;
  int64_t scattered_loads(Size distance) const;

 private:
  int64_t evaluate(Size expression, int64_t position) const;

  Size position_;
  kernel::Program program_;
};

// The values from which `roots` are computed element by element, in the same order, and that the
// body reads in no other way. An emitter may therefore give them.
std::vector<Value> sources_in_order(const Function& body, std::span<const Value> roots);

}  // namespace graphc
