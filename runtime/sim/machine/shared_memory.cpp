#include "runtime/sim/machine/shared_memory.h"

#include <algorithm>
#include <cstring>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

constexpr uint16_t kWholeChunk = 0xffff;

template <int kSize>
void scatter(const SharedAccess& access, const uint8_t* values, uint8_t* data) {
  for_each_lane_unrolled(access.lanes, [&](int lane) {
    std::memcpy(data + access.offsets[lane], values + lane * kSize, kSize);
  });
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

const SharedFootprint& SharedMemory::admit(const SharedAccess& access) {
  const SharedFootprint& footprint = footprints_.of_shared(access);
  const int64_t origin = access.offsets[0];
  if (!footprint.aligned || origin + footprint.lowest_offset < 0 ||
      origin + footprint.highest_offset >= std::ssize(data_)) [[unlikely]] {
    for_each_lane(access.lanes, [&](int lane) { examine_placement(access, lane); });
  }
  counters_.shared_wavefronts += footprint.wavefronts;
  counters_.shared_ideal_wavefronts += footprint.ideal_wavefronts;
  return footprint;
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
  const SharedFootprint& footprint = admit(access);
  Chunk* const current = &current_[access.offsets[0] / kChunkBytes];
  uint32_t doubtful = 0;
  for (const auto [chunk, bits] : footprint.pieces()) {
    doubtful |= current[chunk].no_read & bits;
    current[chunk].no_write |= bits;
  }
  if (doubtful == 0) return races_.log(access);
  for_each_lane(access.lanes, [&](int lane) { examine(access, lane, true, false); });
}

void SharedMemory::check_update(const SharedAccess& access) {
  admit(access);
  for_each_lane(access.lanes, [&](int lane) {
    examine(access, lane, true, false);
    current_[access.offsets[lane] / kChunkBytes] = {kWholeChunk, kWholeChunk};
  });
}

void SharedMemory::store(const SharedAccess& access, const uint8_t* values, bool stays_pending) {
  const SharedFootprint& footprint = admit(access);
  Chunk* const current = &current_[access.offsets[0] / kChunkBytes];
  uint32_t doubtful = footprint.lanes_overlap;
  for (const auto [chunk, bits] : footprint.pieces()) {
    doubtful |= current[chunk].no_write & bits;
    current[chunk].no_read |= bits;
    current[chunk].no_write |= bits;
  }

  if (doubtful == 0) {
    races_.log(access);
    switch (access.size) {
      case 1: scatter<1>(access, values, data()); break;
      case 2: scatter<2>(access, values, data()); break;
      case 4: scatter<4>(access, values, data()); break;
      case 8: scatter<8>(access, values, data()); break;
      default: scatter<16>(access, values, data());
    }
  } else {
    for_each_lane(access.lanes, [&](int lane) {
      uint8_t* const place = data() + access.offsets[lane];
      const uint8_t* const value = values + lane * access.size;
      examine(access, lane, false, std::memcmp(place, value, access.size) == 0);
      std::memcpy(place, value, access.size);
    });
  }
  set_pending(access, footprint, stays_pending);
}

void SharedMemory::set_pending(const SharedAccess& access, const SharedFootprint& footprint,
                               bool pending) {
  Chunk* const lasting = &lasting_[access.offsets[0] / kChunkBytes];
  for (const auto [chunk, bits] : footprint.pieces()) {
    const uint16_t set = pending ? bits : 0;
    lasting[chunk].no_read = (lasting[chunk].no_read & ~bits) | set;
    lasting[chunk].no_write = (lasting[chunk].no_write & ~bits) | set;
  }
}

void SharedMemory::finish_copy(const SharedAccess& access) {
  // `current_` has had these bits set since the copy started, as a write now requires.
  set_pending(access, footprints_.of_shared(access), false);
  races_.log(access);
}

}  // namespace graphc::sim
