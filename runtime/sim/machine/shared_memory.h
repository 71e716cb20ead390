// One block's shared memory, with all its checks: bounds, alignment, initialization, pending
// cp.async copies and races. A bit for each byte says whether reading or writing it could be
// wrong; only then does an access get a closer look.
#pragma once

#include <vector>

#include "runtime/sim/machine/kernel.h"
#include "runtime/sim/machine/race_detector.h"

namespace graphc::sim {

class SharedMemory {
 public:
  // `variables` are in order of address.
  void configure(std::vector<ByteRange> variables);
  void start_block();

  uint8_t* data() { return data_.data(); }

  // The caller then reads data(), or for an atomic access updates it.
  void check_load(const SharedAccess& access);
  void check_update(const SharedAccess& access);
  // `values` holds `access.size` bytes for each of the 32 lanes.
  void store(const SharedAccess& access, const uint8_t* values);

  // Between these two, touching the bytes is an error.
  void start_copy(const SharedAccess& access, const uint8_t* values);
  void finish_copy(const SharedAccess& access);

  void synchronize_block();
  RaceDetector& races() { return races_; }

 private:
  // A bit for each of 16 bytes. No aligned access spans two chunks.
  struct Chunk {
    uint16_t no_read;
    uint16_t no_write;
  };
  static constexpr uint32_t kChunkBytes = 16;

  template <int kSize>
  void store_sized(const SharedAccess& access, const uint8_t* values);
  void check_placement(const SharedAccess& access) const;
  void examine(const SharedAccess& access, int lane, bool reads, bool same_value);
  void examine_placement(const SharedAccess& access, int lane) const;

  std::vector<ByteRange> variables_;
  std::vector<uint8_t> data_;
  std::vector<Chunk> initial_;
  // What holds whoever asks: unwritten bytes cannot be read; gaps and pending copies not touched.
  std::vector<Chunk> lasting_;
  // That, and what has been touched since the last block barrier.
  std::vector<Chunk> current_;
  RaceDetector races_;
};

}  // namespace graphc::sim
