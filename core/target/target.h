// What a device can do. Code asks a Target for features and figures, never for its name: a new GPU
// or processor is a row in target_table.cpp, and perhaps a template.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/target/device.h"

namespace graphc {

enum class Feature : uint8_t {
  // Of GPUs.
  kInt8TensorCores,
  kFp8TensorCores,
  kTensorCopies,       // an engine that copies boxes of a matrix to shared memory
  kDependentLaunch,    // the driver can start a kernel while the one before it runs
  kEarlyStart,         // kernels are built to be started so: see templates/overlap.cuh
  kWarpgroupProducts,  // four warps multiply what lies in shared memory

  // Of processors.
  kFusedMultiplyAdd,
  kHalfConversion,    // of vectors, between f16 and f32
  kBytePairProducts,  // u8 times i8, summed in pairs into 16 bits, which saturate
  kByteDotProducts,   // u8 times i8, summed in fours into 32 bits, exactly
};

class Features {
 public:
  constexpr Features() = default;
  constexpr Features(std::initializer_list<Feature> features) {
    for (const Feature feature : features) bits_ |= 1U << static_cast<int>(feature);
  }

  constexpr bool includes(Features others) const { return (others.bits_ & ~bits_) == 0; }
  constexpr bool includes_any(Features others) const { return (others.bits_ & bits_) != 0; }
  constexpr Features operator|(Features others) const {
    others.bits_ |= bits_;
    return others;
  }

 private:
  uint32_t bits_ = 0;
};

struct Target {
  std::string name;  // as --arch or --cpu takes it
  Device device = Device::kCuda;
  Features features;

  // Of a GPU. The figures are those of a common large member of its generation, and only decide
  // which schedule is fastest.
  std::string_view family;  // for people; a processor's is its instruction set
  int capability = 0;       // the compute capability, times ten
  enum class Reach : uint8_t {
    kAll,         // PTX alone, which the driver compiles
    kGeneration,  // its machine code also runs on later GPUs with the same major capability
    kExact,       // it has instructions that no other GPU has
  };
  Reach reach = Reach::kGeneration;
  int multiprocessors = 0;
  int shared_bytes = 0;               // of each multiprocessor, as are the two rates
  int tensor_products_per_clock = 0;  // of 16-bit floats, through mma.sync
  int float_products_per_clock = 0;
  int level2_cache_bytes = 0;

  // Of a processor.
  int lanes = 0;                        // floats in a vector
  std::vector<std::string> extensions;  // that it must have
  std::vector<std::string> flags;       // options for the compiler

  bool has(Feature feature) const { return features.includes({feature}); }

  // Whether a GPU of that capability runs this target's code.
  bool runs_on(int gpu_capability) const;
  // The driver keeps 1 KiB for itself.
  int block_shared_bytes() const { return shared_bytes - 1024; }
  // Fewer blocks than this leave much of the GPU idle.
  int64_t blocks_to_fill() const { return multiprocessors * 8 / 11; }
  // An #if whose lines the compiler reads for every GPU target but this one.
  std::string directive_for_others() const;
};

// What a block may take on every GPU. An artifact's PTX can end up on any of them.
inline constexpr int kMostSharedBytes = 99 * 1024;

// The tables, the least demanding first. The levels are those of every kind of processor.
std::span<const Target> gpu_targets();
std::span<const Target> cpu_targets();

// What every kernel's PTX is built for. No older GPU runs graphc's kernels.
const Target& ptx_target();
const Target& first_gpu_with(Feature feature);
// What is built where no GPU is named, and the machine has none.
std::vector<std::string> default_architectures();

// The name of a GPU of this capability.
std::string architecture_name(int capability);
// A GPU that the table lacks is taken for the nearest one before it.
std::optional<Target> find_gpu_target(std::string_view name);
// Throws InputError.
Target gpu_target(std::string_view name);
bool demands_less(const Target& gpu, const Target& other);
// Distinct, and the least demanding first.
std::vector<Target> gpu_targets(const std::vector<std::string>& names);
// What code may assume that all GPUs run and that suits those named: the features of ptx_target(),
// and the figures of the largest, with the least shared memory. No name stands for the defaults, so
// that sources do not depend on the machine that made them.
Target common_gpu_target(const std::vector<std::string>& names = {});

inline constexpr const char* kNativeLevel = "native";  // the best that this processor runs
inline constexpr const char* kPortableLevel = "portable";

// Throws InputError.
const Target& cpu_target(std::string_view name);
// Distinct, and the least demanding first. No name stands for kNativeLevel.
std::vector<Target> cpu_targets(const std::vector<std::string>& names);

// False for an extension that this graphc does not know.
bool processor_has(std::string_view extension);
// Tells the processor that the thread is in a loop that only waits.
void rest_processor();

}  // namespace graphc
