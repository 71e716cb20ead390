// wgmma. Each of a warpgroup's four warps multiplies its 16 rows of A by all of B, and holds the
// sums as tiles of 16 x 8 in mma's layout. They are ready at once, but the operands count as being
// read until the wait that covers their group.
#include <utility>

#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/instructions/rounding.h"
#include "runtime/sim/instructions/transpose.h"
#include "runtime/sim/machine/tensor_map.h"
#include "runtime/sim/machine/warp.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {
namespace {

constexpr int kWarps = 4;
constexpr int kRows = ProductOperands::kRows;
constexpr int kDepth = ProductOperands::kDepth;
constexpr int kTileColumns = 8;

using Floats8 = float __attribute__((vector_size(32)));

void require_whole_warpgroup(const Warp& warp, Mask active) {
  const uint64_t group_end = round_up(warp.index + 1, kWarps) * kLanes;
  if (active != kAllLanes || group_end > volume(warp.block->launch->block)) {
    throw LaneFault(first_lane(active), CUDA_ERROR_LAUNCH_FAILED,
                    "the instruction needs all 128 threads of a warpgroup");
  }
}

// Where a matrix descriptor says that an operand's lines are.
struct Lines {
  uint32_t start;
  uint32_t eight_lines_apart;

  uint32_t address(uint32_t line, uint32_t offset) const {
    return swizzled(start + line / 8 * eight_lines_apart + line % 8 * kSwizzledLineBytes + offset);
  }
};

Lines read_descriptor(const Warp& warp, Slot slot) {
  const uint64_t* lanes = warp.lanes<uint64_t>(slot);
  const uint64_t bits = lanes[0];
  if (const Mask others = lanes_where([&](int lane) { return lanes[lane] != bits; })) {
    throw LaneFault(first_lane(others), CUDA_ERROR_LAUNCH_FAILED,
                    "the thread's matrix descriptor differs from that of its warp's first");
  }
  const auto field = [&](int first, int count) -> uint32_t {
    return bits >> first & ((1u << count) - 1);
  };
  if (field(62, 2) != 1 || field(49, 3) != 0) {
    throw LaneFault(0, CUDA_ERROR_NOT_SUPPORTED,
                    "the simulator takes only matrix descriptors with the 128-byte swizzle and no "
                    "base offset, not {:#x}",
                    bits);
  }
  return {field(0, 14) * kChunkBytes, field(32, 14) * kChunkBytes};
}

template <Type kType>
void read_line(Warp& warp, const Lines& lines, uint32_t line, float* floats) {
  uint16_t halves[kDepth];
  for (uint32_t offset = 0; offset < sizeof halves; offset += kChunkBytes) {
    std::memcpy(&halves[offset / 2],
                warp.block->shared.read_async(lines.address(line, offset), warp.thread(0),
                                              *warp.products.open_group),
                kChunkBytes);
  }
  if constexpr (kType == Type::kF16) {
    halves_to_floats<kDepth>(halves, floats);
  } else {
    for (int k = 0; k < kDepth; ++k) floats[k] = bfloat_to_float(halves[k]);
  }
}

// Operands: the descriptors of A and B, and the product's sign. `immediate` is B's columns.
template <Type kType>
void read_operands(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warpgroup(warp, active);
  if (warp.products.fences == 0) {
    throw LaneFault(0, CUDA_ERROR_LAUNCH_FAILED, "no wgmma.fence comes before the first product");
  }
  BlockState& block = *warp.block;
  if (!warp.products.open_group) warp.products.open_group = block.shared.async().start_operation();
  const Lines a = read_descriptor(warp, instruction.operands[0]);
  const Lines b = read_descriptor(warp, instruction.operands[1]);
  const float sign = warp.lanes<float>(instruction.operands[2])[0];
  const int columns = instruction.immediate;
  for (int row = 0; row < kRows; ++row) {
    float line[kDepth];
    read_line<kType>(warp, a, warp.index % kWarps * kRows + row, line);
    for (int k = 0; k < kDepth; ++k) block.product.a[k][row] = sign * line[k];
  }
  for (int column = 0; column < columns; ++column) {
    read_line<kType>(warp, b, column, block.product.b[column]);
  }

  // The warps share one reading of B.
  const int lines = kRows + (warp.index % kWarps == 0 ? columns : 0);
  const uint32_t wavefronts = lines * kDepth * sizeof(uint16_t) / kSwizzledLineBytes;
  block.counters.shared_wavefronts += wavefronts;
  block.counters.shared_ideal_wavefronts += wavefronts;
  block.counters.tensor_core_flops += 2 * kRows * columns * kDepth;
}

// Operands: a tile's four registers, the same again, and whether they are added to. `immediate` is
// the tile's first column, and `site` the product's columns.
void multiply_tile(Warp& warp, const Instruction& instruction, Mask) {
  const ProductOperands& operands = warp.block->product;
  const Mask adds = warp.predicate(instruction.operands[8]);
  for (int half = 0; half < 2; ++half) {
    Floats8 columns[kTileColumns] = {};
    for (int k = 0; k < kDepth; ++k) {
      const auto rows = load_vector<Floats8>(&operands.a[k][8 * half]);
      for (int i = 0; i < kTileColumns; ++i) {
        columns[i] += rows * operands.b[instruction.immediate + i][k];
      }
    }
    for (int odd = 0; odd < 2; ++odd) {
      Words8 by_lane[4];
      for (int i = 0; i < 4; ++i) by_lane[i] = reinterpret_cast<Words8>(columns[2 * i + odd]);
      // Now vector i has the four lanes of row i, and then those of row i + 4.
      transpose_4x4_pairs(by_lane);
      float products[kLanes];
      for (int row = 0; row < 8; ++row) {
        std::memcpy(&products[4 * row],
                    reinterpret_cast<const float*>(&by_lane[row % 4]) + row / 4 * 4, 16);
      }
      float* const sums = warp.lanes<float>(instruction.operands[2 * half + odd]);
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[lane] = (has_lane(adds, lane) ? sums[lane] : 0.0f) + products[lane];
      }
    }
  }
}

void fence(Warp& warp, const Instruction&, Mask active) {
  require_whole_warpgroup(warp, active);
  ++warp.products.fences;
}

void commit_group(Warp& warp, const Instruction&, Mask active) {
  require_whole_warpgroup(warp, active);
  warp.products.committed.push_back(std::exchange(warp.products.open_group, std::nullopt));
}

// `immediate` is how many of the latest groups may stay pending.
void wait_group(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warpgroup(warp, active);
  auto& groups = warp.products.committed;
  for (; groups.size() > static_cast<uint32_t>(instruction.immediate);
       groups.erase(groups.begin())) {
    ++warp.products.awaited_groups;
    if (groups.front()) warp.block->shared.async().see_end(*groups.front(), warp.index);
  }
}

void emit_collective(Decoder& decoder, Handler handler, std::initializer_list<Value> sources = {},
                     uint64_t immediate = 0) {
  Instruction& instruction = decoder.emit(handler, {}, sources).instruction;
  instruction.flow = Flow::kCollective;
  instruction.immediate = static_cast<int32_t>(immediate);
}

int take_columns(Decoder& decoder) {
  for (int columns = kTileColumns; columns <= ProductOperands::kMaxColumns;
       columns += kTileColumns) {
    if (decoder.take(fmt::format("m64n{}k16", columns))) return columns;
  }
  decoder.refuse("only the shapes m64nNk16 are known");
}

float scale_of(Decoder& decoder, size_t index) {
  const auto scale = static_cast<int64_t>(decoder.literal(index));
  if (scale != 1 && scale != -1) decoder.refuse("a scale must be 1 or -1");
  return static_cast<float>(scale);
}

void decode_product(Decoder& decoder) {
  const int columns = take_columns(decoder);
  const Type sum_type = decoder.take_type();
  const Type type = decoder.take_type();
  if (sum_type != Type::kF32 || (type != Type::kF16 && type != Type::kBf16) ||
      decoder.take_type() != type) {
    decoder.refuse("only f32 sums of f16 or bf16 products are known");
  }
  if (decoder.operand(1).kind == Operand::Kind::kList) decoder.refuse("A must be in shared memory");
  if (decoder.literal(6) != 0 || decoder.literal(7) != 0) {
    decoder.refuse("neither operand can be transposed");
  }
  const float sign = scale_of(decoder, 4) * scale_of(decoder, 5);
  const Value adds = decoder.source(3, Type::kPredicate);
  emit_collective(decoder,
                  type == Type::kF16 ? read_operands<Type::kF16> : read_operands<Type::kBf16>,
                  {decoder.source(1, Type::kU64), decoder.source(2, Type::kU64),
                   decoder.constant(std::bit_cast<uint32_t>(sign))},
                  columns);

  // One step cannot name so many registers.
  const std::span<const Operand> sums = decoder.list(0, columns / 2);
  for (int column = 0; column < columns; column += kTileColumns) {
    std::vector<Value> tile;
    for (const Operand& sum : sums.subspan(column / 2, 4)) {
      tile.push_back(decoder.result(sum, Type::kF32));
    }
    std::vector<Value> sources = tile;
    sources.push_back(adds);
    Instruction& step = decoder.emit_list(multiply_tile, tile, sources).instruction;
    step.immediate = column;
    step.site = columns;
  }
  decoder.builder().kernel().has_async_proxy = true;
}

void decode_wgmma(Decoder& decoder) {
  decoder.require_specific_target(90);
  decoder.require("sync");
  decoder.require("aligned");
  if (decoder.take("fence")) return emit_collective(decoder, fence);
  if (decoder.take("commit_group")) return emit_collective(decoder, commit_group);
  if (decoder.take("wait_group")) {
    return emit_collective(decoder, wait_group, {}, decoder.literal(0));
  }
  decoder.require("mma_async");
  decode_product(decoder);
}

}  // namespace

void add_warpgroup_product_opcodes(OpcodeTable& table) {
  table["wgmma"] = decode_wgmma;
}

}  // namespace graphc::sim
