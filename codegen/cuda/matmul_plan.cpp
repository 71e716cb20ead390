#include "codegen/cuda/matmul_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graphc {
namespace {

// Of one multiprocessor.
constexpr double kPortBytesPerClock = 64;
constexpr double kCacheBytesPerClock = 36;   // its share of the L2 cache, when all of them read
constexpr double kMemoryBytesPerClock = 12;  // and of the memory
constexpr double kSharedBytesPerClock = 128;
constexpr double kRegisters = 65536;

// Latencies, in clocks.
constexpr double kLaunch = 1000;
constexpr double kLoad = 700;
constexpr double kCachedLoad = 300;
constexpr double kBarrier = 80;
constexpr double kArrival = 1200;  // two fences around an atomic

// Idle multiprocessors also leave too few loads in flight to keep the memory busy.
constexpr double kUnderfillFactor = 1.5;

// Two things at once take a little longer than the longer one.
double overlapped(double a, double b, double exposed = 0.25) {
  return std::max(a, b) + exposed * std::min(a, b);
}

double value_of(Size size) {
  return static_cast<double>(size.value());
}

class Estimate {
 public:
  Estimate(const MatmulPlan& plan, const MatmulShape& shape, const Target& gpu)
      : plan_(plan),
        shape_(shape),
        gpu_(gpu),
        element_bytes_(byte_width(shape.dtype)),
        rows_(std::min<double>(plan.rows, value_of(shape.rows))),
        columns_(std::min<double>(plan.columns, value_of(shape.columns))),
        parts_(value_of(plan.parts(shape))),
        blocks_(value_of(plan.tiles(shape)) * parts_),
        steps_(std::ceil(value_of(ceil_div(shape.depth, plan.depth)) / parts_)),
        each_(std::ceil(blocks_ / gpu.multiprocessors)) {
    // Blocks that only stream are bound by the memory, however they are dealt out.
    if (plan.is_few_rows()) each_ = std::max(blocks_ / gpu.multiprocessors, 1.0);
  }

  double clocks() const {
    const double together = std::min(each_, resident_blocks());
    double loop = steps_ * (plan_.is_few_rows() ? streamed_step(together) : tiled_step(together));
    if (blocks_ < static_cast<double>(gpu_.blocks_to_fill())) loop *= kUnderfillFactor;
    const double first_load = plan_.is_few_rows() ? 0 : kLoad;
    const double rounds = each_ / together;
    const double read_b_once = value_of(shape_.batch) * value_of(shape_.columns) *
                               value_of(shape_.depth) * b_bytes() /
                               (kMemoryBytesPerClock * gpu_.multiprocessors);
    // Blocks that share a multiprocessor drift apart, and hide each other's beginnings and ends.
    const double ends = (first_load + kCachedLoad) * (1 + (rounds - 1) / together);
    // Loads that wait for barriers and products overlap them less well than a plain stream does.
    const double body = overlapped(rounds * loop, read_b_once, plan_.is_few_rows() ? 0.1 : 0.5);
    return kLaunch + body + ends + each_ * epilogue() + gathering();
  }

 private:
  // In memory, where quantized weights are narrower.
  double b_bytes() const { return std::min(element_bytes_, 16.0 / std::max(shape_.b_run, 1)); }

  double resident_blocks() const {
    const double threads = 32.0 * plan_.warps();
    const double sums = plan_.slices * plan_.rows * plan_.columns / threads;
    const double registers = plan_.is_few_rows() ? 96 : 56 + 1.4 * sums;
    const double by_memory = gpu_.shared_bytes / (plan_.shared_bytes(shape_.dtype) + 1024.0);
    return std::max(std::floor(std::min(by_memory, kRegisters / (threads * registers))), 1.0);
  }

  // Of the busiest multiprocessor.
  double global_rate() const {
    return std::min(kPortBytesPerClock,
                    kCacheBytesPerClock * gpu_.multiprocessors * each_ / blocks_);
  }

  double step_depth() const { return std::min<double>(plan_.depth, value_of(shape_.depth)); }

  double streamed_step(double together) const {
    const double bytes = (rows_ * element_bytes_ + columns_ * b_bytes()) * step_depth();
    const double issue = plan_.depth * (plan_.columns + 8) * element_bytes_ / 256;
    return overlapped(kLoad, together * overlapped(bytes / global_rate(), issue));
  }

  double tiled_step(double together) const {
    const double products_per_clock = plan_.uses_tensor_cores(shape_)
                                          ? gpu_.tensor_products_per_clock * 2 / element_bytes_
                                          : gpu_.float_products_per_clock;
    const double arithmetic = plan_.rows * plan_.columns * plan_.depth / products_per_clock;
    const int lines_written = plan_.rows + plan_.columns;
    const int lines_read = plan_.rows * plan_.warps_across + plan_.columns * plan_.warps_down;
    // Without tensor cores, several lanes need each element, and each of them takes a register.
    const double reads = plan_.uses_tensor_cores(shape_) ? 1 : 3;
    const double shared =
        (lines_written + reads * lines_read) * plan_.depth * element_bytes_ / kSharedBytesPerClock;
    const double global = (rows_ + columns_) * step_depth() * element_bytes_ / global_rate();
    const double busy = overlapped(overlapped(arithmetic, shared), global) + kBarrier / 4;
    const double alone = std::max(arithmetic + shared + kBarrier, kLoad / (plan_.stages - 1));
    return std::max(alone, together * busy);
  }

  double epilogue() const {
    return 2 * plan_.slices * plan_.result_bytes() / kSharedBytesPerClock +
           rows_ * columns_ * element_bytes_ / kCacheBytesPerClock;
  }

  double gathering() const {
    if (parts_ == 1) return 0;
    const double part_bytes = rows_ * plan_.columns * sizeof(float);
    return kArrival + kCachedLoad + (1 + parts_) * part_bytes / kCacheBytesPerClock;
  }

  const MatmulPlan& plan_;
  const MatmulShape& shape_;
  const Target& gpu_;
  double element_bytes_;
  double rows_;  // of a tile, that exist
  double columns_;
  double parts_;
  double blocks_;
  double steps_;  // of a block
  double each_;   // the blocks of the busiest multiprocessor
};

}  // namespace

int MatmulPlan::shared_bytes(DType dtype) const {
  return std::max(stages * (rows + columns) * depth * byte_width(dtype), slices * result_bytes());
}

bool MatmulPlan::uses_tensor_cores(const MatmulShape& shape) const {
  return is_half(shape.dtype) || (shape.tf32 && !is_few_rows());
}

Size MatmulPlan::tiles(const MatmulShape& shape) const {
  return shape.batch * ceil_div(shape.rows, rows) * ceil_div(shape.columns, columns);
}

Size MatmulPlan::useful_parts(const MatmulShape& shape) const {
  return floor_div(ceil_div(shape.depth, depth), is_few_rows() ? 1 : 2);
}

double estimated_clocks(const MatmulPlan& plan, const MatmulShape& shape, const Target& gpu) {
  if (plan.is_few_rows() && shape.rows.value() > plan.rows) {
    return std::numeric_limits<double>::infinity();
  }
  // Code that can split is longer, which decides between plans that are otherwise equal.
  return Estimate(plan, shape, gpu).clocks() + (plan.splitting.most_parts > 1 ? 20 : 0);
}

}  // namespace graphc
