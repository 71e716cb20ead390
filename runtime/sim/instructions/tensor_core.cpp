// ldmatrix and mma. Read lane after lane, a fragment's register is a row-major tile of 8 rows and
// 16 bytes, which are 8-bit values, halves or tf32 values. A's tiles alternate between rows 0-7 and
// 8-15 as they advance along K; B's tiles hold B transposed. Four lanes share a row of the
// accumulator, with the even columns in one register and the odd ones in the next.
#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/addressing.h"
#include "runtime/sim/instructions/factors.h"
#include "runtime/sim/instructions/rounding.h"
#include "runtime/sim/instructions/transpose.h"
#include "runtime/sim/machine/memory_access.h"

namespace graphc::sim {
namespace {

constexpr int kTileRows = 8;
constexpr int kRowBytes = 16;

using Floats8 = float __attribute__((vector_size(32)));

void require_whole_warp(Mask active) {
  if (active != kAllLanes) {
    throw LaneFault(first_lane(active), CUDA_ERROR_LAUNCH_FAILED,
                    "the instruction needs all 32 lanes, and only {:#010x} are left", active);
  }
}

template <int kTiles, bool kTransposes>
void load_matrix(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warp(active);
  const WindowRequest request(warp, instruction, instruction.operands[kTiles],
                              instruction.immediate, kAllLanes >> (kLanes - kTiles * kTileRows));
  SharedMemory& shared = warp.block->shared;
  shared.check_load(shared_access(warp, request, kRowBytes, false, false));
  const uint8_t* const data = shared.data();
  for (int tile = 0; tile < kTiles; ++tile) {
    Halves8 rows[kTileRows];
    for (int row = 0; row < kTileRows; ++row) {
      rows[row] = load_vector<Halves8>(data + request.addresses[tile * kTileRows + row]);
    }
    if (kTransposes) transpose_8x8(rows);
    uint32_t* const lanes = warp.lanes(instruction.operands[tile]);
    for (int row = 0; row < kTileRows; ++row) store_vector(lanes + 4 * row, rows[row]);
  }
}

void move_matrix(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warp(active);
  Halves8 rows[kTileRows];
  std::memcpy(rows, warp.lanes(instruction.operands[1]), sizeof rows);
  transpose_8x8(rows);
  std::memcpy(warp.lanes(instruction.operands[0]), rows, sizeof rows);
}

template <Type kType>
constexpr int kTileDepth = kType == Type::kTf32 ? 4 : 8;

// Converts a register's worth of elements.
template <Type kType>
void to_floats(const void* elements, float* floats) {
  const auto* halves = static_cast<const uint16_t*>(elements);
  if constexpr (kType == Type::kF16) {
    halves_to_floats<2 * kLanes>(halves, floats);
  } else if constexpr (kType == Type::kBf16) {
    for (int i = 0; i < 2 * kLanes; ++i) floats[i] = bfloat_to_float(halves[i]);
  } else {
    const auto* words = static_cast<const uint32_t*>(elements);
    for (int i = 0; i < kLanes; ++i) floats[i] = std::bit_cast<float>(words[i] & ~0x1fffu);
  }
}

// Gives the rows of a tile of B, each with its even columns before its odd ones.
template <Type kType>
void load_b_tile(const uint32_t* lanes, Floats8* rows) {
  if constexpr (kType == Type::kTf32) {
    Words8 words[4];
    for (int i = 0; i < 4; ++i) words[i] = load_vector<Words8>(lanes + 8 * i);
    transpose_4x4_pairs(words);
    to_floats<kType>(words, reinterpret_cast<float*>(rows));
  } else {
    Halves8 columns[kTileRows];
    for (int i = 0; i < kTileRows; ++i) {
      columns[i] = load_vector<Halves8>(lanes + 4 * (i % 4 * 2 + i / 4));
    }
    transpose_8x8(columns);
    to_floats<kType>(columns, reinterpret_cast<float*>(rows));
  }
}

// Operands: four of D, four of C, 2 * kSteps of A and kSteps of B.
template <Type kType, int kSteps>
void multiply_accumulate(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warp(active);
  constexpr int kDepth = kTileDepth<kType>;
  const Slot* const d = instruction.operands.data();
  const Slot* const c = d + 4;
  const Slot* const a = c + 4;
  const Slot* const b = a + 2 * kSteps;

  Floats8 b_rows[kSteps][kDepth];
  alignas(32) float a_tiles[2 * kSteps][kTileRows][kDepth];
  for (int i = 0; i < kSteps; ++i) load_b_tile<kType>(warp.lanes(b[i]), b_rows[i]);
  for (int i = 0; i < 2 * kSteps; ++i) to_floats<kType>(warp.lanes(a[i]), a_tiles[i][0]);

  Floats8 sums[2][kTileRows];
  for (int half = 0; half < 2; ++half) {
    const uint32_t* const even = warp.lanes(c[2 * half]);
    const uint32_t* const odd = warp.lanes(c[2 * half + 1]);
    Floats8 rows[kTileRows];
    for (int row = 0; row < kTileRows; ++row) {
      rows[row] = reinterpret_cast<Floats8>(load_two_quads(even + 4 * row, odd + 4 * row));
    }
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 1
      for (int k = 0; k < kDepth; ++k) {
        // The products are exact, so it makes no difference whether the host fuses this.
        for (int row = 0; row < kTileRows; ++row) {
          rows[row] += a_tiles[2 * step + half][row][k] * b_rows[step][k];
        }
      }
    }
    for (int row = 0; row < kTileRows; ++row) sums[half][row] = rows[row];
  }
  for (int half = 0; half < 2; ++half) {
    float* const even = warp.lanes<float>(d[2 * half]);
    float* const odd = warp.lanes<float>(d[2 * half + 1]);
    for (int row = 0; row < kTileRows; row += 2) {
      const Floats8 first = sums[half][row];
      const Floats8 second = sums[half][row + 1];
      store_vector(even + 4 * row,
                   __builtin_shufflevector(first, second, 0, 1, 2, 3, 8, 9, 10, 11));
      store_vector(odd + 4 * row,
                   __builtin_shufflevector(first, second, 4, 5, 6, 7, 12, 13, 14, 15));
    }
  }
  warp.block->counters.tensor_core_flops += 2 * 16 * 8 * kSteps * kDepth;
}

// The same operands. `immediate` holds the Factors.
template <bool kInteger, int kSteps>
void multiply_bytes(Warp& warp, const Instruction& instruction, Mask active) {
  require_whole_warp(active);
  const Slot* const d = instruction.operands.data();
  const Slot* const c = d + 4;
  const Slot* const a = c + 4;
  const Slot* const b = a + 2 * kSteps;
  const Factors factors = Factors::unpacked(instruction.immediate);
  const auto& a_values = byte_values(factors.a);
  const auto& b_values = byte_values(factors.b);
  const auto tile = [&](Slot slot) { return reinterpret_cast<const uint8_t*>(warp.lanes(slot)); };

  Floats8 products[2][kTileRows] = {};
  for (int step = 0; step < kSteps; ++step) {
    Floats8 b_rows[kRowBytes];
    for (int i = 0; i < kTileRows * kRowBytes; ++i) {
      b_rows[i % kRowBytes][i / kRowBytes] = b_values[tile(b[step])[i]];
    }
    for (int half = 0; half < 2; ++half) {
      const uint8_t* const bytes = tile(a[2 * step + half]);
      for (int k = 0; k < kRowBytes; ++k) {
        for (int row = 0; row < kTileRows; ++row) {
          products[half][row] += a_values[bytes[row * kRowBytes + k]] * b_rows[k];
        }
      }
    }
  }
  uint32_t sums[4][kLanes];
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      sums[i][lane] = add_byte_products<kInteger>(warp.lanes(c[i])[lane],
                                                  products[i / 2][lane / 4][lane % 4 * 2 + i % 2]);
    }
  }
  for (int i = 0; i < 4; ++i) warp.set_lanes(d[i], sums[i], active);
  warp.block->counters.tensor_core_flops += 2 * 16 * 8 * kSteps * kRowBytes;
}

void take_sync_aligned(Decoder& decoder) {
  decoder.require("sync");
  decoder.require("aligned");
}

template <int kTiles>
Handler matrix_loader(bool transposes) {
  return transposes ? load_matrix<kTiles, true> : load_matrix<kTiles, false>;
}

void decode_load_matrix(Decoder& decoder) {
  take_sync_aligned(decoder);
  decoder.require("m8n8");
  decoder.require("b16");
  const std::string_view count = decoder.take_any({"x1", "x2", "x4"});
  if (count.empty()) decoder.refuse();
  const int tiles = count[1] - '0';
  const bool transposes = decoder.take("trans");
  Address address = decoder.address(1, decoder.take_space());
  if (address.space == Space::kGeneric) address.base = emit_narrow(decoder, address.base);
  std::vector<Value> results;
  for (const Operand& result : decoder.list(0, tiles)) {
    results.push_back(decoder.result(result, Type::kU32));
  }
  Handler handler = matrix_loader<4>(transposes);
  if (tiles < 4) handler = tiles == 1 ? matrix_loader<1>(transposes) : matrix_loader<2>(transposes);
  Instruction& instruction = decoder.emit_list(handler, results, {&address.base, 1}).instruction;
  instruction.flow = Flow::kCollective;
  set_address(decoder, instruction, address);
}

void decode_move_matrix(Decoder& decoder) {
  take_sync_aligned(decoder);
  for (const std::string_view modifier : {"m8n8", "trans", "b16"}) decoder.require(modifier);
  decoder.emit(move_matrix, {decoder.result(0, Type::kU32)}, {decoder.source(1, Type::kU32)})
      .instruction.flow = Flow::kCollective;
}

template <Type kType>
Handler multiplier(int steps) {
  return steps == 1 ? multiply_accumulate<kType, 1> : multiply_accumulate<kType, 2>;
}

void add_factor_registers(Decoder& decoder, int steps, std::vector<Value>& sources) {
  for (const Operand& a : decoder.list(1, 2 * steps)) {
    sources.push_back(decoder.source(a, Type::kU32));
  }
  for (const Operand& b : decoder.list(2, steps)) sources.push_back(decoder.source(b, Type::kU32));
}

void decode_byte_mma(Decoder& decoder) {
  const Factors factors = take_factors(decoder);
  const bool integers = is_integer(factors.a);
  if (!integers) decoder.require_target(89);
  const int steps = decoder.take("m16n8k16") ? 1 : 2;
  if (steps == 2) decoder.require("m16n8k32");
  const Type sum_type = integers ? Type::kS32 : Type::kF32;
  if (decoder.take_type() != sum_type || decoder.take_type() != sum_type) decoder.refuse();

  std::vector<Value> results;
  std::vector<Value> sources;
  for (const Operand& d : decoder.list(0, 4)) results.push_back(decoder.result(d, sum_type));
  for (const Operand& c : decoder.list(3, 4)) sources.push_back(decoder.source(c, sum_type));
  add_factor_registers(decoder, steps, sources);
  constexpr Handler kHandlers[2][2] = {{multiply_bytes<false, 1>, multiply_bytes<false, 2>},
                                       {multiply_bytes<true, 1>, multiply_bytes<true, 2>}};
  Instruction& instruction =
      decoder.emit_list(kHandlers[integers][steps - 1], results, sources).instruction;
  instruction.flow = Flow::kCollective;
  instruction.immediate = factors.packed();
}

void decode_mma(Decoder& decoder) {
  take_sync_aligned(decoder);
  decoder.require("row");
  decoder.require("col");
  for (const std::string_view byte : {"u8", "s8", "e4m3", "e5m2"}) {
    if (decoder.has(byte)) return decode_byte_mma(decoder);
  }
  const Type sum_type = decoder.take_type();
  const Type type = decoder.take_type();
  const bool half_sums = sum_type == Type::kF16 && type == Type::kF16;
  int steps = 0;
  if (decoder.take(type == Type::kTf32 ? "m16n8k4" : "m16n8k8")) steps = 1;
  if (decoder.take(type == Type::kTf32 ? "m16n8k8" : "m16n8k16")) steps = 2;
  Handler handler = nullptr;
  if (type == Type::kF16) handler = multiplier<Type::kF16>(steps);
  if (type == Type::kBf16) handler = multiplier<Type::kBf16>(steps);
  if (type == Type::kTf32) handler = multiplier<Type::kTf32>(steps);
  if (handler == nullptr || steps == 0 || decoder.take_type() != type ||
      decoder.take_type() != sum_type || (sum_type != Type::kF32 && !half_sums)) {
    decoder.refuse();
  }

  // With f16 sums, a register holds an even column and the odd one after it.
  const std::span<const Operand> d = decoder.list(0, half_sums ? 2 : 4);
  const std::span<const Operand> c = decoder.list(3, d.size());
  std::vector<Value> results;
  std::vector<Value> sources;
  for (size_t i = 0; i < 4; ++i) {
    results.push_back(half_sums ? decoder.temporary(Width::k32) : decoder.result(d[i], Type::kF32));
    Value sum = half_sums ? decoder.source(c[i / 2], Type::kU32) : decoder.source(c[i], Type::kF32);
    if (half_sums && i % 2 == 1) sum = emit_high_half(decoder, sum);
    sources.push_back(half_sums ? emit_half_to_float(decoder, sum, sum_type) : sum);
  }
  add_factor_registers(decoder, steps, sources);
  decoder.emit_list(handler, results, sources).instruction.flow = Flow::kCollective;
  for (size_t i = 0; half_sums && i < d.size(); ++i) {
    const Value even = emit_float_to_half(decoder, results[2 * i], sum_type);
    const Value odd = emit_float_to_half(decoder, results[2 * i + 1], sum_type);
    emit_move(decoder, decoder.result(d[i], Type::kU32), emit_pack_halves(decoder, even, odd));
  }
}

}  // namespace

void add_tensor_core_opcodes(OpcodeTable& table) {
  table["ldmatrix"] = decode_load_matrix;
  table["movmatrix"] = decode_move_matrix;
  table["mma"] = decode_mma;
}

}  // namespace graphc::sim
