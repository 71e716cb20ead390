#include "runtime/sim/machine/shared_memory.h"

#include <algorithm>
#include <cstring>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

constexpr uint16_t kWholeChunk = 0xffff;

uint16_t chunk_bits(uint32_t offset, uint32_t size) {
  return ((1u << size) - 1) << (offset % 16);
}

std::string describe(const SharedAccess& access, int lane) {
  return fmt::format("{} of {} bytes at shared address {}", access.writes ? "write" : "read",
                     access.size, access.offsets[lane]);
}

}  // namespace

void SharedMemory::configure(std::vector<ByteRange> variables) {
  variables_ = std::move(variables);
  const uint32_t end = variables_.empty() ? 0 : variables_.back().offset + variables_.back().bytes;
  data_.resize(round_up(end, kChunkBytes));
  initial_.assign(data_.size() / kChunkBytes, {kWholeChunk, kWholeChunk});
  for (const ByteRange& variable : variables_) {
    const uint32_t variable_end = variable.offset + variable.bytes;
    for (uint32_t offset = variable.offset; offset < variable_end;) {
      const uint32_t size = std::min(kChunkBytes - offset % kChunkBytes, variable_end - offset);
      initial_[offset / kChunkBytes].no_write &= ~chunk_bits(offset, size);
      offset += size;
    }
  }
  races_.configure(data_.size());
}

void SharedMemory::start_block() {
  lasting_ = initial_;
  synchronize_block();
}

void SharedMemory::synchronize_block() {
  current_ = lasting_;
  races_.synchronize_block();
}

void SharedMemory::examine_placement(const SharedAccess& access, int lane) const {
  const uint64_t offset = access.offsets[lane];
  const ByteRange* nearest = nullptr;
  for (const ByteRange& variable : variables_) {
    if (nearest == nullptr || variable.offset <= offset) nearest = &variable;
  }
  if (nearest == nullptr) {
    throw LaneFault(lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                    "out-of-bounds {}: the launch has no shared memory", describe(access, lane));
  }
  if (offset < nearest->offset || offset + access.size > nearest->offset + nearest->bytes) {
    throw LaneFault(lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                    "out-of-bounds {}, offset {} of a {}-byte shared array", describe(access, lane),
                    static_cast<int32_t>(offset - nearest->offset), nearest->bytes);
  }
  if (offset % access.size != 0) {
    throw LaneFault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned {}", describe(access, lane));
  }
}

void SharedMemory::check_placement(const SharedAccess& access) const {
  uint32_t highest = 0;
  uint32_t all_bits = 0;
  for (const uint32_t offset : access.offsets) {
    highest = std::max(highest, offset);
    all_bits |= offset;
  }
  if (highest >= data_.size() || (all_bits & (access.size - 1)) != 0) [[unlikely]] {
    for_each_lane(access.lanes, [&](int lane) { examine_placement(access, lane); });
  }
}

void SharedMemory::examine(const SharedAccess& access, int lane, bool reads, bool same_value) {
  const uint32_t offset = access.offsets[lane];
  const uint16_t bits = chunk_bits(offset, access.size);
  const Chunk& lasting = lasting_[offset / kChunkBytes];
  if ((lasting.no_write & bits) != 0) {
    examine_placement(access, lane);
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    "race: {} while a cp.async to it is pending; a cp.async.wait_group is missing "
                    "or lets too many groups pass",
                    describe(access, lane));
  }
  if (reads && (lasting.no_read & bits) != 0) {
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    "uninitialized {}: nothing wrote it, or no barrier follows the write",
                    describe(access, lane));
  }
  if (const auto conflict = races_.check(access, lane, same_value)) {
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    "race: {}, which thread {} of the block {} with no barrier in between",
                    describe(access, lane), conflict->thread, conflict->wrote ? "wrote" : "read");
  }
}

void SharedMemory::check_load(const SharedAccess& access) {
  check_placement(access);
  Chunk* const chunks = current_.data();
  uint32_t doubtful = 0;
  // Marking whole chunks as read is quicker than marking bytes, and only costs a closer look.
#pragma GCC unroll 8
  for (const uint32_t offset : access.offsets) {
    Chunk& chunk = chunks[offset / kChunkBytes];
    doubtful |= chunk.no_read >> (offset % kChunkBytes);
    chunk.no_write = kWholeChunk;
  }
  if ((doubtful & chunk_bits(0, access.size)) == 0) return races_.log(access);
  for_each_lane(access.lanes, [&](int lane) { examine(access, lane, true, false); });
}

void SharedMemory::check_update(const SharedAccess& access) {
  check_placement(access);
  for_each_lane(access.lanes, [&](int lane) {
    examine(access, lane, true, false);
    current_[access.offsets[lane] / kChunkBytes] = {kWholeChunk, kWholeChunk};
  });
}

template <int kSize>
void SharedMemory::store_sized(const SharedAccess& access, const uint8_t* values) {
  Chunk* const current = current_.data();
  Chunk* const lasting = lasting_.data();
  uint8_t* const data = data_.data();
  uint32_t doubtful = 0;
  for_each_lane(access.lanes, [&](int lane) {
    const uint16_t bits = chunk_bits(access.offsets[lane], kSize);
    Chunk& chunk = current[access.offsets[lane] / kChunkBytes];
    doubtful |= chunk.no_write & bits;
    chunk.no_read |= bits;
    chunk.no_write |= bits;
  });
  if (doubtful == 0) races_.log(access);
  for_each_lane(access.lanes, [&](int lane) {
    const uint32_t offset = access.offsets[lane];
    const uint8_t* value = values + lane * kSize;
    if (doubtful != 0) examine(access, lane, false, std::memcmp(data + offset, value, kSize) == 0);
    lasting[offset / kChunkBytes].no_read &= ~chunk_bits(offset, kSize);
    std::memcpy(data + offset, value, kSize);
  });
}

void SharedMemory::store(const SharedAccess& access, const uint8_t* values) {
  check_placement(access);
  switch (access.size) {
    case 1: return store_sized<1>(access, values);
    case 2: return store_sized<2>(access, values);
    case 4: return store_sized<4>(access, values);
    case 8: return store_sized<8>(access, values);
    default: return store_sized<16>(access, values);
  }
}

void SharedMemory::start_copy(const SharedAccess& access, const uint8_t* values) {
  // The data may land at once, because nothing can look at it until the copy finishes.
  store(access, values);
  for_each_lane(access.lanes, [&](int lane) {
    const uint16_t bits = chunk_bits(access.offsets[lane], access.size);
    Chunk& chunk = lasting_[access.offsets[lane] / kChunkBytes];
    chunk.no_read |= bits;
    chunk.no_write |= bits;
  });
}

void SharedMemory::finish_copy(const SharedAccess& access) {
  // `current_` has had these bits set since the copy started, as a write now requires.
  for_each_lane(access.lanes, [&](int lane) {
    const uint16_t bits = chunk_bits(access.offsets[lane], access.size);
    Chunk& chunk = lasting_[access.offsets[lane] / kChunkBytes];
    chunk.no_read &= ~bits;
    chunk.no_write &= ~bits;
  });
  races_.log(access);
}

}  // namespace graphc::sim
