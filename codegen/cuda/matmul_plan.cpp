#include "codegen/cuda/matmul_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graphc {
namespace {

// Of one multiprocessor.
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

// In memory, where quantized weights are narrower.
double stored_b_bytes(const MatmulShape& shape) {
  if (shape.panels) return shape.panels->bytes_per_weight();
  return std::min<double>(byte_width(shape.dtype), 16.0 / std::max(shape.b_run, 1));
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
    const double read_b_once = clocks_to_read_b(shape_, gpu_);
    // Blocks that share a multiprocessor drift apart, and hide each other's beginnings and ends.
    const double ends = (first_load + kCachedLoad) * (1 + (rounds - 1) / together);
    // Loads that wait for barriers and products overlap them less well than a plain stream does.
    const double body = overlapped(rounds * loop, read_b_once, plan_.is_few_rows() ? 0.1 : 0.5);
    return kLaunch + body + ends + each_ * epilogue() + gathering();
  }

 private:
  double b_bytes() const { return stored_b_bytes(shape_); }

  // In shared memory.
  double staged_a_bytes() const { return shape_.panels ? 2 * shape_.pieces() : element_bytes_; }
  double staged_b_bytes() const { return shape_.panels ? b_bytes() : element_bytes_; }

  double rows_multiplied() const {
    return shape_.panels && plan_.is_few_rows() ? 8 * std::ceil(rows_ / 8) : plan_.rows;
  }

  // Without tensor cores for them, 8-bit floats become halves in each warp that reads them.
  bool widens() const { return shape_.byte_floats && !gpu_.has(Feature::kFp8TensorCores); }

  double issue() const {
    if (widens()) {
      const int lines = plan_.rows * plan_.warps_across + plan_.columns * plan_.warps_down;
      return 2 * PanelFormat::issue_clocks(lines * plan_.depth, 0);
    }
    if (!shape_.panels) return 0;
    constexpr double kOfWarpForStep = 90;
    const double weights = plan_.columns * plan_.depth;
    const double products = weights * rows_multiplied() * shape_.pieces() / (16 * 8 * 16);
    return PanelFormat::issue_clocks(weights, 1.4 * products + kOfWarpForStep * plan_.warps());
  }

  double arithmetic() const {
    const double products_per_clock =
        plan_.uses_tensor_cores(shape_)
            ? gpu_.tensor_products_per_clock * (widens() ? 1 : 2 / staged_a_bytes())
            : gpu_.float_products_per_clock;
    return overlapped(rows_multiplied() * plan_.columns * plan_.depth / products_per_clock,
                      issue());
  }

  double resident_blocks() const {
    const double threads = 32.0 * plan_.warps();
    const double sums = plan_.slices * plan_.rows * plan_.columns / threads;
    const double registers =
        plan_.is_few_rows() ? (shape_.panels ? 64 + 1.25 * plan_.columns : 96) : 56 + 1.4 * sums;
    const double by_memory = gpu_.shared_bytes / (plan_.shared_bytes(shape_) + 1024.0);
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
    const double work =
        shape_.panels ? arithmetic() : plan_.depth * (plan_.columns + 8) * element_bytes_ / 256;
    return overlapped(kLoad, together * overlapped(bytes / global_rate(), work));
  }

  double tiled_step(double together) const {
    const double a = plan_.rows * staged_a_bytes();
    const double b = plan_.columns * staged_b_bytes();
    // Without tensor cores, several lanes need each element, and each of them takes a register.
    const double reads = plan_.uses_tensor_cores(shape_) ? 1 : 3;
    const double shared = (a + b + reads * (a * plan_.warps_across + b * plan_.warps_down)) *
                          plan_.depth / kSharedBytesPerClock;
    const double global =
        (rows_ * element_bytes_ + columns_ * staged_b_bytes()) * step_depth() / global_rate();
    const double busy = overlapped(overlapped(arithmetic(), shared), global) + kBarrier / 4;
    const double alone = std::max(arithmetic() + shared + kBarrier, kLoad / (plan_.stages - 1));
    return std::max(alone, together * busy);
  }

  double epilogue() const {
    // Where widening takes most of the issue slots, those of a warp's start and end count too.
    constexpr double kOfWarp = 300;
    const double issue = shape_.panels ? PanelFormat::issue_clocks(0, kOfWarp * plan_.warps()) : 0;
    return issue + 2 * plan_.slices * plan_.result_bytes() / kSharedBytesPerClock +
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

double overlapped(double a, double b, double exposed) {
  return std::max(a, b) + exposed * std::min(a, b);
}

double clocks_to_read_b(const MatmulShape& shape, const Target& gpu) {
  return value_of(shape.batch) * value_of(shape.columns) * value_of(shape.depth) *
         stored_b_bytes(shape) / (kMemoryBytesPerClock * gpu.multiprocessors);
}

int PanelFormat::stage_bytes(int columns, int alignment) const {
  const int bytes =
      columns * (kUnitDepth * bits / 8 + kUnitDepth / granule_depth * parameter_bytes);
  return (bytes + alignment - 1) / alignment * alignment;
}

int MatmulPlan::stage_bytes(const MatmulShape& shape) const {
  if (!shape.panels) return (rows + columns) * depth * byte_width(shape.dtype);
  const int a = rows * depth * 2 * shape.pieces();
  return is_few_rows() ? a : a + shape.panels->stage_bytes(columns, 128);
}

int MatmulPlan::shared_bytes(const MatmulShape& shape) const {
  // A few rows that multiply panels pass through shared memory.
  const int held = is_few_rows() && shape.panels ? 1 : stages;
  return std::max(held * stage_bytes(shape), slices * result_bytes());
}

bool MatmulPlan::uses_tensor_cores(const MatmulShape& shape) const {
  return shape.dtype != DType::kF32 || shape.panels || (shape.tf32 && !is_few_rows());
}

Size MatmulPlan::tiles(const MatmulShape& shape) const {
  return shape.batch * ceil_div(shape.rows, rows) * ceil_div(shape.columns, columns);
}

Size MatmulPlan::useful_parts(const MatmulShape& shape) const {
  const Size parts = floor_div(ceil_div(shape.depth, depth), is_few_rows() ? 1 : 2);
  if (!shape.panels || !is_few_rows()) return parts;
  // Each part's sums are written and read, which must stay well below reading its weights.
  constexpr int kDepthForEachRow = 32;
  return min(parts,
             floor_div(shape.depth,
                       kDepthForEachRow * std::clamp<int64_t>(shape.rows.range().max, 1, rows)));
}

double estimated_clocks(const MatmulPlan& plan, const MatmulShape& shape, const Target& gpu) {
  if (plan.is_few_rows() && shape.rows.value() > plan.rows) {
    return std::numeric_limits<double>::infinity();
  }
  // Code that can split is longer, which decides between plans that are otherwise equal.
  return Estimate(plan, shape, gpu).clocks() + (plan.splitting.most_parts > 1 ? 20 : 0);
}

}  // namespace graphc
