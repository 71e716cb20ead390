// Picks the template and the tile for an attention kernel. The templates and the `Problem` that
// they take are described in templates/attention_tile.cuh.
#pragma once

#include "codegen/cuda/matmul_schedule.h"
#include "core/dtype.h"
#include "core/size.h"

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

// The schedule is used as a matmul's is. It is right for any sizes, and tuned for typical ones.
MatmulSchedule choose_attention_schedule(const AttentionShape& shape);

}  // namespace graphc
