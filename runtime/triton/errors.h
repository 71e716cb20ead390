// Failures are exceptions inside the backend, and Triton's errors at its edge.
#pragma once

#include <fmt/format.h>

#include <exception>
#include <stdexcept>
#include <string>

#include "runtime/triton/triton_api.h"

namespace graphc::triton {

class ServingError : public std::runtime_error {
 public:
  template <typename... Values>
  ServingError(ErrorCode code, fmt::format_string<Values...> text, Values&&... values)
      : runtime_error(fmt::format(text, std::forward<Values>(values)...)), code_(code) {}

  // Of any exception, the C API's included.
  static ServingError from(const std::exception& error);

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// For a wrong request or configuration.
template <typename... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> text, Values&&... values) {
  throw ServingError(ErrorCode::kInvalidArgument, text, std::forward<Values>(values)...);
}

// These take the status. The last is for calls whose failure nobody could act on.
void require(Status status);
bool succeeded(Status status) noexcept;
void log_if_failed(Status status) noexcept;

void log(LogLevel level, const char* message) noexcept;

Status status_of(const std::exception& error) noexcept;

template <typename Work>
Status guard(Work&& work) noexcept {
  try {
    std::forward<Work>(work)();
    return nullptr;
  } catch (const std::exception& error) {
    return status_of(error);
  }
}

}  // namespace graphc::triton
