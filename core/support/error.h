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

// What went wrong, in parts that a program can act on.
struct Diagnostic {
  ExitStatus kind;
  std::string context;  // where it happened, from the outside in: "model.onnx: node 'a' (Conv)"
  std::string node;     // the model's node that is to blame, if one is
  std::string cause;
  std::string way_out;  // may be empty
};

class Error : public std::exception {
 public:
  // The first "; " of `format` divides the cause from the way out.
  Error(ExitStatus status, fmt::string_view format, fmt::format_args arguments);
  Error(const Error& other);
  Error& operator=(const Error& other);
  ~Error() override;

  // "CONTEXT: CAUSE; WAY OUT"
  const char* what() const noexcept override { return message_.c_str(); }
  ExitStatus status() const { return diagnostic_.kind; }
  const Diagnostic& diagnostic() const { return diagnostic_; }

  // Errors gain context on the way up: catch by reference, call these, and rethrow.
  void add_context(std::string_view context);
  // The first node to be blamed, which is the innermost, keeps the blame.
  void blame(std::string_view node);

 private:
  Diagnostic diagnostic_;
  std::string message_;
};

template <ExitStatus kStatus>
class ErrorOf : public Error {
 public:
  template <typename... Args>
  explicit ErrorOf(fmt::format_string<Args...> format, Args&&... args)
#if FMT_VERSION >= 100000
      : Error(kStatus, format.get(), fmt::make_format_args(args...)){
#else
      : Error(kStatus, format, fmt::make_format_args(args...)) {
#endif
        }
};

// Bad usage, or a model or tensor that graphc refuses. Write "CAUSE; WAY OUT".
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
