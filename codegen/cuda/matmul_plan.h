// The parameters of the matmul templates, and an estimate of the time that they lead to.
#pragma once

#include "codegen/cuda/matmul_schedule.h"

namespace graphc {

// A Tile of templates/matmul/matmul_tile.cuh, or a FewRowsTile of
// templates/matmul/matmul_few_rows.cuh. Those of templates/matmul/matmul_panels.cuh are the same.
struct MatmulPlan {
  int rows = 0;
  int columns = 0;
  int depth = 0;  // of one step
  int warps_down = 1;
  int warps_across = 1;
  int slices = 1;
  int stages = 0;  // none for few rows
  Splitting splitting;

  bool is_few_rows() const { return stages == 0; }
  int warps() const { return warps_down * warps_across * slices; }
  int result_bytes() const { return rows * columns * int{sizeof(float)}; }
  int stage_bytes(const MatmulShape& shape) const;
  int shared_bytes(const MatmulShape& shape) const;
  bool uses_tensor_cores(const MatmulShape& shape) const;

  Size tiles(const MatmulShape& shape) const;
  Size useful_parts(const MatmulShape& shape) const;
  Size parts(const MatmulShape& shape) const {
    return splitting.parts(tiles(shape), useful_parts(shape));
  }
};

inline constexpr double kPortBytesPerClock = 64;  // of one multiprocessor

inline double value_of(Size size) {
  return static_cast<double>(size.value());
}

// Two things at once take a little longer than the longer one.
double overlapped(double a, double b, double exposed = 0.25);
// What no plan avoids, for a shape of fixed sizes.
double clocks_to_read_b(const MatmulShape& shape, const Target& gpu);

// For a shape of fixed, positive sizes. Infinite for a plan that does not suit it. The rates behind
// it are rough and only have to rank plans; `graphc tune` measures instead.
double estimated_clocks(const MatmulPlan& plan, const MatmulShape& shape, const Target& gpu);

}  // namespace graphc
