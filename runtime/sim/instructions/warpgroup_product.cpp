// wgmma. Each of a warpgroup's four warps multiplies its 16 rows of A by all of B, and holds the
// sums as tiles of 16 x 8 in mma's layout. They are ready at once, but the operands count as being
// read until the wait that covers their group.
#include <utility>

#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/factors.h"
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
constexpr int kLineBytes = 32;  // of each row of A and column of B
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

int depth_of(Factor factor) {
  return is_byte(factor) ? kLineBytes : kLineBytes / 2;
}

// The same 32 bytes, as either type.
struct Line {
  uint16_t halves[kLineBytes / 2];

  uint8_t* bytes() { return reinterpret_cast<uint8_t*>(halves); }
};

void to_floats(Line line, Factor factor, float* floats) {
  if (is_byte(factor)) {
    const auto& values = byte_values(factor);
    for (int k = 0; k < kLineBytes; ++k) floats[k] = values[line.bytes()[k]];
  } else if (factor == Factor::kF16) {
    halves_to_floats<kLineBytes / 2>(line.halves, floats);
  } else {
    for (int k = 0; k < kLineBytes / 2; ++k) floats[k] = bfloat_to_float(line.halves[k]);
  }
}

Line read_line(Warp& warp, const Lines& lines, uint32_t number) {
  Line line;
  for (uint32_t offset = 0; offset < kLineBytes; offset += kChunkBytes) {
    std::memcpy(line.bytes() + offset,
                warp.block->shared.read_async(lines.address(number, offset), warp.thread(0),
                                              *warp.products.open_group),
                kChunkBytes);
  }
  return line;
}

// Of a transposed B, the lines are its rows: 16 of them, with a 16-bit factor for each column.
void read_rows_of_b(Warp& warp, const Lines& lines, Factor factor, int columns) {
  constexpr int kInLine = kLineBytes / 2;
  for (int k = 0; k < depth_of(factor); ++k) {
    for (int first = 0; first < columns; first += kInLine) {
      float floats[kInLine];
      to_floats(read_line(warp, {lines.start + 2 * first, lines.eight_lines_apart}, k), factor,
                floats);
      for (int i = 0; i < kInLine; ++i) warp.block->product.b[first + i][k] = floats[i];
    }
  }
}

void count_shared_lines(BlockState& block, int lines) {
  const uint32_t wavefronts = lines * kLineBytes / kSwizzledLineBytes;
  block.counters.shared_wavefronts += wavefronts;
  block.counters.shared_ideal_wavefronts += wavefronts;
}

// In each step of a product, `site` is B's columns. In those that read, `immediate` holds the
// Factors. This is the first. Operands: B's descriptor, and the product's sign.
template <bool kTransposed>
void read_b(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warpgroup(warp, active);
  if (warp.products.fences == 0) {
    throw LaneFault(0, CUDA_ERROR_LAUNCH_FAILED, "no wgmma.fence comes before the first product");
  }
  BlockState& block = *warp.block;
  if (!warp.products.open_group) warp.products.open_group = block.shared.async().start_operation();
  const Factor factor = Factors::unpacked(instruction.immediate).b;
  const Lines lines = read_descriptor(warp, instruction.operands[0]);
  const bool negates = warp.lanes(instruction.operands[1])[0] != 0;
  const int columns = static_cast<int>(instruction.site);
  if (kTransposed) read_rows_of_b(warp, lines, factor, columns);
  for (int column = 0; column < columns; ++column) {
    float* const floats = block.product.b[column];
    if (!kTransposed) to_floats(read_line(warp, lines, column), factor, floats);
    for (int k = 0; negates && k < depth_of(factor); ++k) floats[k] = -floats[k];
  }
  // The warps share one reading of B.
  if (warp.index % kWarps == 0) count_shared_lines(block, columns);
  block.counters.tensor_core_flops += 2 * kRows * columns * depth_of(factor);
}

void set_row(Warp& warp, const Instruction& instruction, int row, const Line& line) {
  const Factor factor = Factors::unpacked(instruction.immediate).a;
  float floats[ProductOperands::kMaxDepth];
  to_floats(line, factor, floats);
  for (int k = 0; k < depth_of(factor); ++k) warp.block->product.a[k][row] = floats[k];
}

// Operand: A's descriptor.
void read_shared_a(Warp& warp, const Instruction& instruction, Mask) {
  const Lines lines = read_descriptor(warp, instruction.operands[0]);
  for (int row = 0; row < kRows; ++row) {
    set_row(warp, instruction, row, read_line(warp, lines, warp.index % kWarps * kRows + row));
  }
  count_shared_lines(*warp.block, kRows);
}

// Operands: the four registers of a fragment, as for mma.
void read_held_a(Warp& warp, const Instruction& instruction, Mask) {
  for (int row = 0; row < kRows; ++row) {
    Line line;
    for (int half = 0; half < 2; ++half) {
      std::memcpy(line.bytes() + half * kChunkBytes,
                  warp.lanes(instruction.operands[2 * half + row / 8]) + row % 8 * 4, kChunkBytes);
    }
    set_row(warp, instruction, row, line);
  }
}

// Operands: a tile's four registers, the same again, and whether they are added to. `immediate` is
// the tile's first column.
template <int kDepth, bool kInteger>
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
      uint32_t* const sums = warp.lanes(instruction.operands[2 * half + odd]);
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint32_t sum = has_lane(adds, lane) ? sums[lane] : 0;
        sums[lane] = kDepth == kLineBytes
                         ? add_byte_products<kInteger>(sum, products[lane])
                         : std::bit_cast<uint32_t>(std::bit_cast<float>(sum) + products[lane]);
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

void emit_collective(Decoder& decoder, Handler handler, uint64_t immediate = 0) {
  Instruction& instruction = decoder.emit(handler, {}, {}).instruction;
  instruction.flow = Flow::kCollective;
  instruction.immediate = static_cast<int32_t>(immediate);
}

int take_columns(Decoder& decoder, Factor factor) {
  for (int columns = kTileColumns; columns <= ProductOperands::kMaxColumns;
       columns += is_integer(factor) && columns >= 32 ? 2 * kTileColumns : kTileColumns) {
    if (decoder.take(fmt::format("m64n{}k{}", columns, depth_of(factor)))) return columns;
  }
  decoder.refuse("its shape does not go with its factors' types");
}

bool negates(Decoder& decoder, size_t index) {
  const auto scale = static_cast<int64_t>(decoder.literal(index));
  if (scale != 1 && scale != -1) decoder.refuse("a scale must be 1 or -1");
  return scale < 0;
}

void emit_reads(Decoder& decoder, Factors factors, int columns) {
  // Floats have two scales. Then 16-bit ones say whether each operand in memory is transposed.
  const bool a_is_held = decoder.operand(1).kind == Operand::Kind::kList;
  const size_t count = is_integer(factors.a) ? 4 : is_byte(factors.a) ? 6 : a_is_held ? 7 : 8;
  if (decoder.operand_count() != count) decoder.refuse(fmt::format("it needs {} operands", count));
  if (count == 8 && decoder.literal(6) != 0) decoder.refuse("A cannot be transposed");
  const bool transposes_b = count > 6 && decoder.literal(count - 1) != 0;
  if (transposes_b && 2 * columns != kSwizzledLineBytes) {
    decoder.refuse("a transposed B must have 64 columns");
  }
  const auto emit = [&](Handler handler, const std::vector<Value>& sources) {
    Instruction& step = decoder.emit_list(handler, {}, sources).instruction;
    step.immediate = factors.packed();
    step.site = columns;
  };
  emit(transposes_b ? read_b<true> : read_b<false>,
       {decoder.source(2, Type::kU64),
        decoder.constant(count > 4 && negates(decoder, 4) != negates(decoder, 5))});
  decoder.last_step().instruction.flow = Flow::kCollective;
  if (!a_is_held) return emit(read_shared_a, {decoder.source(1, Type::kU64)});
  std::vector<Value> fragment;
  for (const Operand& a : decoder.list(1, 4)) fragment.push_back(decoder.source(a, Type::kU32));
  emit(read_held_a, fragment);
}

void decode_product(Decoder& decoder) {
  const Type sum_type = decoder.take_type();
  const Factors factors = take_factors(decoder);
  if (sum_type != (is_integer(factors.a) ? Type::kS32 : Type::kF32)) {
    decoder.refuse("only s32 sums of integers and f32 sums of floats are known");
  }
  const int columns = take_columns(decoder, factors.a);
  const Value adds = decoder.source(3, Type::kPredicate);
  emit_reads(decoder, factors, columns);
  const Handler multiply = is_integer(factors.a) ? multiply_tile<kLineBytes, true>
                           : is_byte(factors.a)  ? multiply_tile<kLineBytes, false>
                                                 : multiply_tile<kLineBytes / 2, false>;

  // One step cannot name so many registers.
  const std::span<const Operand> sums = decoder.list(0, columns / 2);
  for (int column = 0; column < columns; column += kTileColumns) {
    std::vector<Value> tile;
    for (const Operand& sum : sums.subspan(column / 2, 4)) {
      tile.push_back(decoder.result(sum, sum_type));
    }
    std::vector<Value> sources = tile;
    sources.push_back(adds);
    Instruction& step = decoder.emit_list(multiply, tile, sources).instruction;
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
    return emit_collective(decoder, wait_group, decoder.literal(0));
  }
  decoder.require("mma_async");
  decode_product(decoder);
}

}  // namespace

bool reads_held_fragment(const DraftInstruction& step) {
  return step.instruction.execute == read_held_a;
}

void add_warpgroup_product_opcodes(OpcodeTable& table) {
  table["wgmma"] = decode_wgmma;
}

}  // namespace graphc::sim
