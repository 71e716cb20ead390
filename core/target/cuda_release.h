// A release of CUDA, as a driver or NVRTC has one, and which drivers load the code of which.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace graphc {

struct CudaRelease {
  int major = 0;
  int minor = 0;

  // As cuDriverGetVersion gives it: 12020 is 12.2.
  static constexpr CudaRelease from_number(int number) {
    return {number / 1000, number % 1000 / 10};
  }
  // The one that NVRTC names at the top of its PTX.
  static std::optional<CudaRelease> of_ptx(std::string_view ptx);

  std::string text() const;
  auto operator<=>(const CudaRelease&) const = default;  // NOLINT(modernize-use-nullptr)

  // Said of a driver.
  bool loads_ptx_of(CudaRelease compiler) const { return compiler <= *this; }
  bool loads_cubins_of(CudaRelease compiler) const { return compiler.major <= major; }
};

// How to get an NVRTC, all of whose code that driver loads.
std::string nvrtc_advice(CudaRelease driver);

}  // namespace graphc
