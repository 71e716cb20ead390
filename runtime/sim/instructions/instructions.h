// The instruction set. Each file of this folder holds a family of opcodes: how they are decoded,
// and the handlers that they decode to. Rare forms are built from the steps of common ones.
#pragma once

#include <string_view>
#include <unordered_map>

#include "runtime/sim/ptx/decoder.h"

namespace graphc::sim {

using OpcodeTable = std::unordered_map<std::string_view, void (*)(Decoder&)>;

void add_arithmetic_opcodes(OpcodeTable& table);
void add_async_copy_opcodes(OpcodeTable& table);
void add_atomic_opcodes(OpcodeTable& table);
void add_bit_opcodes(OpcodeTable& table);
void add_comparison_opcodes(OpcodeTable& table);
void add_conversion_opcodes(OpcodeTable& table);
void add_float_opcodes(OpcodeTable& table);
void add_launch_control_opcodes(OpcodeTable& table);
void add_mbarrier_opcodes(OpcodeTable& table);
void add_memory_opcodes(OpcodeTable& table);
void add_tensor_core_opcodes(OpcodeTable& table);
void add_warp_opcodes(OpcodeTable& table);
void add_warpgroup_product_opcodes(OpcodeTable& table);

// The float forms of the opcodes that integers have too.
void decode_float_arithmetic(Decoder& decoder, Type type);
// cp.async.mbarrier and cp.async.bulk.
void decode_arrive_after_copies(Decoder& decoder);
void decode_tensor_copy(Decoder& decoder);

// Whether it is the step of a wgmma that reads A from registers, which are its sources.
bool reads_held_fragment(const DraftInstruction& step);
// Adds the checks on the registers of wgmma to a finished draft, and returns how many it watches.
uint32_t watch_warpgroup_sums(Draft& draft);

// Steps that several families use.

// If `from` is a temporary, this must be its last use.
void emit_move(Decoder& decoder, Value to, Value from);
Value emit_add(Decoder& decoder, Value a, Value b);
Value emit_not(Decoder& decoder, Value value);
Value emit_equal(Decoder& decoder, Value a, Value b);
void emit_select(Decoder& decoder, Value to, Value condition, Value if_true, Value if_false);
// `operation` is "and", "or" or "xor".
Value emit_predicate_logic(Decoder& decoder, std::string_view operation, Value first, Value second);
void emit_trap(Decoder& decoder);
Value emit_clock(Decoder& decoder);

// Between 32 and 64 bits.
Value emit_narrow(Decoder& decoder, Value value);
void emit_widen(Decoder& decoder, Value to, Value from, bool is_signed);
// From an 8- or 16-bit integer to 32 bits. Other types pass through.
Value emit_extend(Decoder& decoder, Value value, Type type);

// Two 16-bit values in a register.
Value emit_high_half(Decoder& decoder, Value pair);
Value emit_pack_halves(Decoder& decoder, Value low, Value high);

// Between f32 and the 16-bit floats. `type` may be a pair's; only the low half is converted.
Value emit_half_to_float(Decoder& decoder, Value half, Type type);
Value emit_float_to_half(Decoder& decoder, Value value, Type type);
// What .ftz and .sat do to an f32. Flushing also serves a value that is, or will be, of `type`.
Value emit_flush(Decoder& decoder, Value value, Type type);
Value emit_saturate(Decoder& decoder, Value value);
Value emit_relu(Decoder& decoder, Value value);

// Takes .rn, .rz, .rm or .rp.
std::string_view take_rounding(Decoder& decoder);
void set_rounding(Instruction& instruction, std::string_view rounding);

// An operand that is converted to f32 if it is a 16-bit float. `half` picks one of a pair.
Value float_source(Decoder& decoder, size_t index, Type type, int half, bool flush);

}  // namespace graphc::sim
