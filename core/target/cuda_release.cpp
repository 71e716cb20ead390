#include "core/target/cuda_release.h"

#include <fmt/core.h>

#include <cstdio>

namespace graphc {

std::optional<CudaRelease> CudaRelease::of_ptx(std::string_view ptx) {
  constexpr std::string_view kLead = "Cuda compilation tools, release ";
  const size_t at = ptx.find(kLead);
  if (at == ptx.npos) return std::nullopt;
  const std::string number(ptx.substr(at + kLead.size(), 8));
  CudaRelease release;
  if (std::sscanf(number.c_str(), "%d.%d", &release.major, &release.minor) != 2)
    return std::nullopt;
  return release;
}

std::string CudaRelease::text() const {
  return fmt::format("{}.{}", major, minor);
}

std::string nvrtc_advice(CudaRelease driver) {
  return fmt::format(
      "set GRAPHC_NVRTC to the folder of NVRTC {0} (pip install 'nvidia-cuda-nvrtc{1}=={0}.*')",
      driver.text(), driver.major == 12 ? "-cu12" : "");
}

}  // namespace graphc
