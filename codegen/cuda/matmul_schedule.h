// Picks the templates and the tiles for a matmul, or for a convolution seen as one. The templates
// and the `Problem` that they take are described in templates/matmul/matmul_tile.cuh.
#pragma once

#include <optional>
#include <vector>

#include "codegen/cuda/ladder.h"
#include "codegen/cuda/schedule.h"
#include "core/target/target.h"
#include "core/tensor/dtype.h"

namespace graphc {

// Quantized weights, as templates/matmul/panels.cuh takes them.
struct PanelFormat {
  static constexpr int kUnitDepth = 64;

  int bits = 8;
  int granule_depth = kUnitDepth;
  int parameter_bytes = 0;  // of a scale and its zero point

  double bytes_per_weight() const { return bits / 8.0 + 1.0 * parameter_bytes / granule_depth; }
  // Of one unit of each of these columns, in shared memory.
  int stage_bytes(int columns, int alignment) const;
  // What a multiprocessor needs to widen this many weights, and issue other warp instructions.
  static double issue_clocks(double weights, double others) {
    return (weights / 32 * 1.7 + others) / 2.6;
  }
};

struct MatmulShape {
  DType dtype = DType::kF32;  // of A, and of B unless it has `panels`: f32, f16, bf16 or any byte
  bool tf32 = false;          // f32 operands may be rounded to tf32
  Size batch = 1;
  Size rows;
  Size columns;
  Size depth;
  // If both operands lie along k, the elements of B that its widest loads give. Otherwise 0.
  int b_run = 0;
  bool in_memory = true;  // both operands, rather than computed
  // The operands lie as templates/matmul/matmul_warpgroups.cuh needs, and are copied or rounded.
  bool suits_warpgroups = false;
  bool a_is_matrix = false;  // that a manifest::TensorMap describes
  bool b_is_matrix = false;
  int epilogue_instructions = 0;  // roughly, for each result
  bool may_split = true;          // a tile's depth among blocks
  int narrowest_vector = 16;      // of those in which the operands are read
  bool byte_floats = false;       // rather than integers
  std::optional<PanelFormat> panels;
  // For warpgroups.
  bool rounds_a = false;  // as it is read
  bool rounds_b = false;
  bool b_along_columns = false;

  // Of each element of A, in 16-bit floats, where it multiplies panels.
  int pieces() const { return dtype != DType::kF32 ? 1 : tf32 ? 2 : 3; }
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
