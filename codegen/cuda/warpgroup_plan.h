// The parameters of templates/matmul/matmul_warpgroups.cuh, and an estimate of the time that they
// lead to.
#pragma once

#include "codegen/cuda/matmul_schedule.h"

namespace graphc {

// A WarpgroupTile.
struct WarpgroupPlan {
  int rows = 0;
  int columns = 0;
  int groups = 1;
  int teams = 1;
  int stages = 0;

  int shared_bytes(const MatmulShape& shape) const;
  Size tiles(const MatmulShape& shape) const;
};

// None unless the GPU has warpgroup products and the operands suit them.
std::vector<WarpgroupPlan> warpgroup_plans(const MatmulShape& shape, const Target& gpu);

Schedule schedule_of(const WarpgroupPlan& plan, const MatmulShape& shape);

// As for a MatmulPlan, and on the same scale.
double estimated_clocks(const WarpgroupPlan& plan, const MatmulShape& shape, const Target& gpu);

}  // namespace graphc
