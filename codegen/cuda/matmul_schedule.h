// Picks the template and the tile for a matmul, or for a convolution seen as one. The templates
// and the `Problem` that they take are described in templates/matmul_tile.cuh.
#pragma once

#include <string>

#include "core/dtype.h"
#include "core/size.h"

namespace graphc {

struct MatmulShape {
  DType dtype = DType::kF32;  // of both operands: f32, f16 or bf16
  bool tf32 = false;          // f32 operands may be rounded to tf32
  Size batch = 1;
  Size rows;
  Size columns;
  Size depth;
  bool a_along_k = true;
  bool b_along_k = false;
};

// The kernel includes `header` and calls `function(problem)`, which is in namespace graphc. Declare
// it `__launch_bounds__(threads, 1)`: without the 1, ptxas spills to fit more blocks on an SM.
struct MatmulSchedule {
  std::string header;       // such as "graphc/matmul_tensor_core.cuh"
  std::string function;     // such as "matmul_tensor_core<Tile<128, 128, 32, 2, 2, 3>>"
  std::string description;  // for reports
  Size blocks;
  int threads = 0;
  int shared_bytes = 0;  // dynamic; at most 99 KiB
  bool tensor_cores = false;
};

MatmulSchedule choose_matmul_schedule(const MatmulShape& shape);

}  // namespace graphc
