// What schedules assume of the GPU. But for `is_hopper`, it only decides which is fastest: each of
// them is right on every GPU from sm_80 on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace graphc {

// What a block may take on every such GPU. An artifact's PTX can end up on any of them.
inline constexpr int kMostSharedBytes = 99 * 1024;

struct GpuModel {
  int multiprocessors = 132;
  // Of each multiprocessor.
  int shared_bytes = 164 * 1024;
  int tensor_products_per_clock = 1280;  // of 16-bit floats, through mma.sync
  int float_products_per_clock = 128;
  bool is_hopper = false;  // so the schedules may be ones that no other GPU runs

  // Fewer blocks than this leave much of it idle.
  int64_t blocks_to_fill() const { return multiprocessors * 8 / 11; }
};

// For architectures such as "sm_80": the largest GPU among them, with the least shared memory.
// None stands for sm_80 and sm_90, so that the sources do not depend on the machine that made them.
GpuModel gpu_model(const std::vector<std::string>& architectures);
// If sm_90a is among them.
std::optional<GpuModel> hopper_model(const std::vector<std::string>& architectures);

}  // namespace graphc
