// Loads, stores and address conversions.
#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/addressing.h"
#include "runtime/sim/instructions/lanewise.h"
#include "runtime/sim/instructions/transpose.h"
#include "runtime/sim/machine/memory_access.h"

namespace graphc::sim {
namespace {

// A load's operands are its registers and then the address; a store's, the other way round. Both
// take two steps: `execute` moves bytes between memory and the transfer buffer, and `inner`
// between the buffer and registers.

template <typename Element>
using Bits = std::conditional_t<sizeof(Element) == 8, uint64_t, uint32_t>;

// Fills four registers from the 16 bytes at `quad_of(lane)`.
template <typename QuadOf>
void unpack_quads(Warp& warp, const Instruction& instruction, Mask active, QuadOf quad_of) {
  alignas(32) uint32_t spare[4][kLanes];
  uint32_t* results[4];
  for (int i = 0; i < 4; ++i) {
    results[i] = active == kAllLanes ? warp.lanes(instruction.operands[i]) : spare[i];
  }
  for (int lane = 0; lane < kLanes; lane += 8) {
    Words8 rows[4];
    for (int i = 0; i < 4; ++i) rows[i] = load_two_quads(quad_of(lane + i), quad_of(lane + i + 4));
    transpose_4x4_pairs(rows);
    for (int i = 0; i < 4; ++i) store_vector(results[i] + lane, rows[i]);
  }
  if (active == kAllLanes) return;
  for (int i = 0; i < 4; ++i) warp.set_lanes(instruction.operands[i], spare[i], active);
}

template <typename Element, int kCount>
void unpack(Warp& warp, const Instruction& instruction, Mask active) {
  const auto* elements = reinterpret_cast<const Element*>(warp.block->transfer);
  if constexpr (sizeof(Element) == 4 && kCount == 4) {
    unpack_quads(warp, instruction, active, [&](int lane) { return elements + 4 * lane; });
  } else {
    alignas(32) Bits<Element> values[kCount][kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 extends the sign.
      for (int i = 0; i < kCount; ++i) values[i][lane] = elements[lane * kCount + i];
    }
    for (int i = 0; i < kCount; ++i) warp.set_lanes(instruction.operands[i], values[i], active);
  }
}

template <typename Element, int kCount>
void pack(Warp& warp, const Instruction& instruction, Mask) {
  auto* __restrict elements = reinterpret_cast<Element*>(warp.block->transfer);
  const Bits<Element>* values[kCount];
  for (int i = 0; i < kCount; ++i)
    values[i] = warp.lanes<Bits<Element>>(instruction.operands[1 + i]);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < kCount; ++i) elements[lane * kCount + i] = values[i][lane];
  }
}

// Calls `choose(std::integral_constant)` for a power of two up to `kLimit`.
template <int kLimit, typename Choose>
Handler for_power_of_two(int value, Choose choose) {
  if constexpr (kLimit > 1) {
    if (value < kLimit) return for_power_of_two<kLimit / 2>(value, choose);
  }
  return choose(std::integral_constant<int, kLimit>{});
}

template <bool kLoads>
Handler register_step(Type type, int count) {
  const auto of = [&]<typename Element>(Element) {
    return for_power_of_two < sizeof(Element) == 8
               ? 2
               : 4 > (count, [](auto kCount) -> Handler {
                   if constexpr (kLoads) return unpack<Element, kCount>;
                   return pack<std::make_unsigned_t<Element>, kCount>;
                 });
  };
  switch (byte_size(type)) {
    case 1: return is_signed(type) ? of(int8_t{}) : of(uint8_t{});
    case 2: return is_signed(type) ? of(int16_t{}) : of(uint16_t{});
    case 4: return of(uint32_t{});
    default: return of(uint64_t{});
  }
}

// A load's address follows as many as four registers; the decoder repeats it in this place.
constexpr int kLoadAddress = 4;

template <int kSize>
void load_generic(Warp& warp, const GlobalRequest& request, bool is_strong) {
  const Mask shared = lanes_in_window(request, kSharedWindow);
  const Mask local = lanes_in_window(request, kLocalWindow);
  const Mask parameter = lanes_in_window(request, kParameterWindow);
  const Mask global = request.lanes & ~(shared | local | parameter);
  if (shared != 0) Memory<kSize>::load_shared(warp, {request, shared}, is_strong);
  if (local != 0) Memory<kSize>::load_local(warp, {request, local});
  if (parameter != 0) Memory<kSize>::load_parameter(warp, {request, parameter});
  if (global != 0) Memory<kSize>::load_global(warp, {request, global});
}

template <int kSize>
void store_generic(Warp& warp, const GlobalRequest& request, bool is_strong) {
  const Mask shared = lanes_in_window(request, kSharedWindow);
  const Mask local = lanes_in_window(request, kLocalWindow);
  const Mask global = request.lanes & ~(shared | local);
  if (shared != 0) Memory<kSize>::store_shared(warp, {request, shared}, is_strong);
  if (local != 0) Memory<kSize>::store_local(warp, {request, local});
  if (global != 0) Memory<kSize>::store_global(warp, {request, global});
}

template <Space kSpace>
using RequestTo = std::conditional_t<kSpace == Space::kGlobal || kSpace == Space::kGeneric,
                                     GlobalRequest, WindowRequest>;

template <Space kSpace, int kSize>
void load(Warp& warp, const Instruction& instruction, Mask active) {
  const RequestTo<kSpace> request(warp, instruction, instruction.operands[kLoadAddress],
                                  instruction.immediate, active);
  if constexpr (kSpace == Space::kGlobal) Memory<kSize>::load_global(warp, request);
  if constexpr (kSpace == Space::kShared) Memory<kSize>::load_shared(warp, request, false);
  if constexpr (kSpace == Space::kLocal) Memory<kSize>::load_local(warp, request);
  if constexpr (kSpace == Space::kParameter) Memory<kSize>::load_parameter(warp, request);
  if constexpr (kSpace == Space::kGeneric) load_generic<kSize>(warp, request, false);
  instruction.inner(warp, instruction, active);
}

// The load of an FMA matmul's inner loop, in one step.
void load_shared_quads(Warp& warp, const Instruction& instruction, Mask active) {
  const WindowRequest request(warp, instruction, instruction.operands[kLoadAddress],
                              instruction.immediate, active);
  warp.block->shared.check_load(shared_access(warp, request, 16, false, false));
  const uint8_t* const data = warp.block->shared.data();
  unpack_quads(warp, instruction, active, [&](int lane) { return data + request.addresses[lane]; });
}

template <Space kSpace, int kSize>
void store(Warp& warp, const Instruction& instruction, Mask active) {
  const RequestTo<kSpace> request(warp, instruction, instruction.operands[0], instruction.immediate,
                                  active);
  instruction.inner(warp, instruction, active);
  if constexpr (kSpace == Space::kGlobal) Memory<kSize>::store_global(warp, request);
  if constexpr (kSpace == Space::kShared) Memory<kSize>::store_shared(warp, request, false);
  if constexpr (kSpace == Space::kLocal) Memory<kSize>::store_local(warp, request);
  if constexpr (kSpace == Space::kGeneric) store_generic<kSize>(warp, request, false);
}

template <int kSize>
void load_strong(Warp& warp, const Instruction& instruction, Mask active) {
  const GlobalRequest request(warp, instruction, instruction.operands[kLoadAddress],
                              instruction.immediate, active);
  begin_strong_access(warp, request);
  load_generic<kSize>(warp, request, true);
  for_each_lane(active, [&](int lane) { note_strong_read(warp, request, lane); });
  instruction.inner(warp, instruction, active);
}

template <int kSize>
void store_strong(Warp& warp, const Instruction& instruction, Mask active) {
  const GlobalRequest request(warp, instruction, instruction.operands[0], instruction.immediate,
                              active);
  instruction.inner(warp, instruction, active);
  begin_strong_access(warp, request);
  store_generic<kSize>(warp, request, true);
  for_each_lane(active,
                [&](int lane) { note_strong_write(warp, request, lane, Use::kWrite, true); });
}

template <bool kLoads, Space kSpace>
Handler memory_step(int size) {
  return for_power_of_two<16>(size, [](auto kSize) -> Handler {
    if constexpr (kLoads) {
      return load<kSpace, kSize>;
    } else {
      return store<kSpace, kSize>;
    }
  });
}

template <bool kLoads>
Handler memory_step(Space space, int size, const MemoryOrder& order) {
  if (space == Space::kGeneric && order.is_strong()) {
    return for_power_of_two<16>(size, [](auto kSize) -> Handler {
      return kLoads ? load_strong<kSize> : store_strong<kSize>;
    });
  }
  switch (space) {
    case Space::kGlobal: return memory_step<kLoads, Space::kGlobal>(size);
    case Space::kShared: return memory_step<kLoads, Space::kShared>(size);
    case Space::kLocal: return memory_step<kLoads, Space::kLocal>(size);
    case Space::kParameter: return memory_step<true, Space::kParameter>(size);
    default: return memory_step<kLoads, Space::kGeneric>(size);
  }
}

struct Transfer {
  explicit Transfer(Decoder& decoder)
      : order(take_memory_order(decoder, "weak")),
        space(decoder.take_space()),
        type(decoder.take_type()),
        count(decoder.take("v4") ? 4 : (decoder.take("v2") ? 2 : 1)),
        size(count * byte_size(type)) {
    take_cache_hints(decoder);
    if (size > 16 || type == Type::kPredicate) decoder.refuse();
  }

  Address address(Decoder& decoder, size_t index) const {
    const Address written = decoder.address(index, space);
    const bool is_private = written.space == Space::kLocal || written.space == Space::kParameter;
    return order.is_strong() && !is_private ? to_generic(decoder, written) : written;
  }

  MemoryOrder order;
  Space space;
  Type type;
  int count;
  int size;
};

// A kernel parameter is the same for the whole launch, so reading it is a move.
bool decode_parameter_read(Decoder& decoder, const Transfer& transfer) {
  const std::optional<uint32_t> offset = decoder.parameter_offset(1);
  if (!offset || byte_size(transfer.type) < 4 || *offset % transfer.size != 0 ||
      uint64_t{*offset} + transfer.size > decoder.builder().kernel().parameter_bytes) {
    return false;
  }
  uint32_t next = *offset;
  for (const Operand& result : decoder.list(0, transfer.count)) {
    emit_move(decoder, decoder.result(result, transfer.type),
              decoder.builder().draft().preset(Preset::Source::kParameter, width_of(transfer.type),
                                               next));
    next += byte_size(transfer.type);
  }
  return true;
}

void decode_load(Decoder& decoder) {
  const bool is_non_coherent = decoder.take("nc");
  const Transfer transfer(decoder);
  if (decode_parameter_read(decoder, transfer)) return;
  const Address address = transfer.address(decoder, 1);
  std::vector<Value> results;
  for (const Operand& result : decoder.list(0, transfer.count)) {
    results.push_back(decoder.result(result, transfer.type));
  }
  const std::vector<Value> sources(kLoadAddress + 1 - transfer.count, address.base);
  Handler handler = memory_step<true>(address.space, transfer.size, transfer.order);
  if (handler == load<Space::kShared, 16> && transfer.count == 4) handler = load_shared_quads;
  Instruction& instruction = decoder.emit_list(handler, results, sources).instruction;
  instruction.inner = register_step<true>(transfer.type, transfer.count);
  set_address(decoder, instruction, address,
              {.order = transfer.order,
               .observes = transfer.order.is_strong(),
               .is_non_coherent = is_non_coherent});
}

void decode_store(Decoder& decoder) {
  const Transfer transfer(decoder);
  const Address address = transfer.address(decoder, 0);
  if (address.space == Space::kParameter) decoder.refuse("kernel parameters are read-only");
  std::vector<Value> sources = {address.base};
  for (const Operand& source : decoder.list(1, transfer.count)) {
    sources.push_back(decoder.source(source, transfer.type));
  }
  const Handler handler = memory_step<false>(address.space, transfer.size, transfer.order);
  Instruction& instruction = decoder.emit_list(handler, {}, sources).instruction;
  instruction.inner = register_step<false>(transfer.type, transfer.count);
  set_address(decoder, instruction, address, {.order = transfer.order});
}

uint64_t window_of(Space space) {
  if (space == Space::kShared) return kSharedWindow;
  if (space == Space::kLocal) return kLocalWindow;
  return space == Space::kParameter ? kParameterWindow : 0;
}

void decode_convert_address(Decoder& decoder) {
  const bool from_generic = decoder.take("to");
  const uint64_t window = window_of(decoder.take_space());
  decoder.require("u64");
  Value address = decoder.source(1, Type::kU64);
  if (window != 0) {
    address =
        emit_add(decoder, address, decoder.constant(from_generic ? -window : window, Width::k64));
  }
  emit_move(decoder, decoder.result(0, Type::kU64), address);
}

void decode_is_space(Decoder& decoder) {
  const Handler handler = lanewise<bool, uint64_t, uint64_t>([](uint64_t address, uint64_t window) {
    return window == 0 ? address < kSharedWindow : in_window(address, window);
  });
  decoder.emit(handler, {decoder.result(0, Type::kPredicate)},
               {decoder.source(1, Type::kU64),
                decoder.constant(window_of(decoder.take_space()), Width::k64)});
}

void decode_prefetch(Decoder& decoder) {
  if (decoder.take("tensormap")) decoder.require_target(90);
  decoder.take_space();
  decoder.take_any({"L1", "L2"});
  decoder.take_prefixed("L2::");
}

}  // namespace

void add_memory_opcodes(OpcodeTable& table) {
  table["ld"] = table["ldu"] = decode_load;
  table["st"] = decode_store;
  table["cvta"] = decode_convert_address;
  table["isspacep"] = decode_is_space;
  table["prefetch"] = decode_prefetch;
}

}  // namespace graphc::sim
