#include "codegen/host/cpu_target.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc {
namespace {

std::string_view native_name() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "portable";
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return has_avx512 ? "avx512" : "avx2";
#else
  return cpu_targets().back().name;
#endif
}

}  // namespace

const std::vector<CpuTarget>& cpu_targets() {
  static const std::vector<CpuTarget> targets = {
    {"portable", 4, {}},
#if defined(__x86_64__)
    {"avx2", 8, {"avx2", "fma"}},
    {"avx512", 16, {"avx2", "fma", "avx512f", "avx512vl", "avx512bw", "avx512dq"}},
#elif defined(__aarch64__)
    {"neon", 4, {}},  // every such processor has it
#endif
  };
  return targets;
}

const CpuTarget& cpu_target(std::string_view name) {
  const std::vector<CpuTarget>& targets = cpu_targets();
  const auto found =
      std::ranges::find(targets, name == "native" ? native_name() : name, &CpuTarget::name);
  if (found != targets.end()) return *found;
  std::string choices = "native";
  for (const CpuTarget& target : targets) choices += ", " + target.name;
  throw InputError("--cpu: '{}' is not one of {}", name, choices);
}

}  // namespace graphc
