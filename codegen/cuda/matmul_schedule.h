// Picks the templates and the tiles for a matmul, or for a convolution seen as one. The templates
// and the `Problem` that they take are described in templates/matmul_tile.cuh.
#pragma once

#include <vector>

#include "codegen/cuda/ladder.h"
#include "codegen/cuda/schedule.h"
#include "core/target/target.h"
#include "core/tensor/dtype.h"

namespace graphc {

struct MatmulShape {
  DType dtype = DType::kF32;  // of both operands: f32, f16 or bf16
  bool tf32 = false;          // f32 operands may be rounded to tf32
  Size batch = 1;
  Size rows;
  Size columns;
  Size depth;
  // If both operands lie along k, the elements of B that its widest loads give. Otherwise 0.
  int b_run = 0;
  bool in_memory = true;  // both operands, rather than computed
  // Both operands lie along k, in memory, in vectors that cp.async can move.
  bool suits_warpgroups = false;
  bool a_is_matrix = false;  // that a manifest::TensorMap describes
  bool b_is_matrix = false;
  int epilogue_instructions = 0;  // roughly, for each result
  bool may_split = true;          // a tile's depth among blocks
};

// The first whose condition holds is launched. Fixed sizes get one, and others up to two more, each
// of which must gain more than `least_gain`.
std::vector<Schedule> choose_matmul_schedules(const MatmulShape& shape, const Target& gpu,
                                              double least_gain = kLeastGain);
// What the second and the third would gain.
std::vector<double> matmul_variant_gains(const MatmulShape& shape, const Target& gpu);

std::vector<Schedule> all_matmul_schedules(const MatmulShape& shape, const Target& gpu);

// Those that differ at these sizes, by estimated time, the quickest first.
std::vector<Schedule> rank_matmul_schedules(const MatmulShape& shape, const Target& gpu,
                                            const SizeBindings& sizes);

}  // namespace graphc
