#include "runtime/triton/errors.h"

#include <memory>

#include "runtime/include/graphc.hpp"

namespace graphc::triton {
namespace {

using OwnedStatus = std::unique_ptr<TRITONSERVER_Error, void (*)(Status)>;

ErrorCode code_of(const std::exception& error) {
  if (const auto* own = dynamic_cast<const ServingError*>(&error)) return own->code();
  if (const auto* failure = dynamic_cast<const api::Failure*>(&error)) {
    if (failure->status() == GRAPHC_BAD_INPUT) return ErrorCode::kInvalidArgument;
    if (failure->status() == GRAPHC_ENVIRONMENT) return ErrorCode::kUnavailable;
  }
  const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  return lacks_memory ? ErrorCode::kUnavailable : ErrorCode::kInternal;
}

}  // namespace

ServingError ServingError::from(const std::exception& error) {
  return {code_of(error), "{}", error.what()};
}

void require(Status status) {
  if (status == nullptr) return;
  const OwnedStatus owned(status, TRITONSERVER_ErrorDelete);
  throw ServingError(TRITONSERVER_ErrorCode(status), "{}", TRITONSERVER_ErrorMessage(status));
}

bool succeeded(Status status) noexcept {
  return OwnedStatus(status, TRITONSERVER_ErrorDelete) == nullptr;
}

void log_if_failed(Status status) noexcept {
  const OwnedStatus owned(status, TRITONSERVER_ErrorDelete);
  if (owned) log(LogLevel::kError, TRITONSERVER_ErrorMessage(status));
}

void log(LogLevel level, const char* message) noexcept {
  succeeded(TRITONSERVER_LogMessage(level, "graphc", 0, message));
}

Status status_of(const std::exception& error) noexcept {
  return TRITONSERVER_ErrorNew(code_of(error), error.what());
}

}  // namespace graphc::triton
