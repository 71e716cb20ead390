// NVIDIA's run-time compiler. It is loaded on first use, so that graphc starts, inspects and
// compiles for the CPU without it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/target/cuda_release.h"

namespace graphc {

class Nvrtc {
 public:
  struct Output {
    std::string ptx;
    std::string cubin;  // empty for a virtual architecture
    std::string log;    // with ptxas's figures
  };

  // Uses $GRAPHC_NVRTC (libraries or their folders, between colons) if that is set. Otherwise tries
  // the toolkit that graphc was built with, $CUDA_HOME, and the loader's path. It prefers one of
  // the local driver's major release. Throws EnvironmentError.
  static const Nvrtc& instance();

  const std::string& path() const;
  CudaRelease version() const;
  // Tells patch releases apart too.
  std::string fingerprint() const;
  // Compute capabilities, such as 80.
  std::vector<int> capabilities() const;

  std::vector<std::string> options_for(const std::string& architecture) const;
  // `source` may include templates. Safe to call from several threads.
  Output compile(const std::string& name, const std::string& source,
                 const std::vector<std::string>& options) const;

 private:
  struct Api;
  Nvrtc();

  std::shared_ptr<const Api> api_;
};

}  // namespace graphc
