// torch.vmap as export leaves it: markers around nodes that are written for one element.
#pragma once

#include <memory>
#include <vector>

#include "ir/ops/batching.h"

namespace graphc::fx {

// The batches that are open, outermost first.
class Vmap {
 public:
  explicit Vmap(Builder& b) : b_(b) {}

  void open(Size count, bool draws_differ);
  void close();
  // A level counts from 1. Views keep their batch, since they may be written after it closes.
  std::shared_ptr<ops::Batch> batch(int64_t level) const;

  // With an axis in front for each open batch.
  Value for_all_elements(Value value) const;
  // A random state that differs between the elements of the batches that ask for that.
  Value own_random_state(Value state) const;

 private:
  struct Level {
    std::shared_ptr<ops::Batch> batch;
    Size count;
    bool draws_differ;
  };

  Builder& b_;
  std::vector<Level> levels_;
};

}  // namespace graphc::fx
