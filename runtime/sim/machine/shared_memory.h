// One block's shared memory, with all its checks: bounds, alignment, initialization, pending
// cp.async copies and races. A bit for each byte says whether reading or writing it could be
// wrong; only then does an access get a closer look.
#pragma once

#include <vector>

#include "runtime/sim/machine/async_accesses.h"
#include "runtime/sim/machine/footprint.h"
#include "runtime/sim/machine/kernel.h"
#include "runtime/sim/machine/proxy_fences.h"
#include "runtime/sim/sim_api.h"

namespace graphc::sim {

class SharedMemory {
 public:
  SharedMemory(FootprintCache& footprints, GraphcSimCounters& counters)
      : footprints_(footprints), counters_(counters) {}

  // `variables` are in order of address.
  void configure(std::vector<ByteRange> variables, bool has_async_proxy);
  void start_block();

  uint8_t* data() { return data_.data(); }

  // The caller then reads data(), or for an atomic access updates it.
  void check_load(const SharedAccess& access);
  void check_update(const SharedAccess& access);
  // `values` holds `access.size` bytes for each of the 32 lanes. Those of a cp.async stay pending:
  // touching them is an error until finish_copy, so nothing can tell that they landed early.
  void store(const SharedAccess& access, const uint8_t* values, bool stays_pending = false);
  void finish_copy(const SharedAccess& access);

  // Makes some lanes' part of a pending copy part of `operation` instead.
  void hand_over_copy(const SharedAccess& access, Mask lanes, AsyncOperation operation);

  // These touch one chunk, as part of an operation that `thread` of the block starts.
  const uint8_t* read_async(uint32_t offset, int thread, AsyncOperation operation) {
    const uint32_t chunk = offset / kChunkBytes;
    const int warp = thread / kLanes;
    if (chunk >= current_.size() || current_[chunk].no_read != 0 ||
        async_.is_being_written(chunk, kWholeChunk, warp)) [[unlikely]] {
      examine_async(offset, thread, false);
    }
    check_fenced(offset, thread, false);
    async_.note_read(chunk, warp, operation);
    return &data_[offset];
  }
  void write_async(uint32_t offset, int thread, AsyncOperation operation, const uint8_t* values);

  // Nothing else may touch an mbarrier's bytes, and its uses must be ordered after its making.
  void place_mbarrier(uint32_t offset, int thread);
  void check_mbarrier_use(uint32_t offset, int thread);

  void synchronize_block();
  Ordering& ordering() { return races_.ordering(); }
  ProxyFences& proxy_fences() { return proxy_fences_; }
  AsyncAccesses& async() { return async_; }

 private:
  static constexpr uint16_t kWholeChunk = 0xffff;

  struct Chunk {
    uint16_t no_read;
    uint16_t no_write;
  };

  // Checks that the access is aligned and within the memory, and counts it.
  const SharedFootprint& admit(const SharedAccess& access);
  // Either way, the bytes count as initialized from then on.
  void set_pending(const SharedAccess& access, const SharedFootprint& footprint, bool pending);
  void examine(const SharedAccess& access, int lane, bool reads, bool same_value);
  void examine_async(uint32_t offset, int thread, bool writes);
  void check_fenced(uint32_t offset, int thread, bool writes) {
    const auto writer = proxy_fences_.find_unfenced_writer(offset / kChunkBytes, thread / kLanes);
    if (writer) report_unfenced(offset, thread, writes, *writer);
  }
  [[noreturn]] static void report_unfenced(uint32_t offset, int thread, bool writes, int writer);
  void examine_lasting(const SharedAccess& access, int lane, bool reads) const;
  void examine_under_way(const SharedAccess& access, int lane) const;
  void examine_placement(const SharedAccess& access, int lane) const;

  FootprintCache& footprints_;
  GraphcSimCounters& counters_;
  std::vector<ByteRange> variables_;
  std::vector<uint8_t> data_;
  std::vector<Chunk> initial_;
  // What holds whoever asks: unwritten bytes cannot be read; gaps, pending copies and mbarriers
  // not touched.
  std::vector<Chunk> lasting_;
  // That, and what has been touched since the last block barrier.
  std::vector<Chunk> current_;
  std::vector<uint32_t> mbarriers_;
  RaceDetector races_;
  AsyncAccesses async_{ordering()};
  ProxyFences proxy_fences_{ordering(), async_};
  bool has_async_proxy_ = false;
};

}  // namespace graphc::sim
