// A user's mistake, a gap in the environment and a bug in graphc are different error types, each
// with its own exit status.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace graphc {

enum class ExitStatus { kSuccess = 0, kMismatch = 1, kBadInput = 2, kEnvironment = 3, kBug = 70 };

class Error : public std::exception {
 public:
  Error(ExitStatus status, std::string message) : status_(status), message_(std::move(message)) {}

  const char* what() const noexcept override { return message_.c_str(); }
  ExitStatus status() const { return status_; }

  // Errors gain context on the way up: catch by reference, call this, and rethrow.
  void add_context(std::string_view context) { message_.insert(0, std::string(context) + ": "); }

 private:
  ExitStatus status_;
  std::string message_;
};

template <ExitStatus kStatus>
class ErrorOf : public Error {
 public:
  template <typename... Args>
  explicit ErrorOf(fmt::format_string<Args...> format, Args&&... args)
      : Error(kStatus, fmt::format(format, std::forward<Args>(args)...)) {}
};

// Bad usage, or a model or tensor that graphc refuses. Say what, why, and the way out.
using InputError = ErrorOf<ExitStatus::kBadInput>;
// The machine lacks something: a driver, NVRTC, memory, disk space.
using EnvironmentError = ErrorOf<ExitStatus::kEnvironment>;
using InternalError = ErrorOf<ExitStatus::kBug>;

}  // namespace graphc

// States an invariant of graphc itself. Active in every build type.
#define GRAPHC_CHECK(condition, ...)                                                     \
  do {                                                                                   \
    if (!(condition)) [[unlikely]]                                                       \
      throw ::graphc::InternalError("{} (failed check: {})", ::fmt::format(__VA_ARGS__), \
                                    #condition);                                         \
  } while (false)
