// Everything that goes wrong in the simulator reaches the caller as a CUresult and a message.
#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace graphc::sim {

class Failure : public std::runtime_error {
 public:
  template <typename... Args>
  Failure(CUresult code, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), code_(code) {}

  CUresult code() const { return code_; }

 private:
  CUresult code_;
};

// Raised by an instruction. The block's scheduler adds the kernel, the thread and the line.
class LaneFault : public Failure {
 public:
  template <typename... Args>
  LaneFault(int lane, CUresult code, fmt::format_string<Args...> format, Args&&... args)
      : Failure(code, format, std::forward<Args>(args)...), lane_(lane) {}

  int lane() const { return lane_; }

 private:
  int lane_;
};

}  // namespace graphc::sim
