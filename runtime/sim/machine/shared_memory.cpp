#include "runtime/sim/machine/shared_memory.h"

#include <algorithm>
#include <cstring>

#include "runtime/sim/failure.h"

namespace graphc::sim {
namespace {

constexpr uint32_t kMbarrierBytes = 8;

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

SharedAccess access_by(int thread, uint32_t offset, uint32_t size, bool writes) {
  SharedAccess access{.lanes = kLaneBit[thread % kLanes],
                      .size = static_cast<uint8_t>(size),
                      .warp = static_cast<uint8_t>(thread / kLanes),
                      .writes = writes};
  std::fill_n(access.offsets, kLanes, offset);
  return access;
}

void refuse_conflict(const SharedAccess& access, int lane,
                     const std::optional<RaceDetector::Conflict>& conflict) {
  if (!conflict) return;
  throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                  "race: {}, which thread {} of the block {} with no barrier in between",
                  describe(access, lane), conflict->thread, conflict->wrote ? "wrote" : "read");
}

}  // namespace

void SharedMemory::configure(std::vector<ByteRange> variables, bool has_async_proxy) {
  has_async_proxy_ = has_async_proxy;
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
  mbarriers_.clear();
  async_.start_block(initial_.size());
  proxy_fences_.start_block(has_async_proxy_ ? initial_.size() : 0);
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
  if (!async_.is_unused()) [[unlikely]] {
    for_each_lane(access.lanes, [&](int lane) { examine_under_way(access, lane); });
  }
  counters_.shared_wavefronts += footprint.wavefronts;
  counters_.shared_ideal_wavefronts += footprint.ideal_wavefronts;
  return footprint;
}

void SharedMemory::examine_under_way(const SharedAccess& access, int lane) const {
  const uint32_t offset = access.offsets[lane];
  const uint32_t chunk = offset / kChunkBytes;
  if (async_.is_being_written(chunk, chunk_bits(offset, access.size), access.warp)) {
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    "race: {} while a copy to it may be under way; no wait has seen its phase of "
                    "the mbarrier end",
                    describe(access, lane));
  }
  if (const Mask readers = access.writes ? async_.readers(chunk, access.warp) : 0) {
    throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    "race: {} while a wgmma of warp {} may read it; a wgmma.wait_group, or a "
                    "barrier after that, is missing",
                    describe(access, lane), first_lane(readers));
  }
}

void SharedMemory::examine_lasting(const SharedAccess& access, int lane, bool reads) const {
  const uint32_t offset = access.offsets[lane];
  const uint16_t bits = chunk_bits(offset, access.size);
  const Chunk& lasting = lasting_[offset / kChunkBytes];
  if ((lasting.no_write & bits) != 0) {
    examine_placement(access, lane);
    for (const uint32_t barrier : mbarriers_) {
      if (barrier >= offset + access.size || offset >= barrier + kMbarrierBytes) continue;
      throw LaneFault(lane, CUDA_ERROR_LAUNCH_FAILED, "{}, which holds an mbarrier",
                      describe(access, lane));
    }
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
}

void SharedMemory::examine(const SharedAccess& access, int lane, bool reads, bool same_value) {
  examine_lasting(access, lane, reads);
  refuse_conflict(access, lane, races_.check(access, lane, same_value));
}

void SharedMemory::examine_async(uint32_t offset, int thread, bool writes) {
  const SharedAccess access = access_by(thread, offset, kChunkBytes, writes);
  const int lane = thread % kLanes;
  examine_placement(access, lane);
  examine_under_way(access, lane);
  examine_lasting(access, lane, !writes);
  refuse_conflict(access, lane, races_.find_conflict(access, lane, false));
}

void SharedMemory::report_unfenced(uint32_t offset, int thread, bool writes, int writer) {
  const int lane = thread % kLanes;
  throw LaneFault(
      lane, CUDA_ERROR_LAUNCH_FAILED,
      "race: {}, which thread {} of the block wrote with no fence.proxy.async in between",
      describe(access_by(thread, offset, kChunkBytes, writes), lane), writer);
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
  proxy_fences_.note_write(access, access.lanes);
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
  if (!stays_pending) proxy_fences_.note_write(access, access.lanes);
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
  proxy_fences_.note_write(access, access.lanes);
}

void SharedMemory::hand_over_copy(const SharedAccess& access, Mask lanes,
                                  AsyncOperation operation) {
  for_each_lane(lanes, [&](int lane) {
    const uint32_t chunk = access.offsets[lane] / kChunkBytes;
    const uint16_t bits = chunk_bits(access.offsets[lane], access.size);
    // The operation guards these bytes from here on.
    for (Chunk* state : {&lasting_[chunk], &current_[chunk]}) {
      state->no_read &= ~bits;
      state->no_write &= ~bits;
    }
    async_.note_write(chunk, bits, operation);
  });
  proxy_fences_.note_write(access, lanes, operation);
}

void SharedMemory::write_async(uint32_t offset, int thread, AsyncOperation operation,
                               const uint8_t* values) {
  const uint32_t chunk = offset / kChunkBytes;
  const int warp = thread / kLanes;
  if (chunk >= current_.size() || current_[chunk].no_write != 0 ||
      async_.is_being_written(chunk, kWholeChunk, warp) || async_.readers(chunk, warp) != 0) {
    examine_async(offset, thread, true);
  }
  check_fenced(offset, thread, true);
  proxy_fences_.note_async_write(chunk);
  // Whatever is ordered after this write is also after all that came before it.
  lasting_[chunk] = current_[chunk] = {};
  async_.note_write(chunk, kWholeChunk, operation);
  std::memcpy(&data_[offset], values, kChunkBytes);
}

void SharedMemory::place_mbarrier(uint32_t offset, int thread) {
  const std::array<uint8_t, kLanes * kMbarrierBytes> opaque{};
  store(access_by(thread, offset, kMbarrierBytes, true), opaque.data(), true);
  mbarriers_.push_back(offset);
}

void SharedMemory::check_mbarrier_use(uint32_t offset, int thread) {
  const SharedAccess access = access_by(thread, offset, kMbarrierBytes, false);
  refuse_conflict(access, thread % kLanes, races_.find_conflict(access, thread % kLanes, false));
}

}  // namespace graphc::sim
