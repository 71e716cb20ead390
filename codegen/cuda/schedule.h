// One way to run a matmul or an attention kernel: a template, its tile, and the launch.
#pragma once

#include <optional>
#include <string>

#include "core/size/size.h"
#include "core/target/target.h"

namespace graphc {

inline constexpr int kVectorBytes = 16;  // of a thread's widest load

// The kernel includes `header` and calls `function(problem)`, or `function(problem, Split(parts,
// scratch))` if it takes scratch memory. Declare it `__launch_bounds__(threads, 1)`: without the 1,
// ptxas spills to fit more blocks on a multiprocessor. It is right at any sizes.
struct Schedule {
  std::string name;      // unique among a kernel's, such as "matmul 128x128x32, 4 stages"
  std::string header;    // such as "graphc/matmul_tensor_core.cuh"
  std::string function;  // such as "matmul_tensor_core<Tile<128, 128, 32, 2, 2, 4>>"
  Size condition = 1;    // as in manifest::Variant
  Size tiles;
  int tile_rows = 0;  // of a matmul with a block for each tile
  int tile_columns = 0;
  Size parts = 1;  // the blocks that share each tile
  int threads = 0;
  int shared_bytes = 0;       // dynamic
  int64_t scratch_bytes = 0;  // counters included
  bool tensor_cores = false;
  bool takes_runs = false;  // of rows, through templates/chosen_matrices.cuh
  bool streams_b = false;   // B bypasses shared memory, so its vectors may exceed 16 bytes
  // Of templates/matmul/matmul_warpgroups.cuh, which takes other arguments.
  struct Warpgroups {
    int rows = 0;  // of a tile
    int columns = 0;
  };
  std::optional<Warpgroups> warpgroups;
  int keys_in_box = 0;  // of attention that can have the copy engine bring its keys and values
  Features needs;       // of the GPU

  Size blocks() const { return tiles * parts; }
};

// Lets several blocks share the steps of each tile, as templates/split.cuh describes.
struct Splitting {
  int most_parts = 1;
  int most_blocks = 0;  // parts are added only up to this, which bounds the scratch memory

  // `useful` is how many parts would each have enough to do.
  Size parts(Size tiles, Size useful) const;
  // Each block leaves `part_bytes` in scratch memory.
  void apply(Schedule& schedule, Size useful, int64_t part_bytes) const;
};

}  // namespace graphc
