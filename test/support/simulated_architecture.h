// Chooses the GPU that the simulator stands for. It must come before the first context.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace graphc::test {

class SimulatedArchitecture {
 public:
  explicit SimulatedArchitecture(const char* name) {
    if (const char* before = std::getenv(kVariable)) before_ = before;
    setenv(kVariable, name, 1);
  }
  SimulatedArchitecture(const SimulatedArchitecture&) = delete;
  ~SimulatedArchitecture() {
    if (before_) {
      setenv(kVariable, before_->c_str(), 1);
    } else {
      unsetenv(kVariable);
    }
  }

 private:
  static constexpr const char* kVariable = "GRAPHC_SIM_ARCH";

  std::optional<std::string> before_;
};

}  // namespace graphc::test
