// The GPUs and processors that graphc knows. Besides the templates that are written for one of
// them, nothing else names any.
#include "core/target/target.h"

#if defined(__x86_64__)
#ifndef _Bool
#define _Bool bool  // NOLINT: glibc's header is C, and Clang's stdbool.h leaves this out of C++
#endif
#include <sys/platform/x86.h>
#endif

namespace graphc {
namespace {

using enum Feature;
using enum Target::Reach;

constexpr int kKiB = 1 << 10;
constexpr int kMiB = 1 << 20;

constexpr Features kSince80 = {kInt8TensorCores};
constexpr Features kSince89 = kSince80 | Features{kFp8TensorCores};
constexpr Features kSince90 = kSince89 | Features{kTensorCopies, kDependentLaunch};
constexpr Features kOnly90 = kSince90 | Features{kEarlyStart, kWarpgroupProducts};

Target level(const char* name, int lanes, Features features,
             std::vector<std::string> extensions = {}, std::vector<std::string> flags = {}) {
  return {.name = name,
          .device = Device::kHost,
          .features = features,
          .lanes = lanes,
          .extensions = std::move(extensions),
          .flags = std::move(flags)};
}

}  // namespace

std::span<const Target> gpu_targets() {
  constexpr Device kGpu = Device::kCuda;
  // The figures are an A100's, A40's, Jetson AGX Orin's, RTX 4090's, H100's, B200's, Jetson
  // Thor's, RTX 5090's and DGX Spark's.
  // clang-format off
  static const std::vector<Target> targets = {
    {"compute_80", kGpu, kSince80, "Ampere",    80,  kAll,        108, 164 * kKiB, 1024, 64,  40 * kMiB},
    {"sm_80",      kGpu, kSince80, "Ampere",    80,  kGeneration, 108, 164 * kKiB, 1024, 64,  40 * kMiB},
    {"sm_86",      kGpu, kSince80, "Ampere",    86,  kGeneration, 84,  100 * kKiB, 512,  128, 6 * kMiB},
    {"sm_87",      kGpu, kSince80, "Ampere",    87,  kGeneration, 16,  164 * kKiB, 1024, 128, 4 * kMiB},
    {"sm_89",      kGpu, kSince89, "Ada",       89,  kGeneration, 128, 100 * kKiB, 512,  128, 72 * kMiB},
    {"sm_90",      kGpu, kSince90, "Hopper",    90,  kGeneration, 132, 228 * kKiB, 1280, 128, 50 * kMiB},
    {"sm_90a",     kGpu, kOnly90,  "Hopper",    90,  kExact,      132, 228 * kKiB, 1280, 128, 50 * kMiB},
    {"sm_100",     kGpu, kSince90, "Blackwell", 100, kGeneration, 148, 228 * kKiB, 1280, 128, 126 * kMiB},
    {"sm_110",     kGpu, kSince90, "Blackwell", 110, kGeneration, 20,  228 * kKiB, 1280, 128, 32 * kMiB},
    {"sm_120",     kGpu, kSince90, "Blackwell", 120, kGeneration, 170, 100 * kKiB, 512,  128, 96 * kMiB},
    {"sm_121",     kGpu, kSince90, "Blackwell", 121, kGeneration, 48,  100 * kKiB, 512,  128, 24 * kMiB},
  };
  // clang-format on
  return targets;
}

std::vector<std::string> default_architectures() {
  return {"sm_80", "sm_90"};
}

#if defined(__x86_64__)

std::span<const Target> cpu_targets() {
  constexpr Features kVectors = {kFusedMultiplyAdd, kHalfConversion, kBytePairProducts};
  constexpr Features kWithDots = kVectors | Features{kByteDotProducts};
  static const std::vector<Target> targets = {
      level(kPortableLevel, 4, {}),
      level("avx2", 8, kVectors, {"avx2", "fma", "f16c"}),
      level("avx2_vnni", 8, kWithDots, {"avx2", "fma", "f16c", "avxvnni"}),
      level("avx512", 16, kVectors,
            {"avx2", "fma", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq"},
            {"-mprefer-vector-width=512"}),
      level("avx512_vnni", 16, kWithDots,
            {"avx2", "fma", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512vnni"},
            {"-mprefer-vector-width=512"}),
  };
  return targets;
}

// glibc has also asked whether the system saves their registers.
bool processor_has(std::string_view extension) {
  const std::pair<std::string_view, bool> extensions[] = {
      {"avx2", CPU_FEATURE_ACTIVE(AVX2)},         {"fma", CPU_FEATURE_ACTIVE(FMA)},
      {"f16c", CPU_FEATURE_ACTIVE(F16C)},         {"bmi2", CPU_FEATURE_ACTIVE(BMI2)},
      {"avxvnni", CPU_FEATURE_ACTIVE(AVX_VNNI)},  {"avx512f", CPU_FEATURE_ACTIVE(AVX512F)},
      {"avx512vl", CPU_FEATURE_ACTIVE(AVX512VL)}, {"avx512bw", CPU_FEATURE_ACTIVE(AVX512BW)},
      {"avx512dq", CPU_FEATURE_ACTIVE(AVX512DQ)}, {"avx512vnni", CPU_FEATURE_ACTIVE(AVX512_VNNI)},
  };
  for (const auto& [name, is_active] : extensions) {
    if (name == extension) return is_active;
  }
  return false;
}

void rest_processor() {
  __builtin_ia32_pause();
}

#else

std::span<const Target> cpu_targets() {
  static const std::vector<Target> targets = {
    level(kPortableLevel, 4, {}),
#if defined(__aarch64__)
    level("neon", 4, {kFusedMultiplyAdd, kHalfConversion}),  // every such processor has it
#endif
  };
  return targets;
}

bool processor_has(std::string_view /*extension*/) {
  return false;
}

void rest_processor() {
#if defined(__aarch64__)
  asm volatile("yield");
#endif
}

#endif

}  // namespace graphc
