// One line on stderr that says what a long command is doing. Only a terminal gets it.
#pragma once

#include <chrono>
#include <mutex>
#include <string_view>

namespace graphc::cli {

class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  // From any thread. A command that ends quickly shows nothing.
  void show(std::string_view text);
  void clear();

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_shown_ = false;
};

}  // namespace graphc::cli
