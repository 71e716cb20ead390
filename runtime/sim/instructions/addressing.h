// What the decoders of memory instructions share.
#pragma once

#include "runtime/sim/instructions/instructions.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {

// Takes the modifiers for caching and ordering. Returns whether the access may meet another such
// one without racing.
inline bool take_memory_order(Decoder& decoder) {
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak"});
  decoder.take_any({"cta", "gpu", "sys"});
  decoder.take_prefixed("L1::");
  decoder.take_prefixed("L2::");
  return !decoder.take_any({"volatile", "relaxed", "acquire", "release", "acq_rel"}).empty();
}

// Gives a step that accesses memory its offset and a site of its own.
inline void set_address(Decoder& decoder, Instruction& instruction, const Address& address) {
  instruction.immediate = address.offset;
  instruction.site = decoder.builder().kernel().site_count++;
}

// An operand's whole address within shared memory. `space` is the one that the instruction names.
inline Value shared_address(Decoder& decoder, size_t index, Space space) {
  const Address address = decoder.address(index, space);
  if (address.space != Space::kShared && address.space != Space::kGeneric) decoder.refuse();
  const Value base =
      address.space == Space::kGeneric ? emit_narrow(decoder, address.base) : address.base;
  return address.offset == 0 ? base : emit_add(decoder, base, decoder.constant(address.offset));
}

}  // namespace graphc::sim
