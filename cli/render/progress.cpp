#include "cli/render/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace graphc::cli {
namespace {

constexpr std::chrono::milliseconds kPatience(300);
constexpr const char* kEraseLine = "\r\x1b[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

}  // namespace

void ProgressLine::show(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (std::chrono::steady_clock::now() - start_ < kPatience || !is_terminal()) return;
  fmt::print(stderr, "{}graphc: {}", kEraseLine, text);
  is_shown_ = true;
}

void ProgressLine::clear() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_shown_, false)) std::fputs(kEraseLine, stderr);
}

}  // namespace graphc::cli
