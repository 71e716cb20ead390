// Lets one plan, and so one CUDA graph, serve the many steps of a growing cache.
//
// A state's length moves from the start. Any other of the manifest's growing symbols, such as the
// length of a mask, moves once it has risen twice in a row. A plan has room for all of them to
// advance together until the largest is at the next power of two.
#pragma once

#include <vector>

#include "core/artifact/manifest.h"
#include "runtime/execute/leeway.h"

namespace graphc {

class Growth {
 public:
  explicit Growth(const manifest::Manifest& manifest);

  // Takes the sizes of the coming run, and its longest state. True if more symbols move now, so
  // that no earlier plan will serve again.
  bool observe(const SizeBindings& bindings, int64_t longest);

  // Equal for the runs that may share a plan.
  const std::vector<int64_t>& key() const { return key_; }
  Reach reach(const SizeBindings& bindings) const;

 private:
  struct Resting {
    Size symbol;
    int64_t value = 0;
    int rises = 0;  // in a row
  };

  const std::vector<Size>& growing_;
  std::vector<Size> moving_;
  std::vector<Resting> resting_;  // all the other symbols
  std::vector<int64_t> key_;      // their values, and then the horizon
  int64_t steps_left_ = 0;
};

// The length up to which room is made for one that has reached `length`.
int64_t horizon_of(int64_t length);

}  // namespace graphc
