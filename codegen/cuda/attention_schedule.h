// Picks the template and the tile for an attention kernel. The templates and the `Problem` that
// they take are described in templates/attention_tile.cuh.
#pragma once

#include <vector>

#include "codegen/cuda/schedule.h"
#include "core/target/target.h"
#include "core/tensor/dtype.h"

namespace graphc {

constexpr int kMaxAttentionDepth = 256;

struct AttentionShape {
  DType dtype = DType::kF32;  // of queries, keys and values: f32, f16 or bf16
  Size batch = 1;             // times the heads
  Size queries;
  Size keys;
  int depth = 0;  // 1 to kMaxAttentionDepth, as is value_depth
  int value_depth = 0;
};

// Whether a GPU that has wgmma would use it, for enough queries.
bool suits_warpgroups(const AttentionShape& shape);

// The first whose condition holds is launched: a tall tile for many queries, as in prefill, and a
// short one whose blocks share the keys, as in decoding. Fixed sizes get one.
std::vector<Schedule> choose_attention_schedules(const AttentionShape& shape, const Target& gpu);

std::vector<Schedule> all_attention_schedules(const AttentionShape& shape, const Target& gpu);

}  // namespace graphc
