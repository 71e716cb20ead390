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

}  // namespace graphc::sim
