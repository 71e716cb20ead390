// The GPUs and processors that graphc knows. Besides the templates that are written for one of
// them, nothing else names any.
#include <elf.h>

#include <cstring>

#include "core/target/instruction_set.h"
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

constexpr InstructionSet kX86 = {"x86-64", "x86_64-linux-gnu", "g++-x86-64-linux-gnu", EM_X86_64};
constexpr InstructionSet kArm = {"aarch64", "aarch64-linux-gnu", "g++-aarch64-linux-gnu",
                                 EM_AARCH64};
constexpr const InstructionSet* kInstructionSets[] = {&kX86, &kArm};

Target level(const char* name, std::string_view family, int lanes, Features features,
             std::vector<std::string> extensions) {
  return {.name = name,
          .device = Device::kHost,
          .features = features,
          .family = family,
          .lanes = lanes,
          .extensions = std::move(extensions)};
}

Target x86_level(const char* name, int lanes, Features features,
                 std::vector<std::string> extensions) {
  Target target = level(name, kX86.name, lanes, features, std::move(extensions));
  for (const std::string& extension : target.extensions) target.flags.push_back("-m" + extension);
  if (lanes == 16) target.flags.emplace_back("-mprefer-vector-width=512");
  return target;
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

std::span<const Target> cpu_targets() {
  constexpr Features kVectors = {kFusedMultiplyAdd, kHalfConversion, kBytePairProducts};
  constexpr Features kWithDots = kVectors | Features{kByteDotProducts};
  static const std::vector<Target> targets = {
      level(kPortableLevel, "", 4, {}, {}),
      x86_level("avx2", 8, kVectors, {"avx2", "fma", "f16c"}),
      x86_level("avx2_vnni", 8, kWithDots, {"avx2", "fma", "f16c", "avxvnni"}),
      x86_level("avx512", 16, kVectors,
                {"avx2", "fma", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq"}),
      x86_level(
          "avx512_vnni", 16, kWithDots,
          {"avx2", "fma", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512vnni"}),
      level("neon", kArm.name, 4, {kFusedMultiplyAdd, kHalfConversion}, {"neon"}),
  };
  return targets;
}

const InstructionSet& instruction_set_of(const Target& level) {
  for (const InstructionSet* set : kInstructionSets) {
    if (set->name == level.family) return *set;
  }
  return native_instruction_set();
}

const InstructionSet* foreign_instruction_set(std::string_view library) {
  Elf64_Ehdr header;
  if (library.size() < sizeof(header) || !library.starts_with(ELFMAG)) return nullptr;
  std::memcpy(&header, library.data(), sizeof(header));
  for (const InstructionSet* set : kInstructionSets) {
    if (set->elf_machine == header.e_machine && set != &native_instruction_set()) return set;
  }
  return nullptr;
}

#if defined(__x86_64__)

const InstructionSet& native_instruction_set() {
  return kX86;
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

#elif defined(__aarch64__)

const InstructionSet& native_instruction_set() {
  return kArm;
}

bool processor_has(std::string_view extension) {
  return extension == "neon";  // every such processor has it
}

// `yield` does nothing on a core with one thread, and this rests about as long as `pause`.
void rest_processor() {
  asm volatile("isb");
}

#else

const InstructionSet& native_instruction_set() {
  static constexpr InstructionSet kUnknown;
  return kUnknown;
}

bool processor_has(std::string_view /*extension*/) {
  return false;
}

void rest_processor() {}

#endif

}  // namespace graphc
