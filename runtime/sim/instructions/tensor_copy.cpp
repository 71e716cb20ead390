// cp.async.bulk.tensor: the engine that copies a box of a tensor map into shared memory.
#include "runtime/sim/failure.h"
#include "runtime/sim/instructions/addressing.h"
#include "runtime/sim/machine/memory_access.h"
#include "runtime/sim/machine/tensor_map.h"

namespace graphc::sim {
namespace {

constexpr int64_t kLineElements = kSwizzledLineBytes / TensorMap::kElementBytes;

// Operand 0 is the map's generic address.
TensorMap read_map(Warp& warp, const Instruction& instruction, int lane) {
  const uint64_t address = warp.lanes<uint64_t>(instruction.operands[0])[lane];
  if (address % TensorMap::kAlignment != 0) {
    throw LaneFault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned tensor map at {:#x}", address);
  }
  const std::vector<uint8_t>& parameters = warp.block->launch->parameters;
  TensorMap map{.signature = 0};
  if (address < kSharedWindow) {
    std::memcpy(&map, read_global(warp, instruction.site, lane, address, sizeof(CUtensorMap)),
                sizeof map);
  } else if (in_window(address, kParameterWindow) &&
             address - kParameterWindow + sizeof(CUtensorMap) <= parameters.size()) {
    std::memcpy(&map, &parameters[address - kParameterWindow], sizeof map);
  }
  if (map.signature != TensorMap::kSignature) {
    throw LaneFault(lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                    "{:#x} is no tensor map from cuTensorMapEncodeTiled, in global memory or in a "
                    "__grid_constant__ parameter",
                    address);
  }
  return map;
}

// What lies outside the matrix is zero, and is not read.
std::array<uint8_t, kSwizzledLineBytes> read_line(Warp& warp, uint32_t site, int lane,
                                                  const TensorMap& map, int64_t line,
                                                  int64_t position) {
  std::array<uint8_t, kSwizzledLineBytes> bytes{};
  const int64_t first = std::max<int64_t>(position, 0);
  const int64_t end = std::min<int64_t>(position + kLineElements, map.length);
  if (static_cast<uint64_t>(line) >= map.lines || first >= end) return bytes;
  const uint64_t address = map.address + line * map.pitch_bytes + first * TensorMap::kElementBytes;
  const uint32_t count = (end - first) * TensorMap::kElementBytes;
  std::memcpy(&bytes[(first - position) * TensorMap::kElementBytes],
              read_global(warp, site, lane, address, count), count);
  GraphcSimCounters& counters = warp.block->counters;
  counters.global_load_bytes += count;
  counters.global_sectors += round_up(address % kSectorBytes + count, kSectorBytes) / kSectorBytes;
  counters.global_ideal_sectors += round_up(count, kSectorBytes) / kSectorBytes;
  return bytes;
}

// Operands: the map, the box's position in a line and its first line, where it goes, the mbarrier.
void copy_box(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_lane(active, [&](int lane) {
    const TensorMap map = read_map(warp, instruction, lane);
    const int64_t position = warp.lanes<int32_t>(instruction.operands[1])[lane];
    const int64_t first_line = warp.lanes<int32_t>(instruction.operands[2])[lane];
    const uint32_t to = warp.lanes(instruction.operands[3])[lane];
    if (to % kSwizzledLineBytes != 0 || position * TensorMap::kElementBytes % kChunkBytes != 0) {
      throw LaneFault(lane, CUDA_ERROR_MISALIGNED_ADDRESS,
                      "misaligned copy of a box from element {} of its lines to shared address {}: "
                      "they must be multiples of 16 and of 128 bytes",
                      position, to);
    }
    BlockState& block = *warp.block;
    const AsyncOperation copy = block.shared.async().start_operation();
    for (uint32_t line = 0; line < map.box_lines; ++line) {
      const auto bytes = read_line(warp, instruction.site, lane, map, first_line + line, position);
      for (uint32_t offset = 0; offset < kSwizzledLineBytes; offset += kChunkBytes) {
        block.shared.write_async(swizzled(to + line * kSwizzledLineBytes + offset),
                                 warp.thread(lane), copy, &bytes[offset]);
      }
    }
    block.counters.shared_wavefronts += map.box_lines;
    block.counters.shared_ideal_wavefronts += map.box_lines;
    block.mbarriers.report_copy(warp.lanes(instruction.operands[4])[lane], warp.thread(lane), copy,
                                map.box_lines * kSwizzledLineBytes);
  });
}

// No cache is modelled, so only the map can be wrong.
void prefetch_box(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_lane(active, [&](int lane) { read_map(warp, instruction, lane); });
}

// The map and the two coordinates of `[map, {x, y}]`.
std::vector<Value> box_sources(Decoder& decoder, size_t index) {
  const Address map = decoder.address(index, Space::kGeneric, 2);
  if (map.base.width != Width::k64) decoder.refuse("the map needs a generic address");
  std::vector<Value> sources = {
      emit_add(decoder, map.base, decoder.constant(map.offset, Width::k64))};
  for (const Operand& coordinate : decoder.operand(index).items) {
    sources.push_back(decoder.source(coordinate, Type::kS32));
  }
  return sources;
}

}  // namespace

void decode_tensor_copy(Decoder& decoder) {
  decoder.require_target(90);
  for (const std::string_view modifier : {"tensor", "2d", "global"}) decoder.require(modifier);
  decoder.take("tile");
  decoder.take("L2::cache_hint");
  if (decoder.take("prefetch")) {
    decoder.require("L2");
    decoder.emit_list(prefetch_box, {}, box_sources(decoder, 0));
  } else {
    decoder.require("mbarrier::complete_tx::bytes");
    // A block is a cluster of its own.
    if (decoder.take_any({"shared::cluster", "shared::cta"}).empty()) decoder.refuse();
    std::vector<Value> sources = box_sources(decoder, 1);
    sources.push_back(shared_address(decoder, 0, Space::kShared));
    sources.push_back(shared_address(decoder, 2, Space::kShared));
    decoder.emit_list(copy_box, {}, sources);
  }
  set_site(decoder, decoder.last_step().instruction);
  decoder.builder().kernel().has_async_proxy = true;
}

}  // namespace graphc::sim
