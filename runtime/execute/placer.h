// Says where each slot is as a run goes on: at its planned offset or, if it is late, wherever there
// is room when it is first used.
#pragma once

#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "runtime/session/routes.h"
#include "runtime/session/workspace.h"

namespace graphc {

class Placer {
 public:
  Placer(const Model& model, Workspace& workspace, const MemoryPlan& plan, const Routes& routes);

  struct Use {
    MemoryRegion region;
    bool is_new = false;  // the slot's life starts here, so it holds nothing yet
    MemoryRegion
        moved_from;  // if not empty, the slot has outgrown this, and its contents must follow
  };
  // A late slot takes the size that `bindings` give it whenever it is written.
  Use use(int slot, bool written, const SizeBindings& bindings);

  // Ends the life of the slots that nothing from `instruction` on uses.
  void advance_to(int instruction);

 private:
  struct Home {
    Address address = 0;
    int64_t bytes = 0;
    int64_t capacity = 0;  // taken from the late pool
    bool live = false;
  };

  MemoryRegion resize_late(int slot, int64_t bytes);

  const Model& model_;
  Workspace& workspace_;
  const MemoryPlan& plan_;
  const Routes& routes_;
  std::vector<Home> homes_;
  using Death = std::pair<int, int>;  // (last instruction, slot)
  std::priority_queue<Death, std::vector<Death>, std::greater<>> deaths_;
};

}  // namespace graphc
