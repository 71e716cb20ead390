// What the decoders of memory instructions share.
#pragma once

#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/ptx/kernel_builder.h"

namespace graphc::sim {

// Takes the modifiers for ordering and scope. `implied` stands for a missing one of the former.
inline MemoryOrder take_memory_order(Decoder& decoder, std::string_view implied) {
  std::string_view kind =
      decoder.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  if (kind.empty()) kind = implied;
  const bool is_for_block = decoder.take_any({"cta", "gl", "gpu", "sys"}) == "cta";
  if (kind == "weak") return {};
  const bool does_both = kind == "acq_rel" || kind == "sc";
  return {is_for_block ? Reach::kBlock : Reach::kDevice, does_both || kind == "acquire",
          does_both || kind == "release"};
}

inline void take_cache_hints(Decoder& decoder) {
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.take_prefixed("L1::");
  decoder.take_prefixed("L2::");
}

inline void set_site(Decoder& decoder, Instruction& instruction, Site site = {}) {
  std::vector<Site>& sites = decoder.builder().kernel().sites;
  instruction.site = sites.size();
  site.line = instruction.line;
  sites.push_back(site);
}

// Gives a step that accesses memory its offset and a site of its own.
inline void set_address(Decoder& decoder, Instruction& instruction, const Address& address,
                        const Site& site = {}) {
  instruction.immediate = address.offset;
  set_site(decoder, instruction, site);
}

// Strong accesses are rare, so they all take the way of generic addresses.
inline Address to_generic(Decoder& decoder, const Address& address) {
  if (address.space != Space::kShared) return {Space::kGeneric, address.base, address.offset};
  const Handler handler = lanewise<uint64_t, uint32_t, uint32_t>(
      [](uint32_t base, uint32_t offset) { return kSharedWindow + (base + offset); });
  return {Space::kGeneric,
          decoder.compute(handler, Width::k64, {address.base, decoder.constant(address.offset)}),
          0};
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
