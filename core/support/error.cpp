#include "core/support/error.h"

namespace graphc {

Error::Error(ExitStatus status, fmt::string_view format, fmt::format_args arguments)
    : diagnostic_{status}, message_(fmt::vformat(format, arguments)) {
  // The format is divided, not the message, in which a model's names may hold anything.
  constexpr std::string_view kDivider = "; ";
  const size_t end = std::string_view(format.data(), format.size()).find(kDivider);
  if (end == std::string_view::npos || status == ExitStatus::kBug) {
    diagnostic_.cause = message_;
    return;
  }
  diagnostic_.cause = fmt::vformat(fmt::string_view(format.data(), end), arguments);
  diagnostic_.way_out = message_.substr(diagnostic_.cause.size() + kDivider.size());
}

// Out of line, so that the many places that throw stay small.
Error::Error(const Error& other) = default;
Error& Error::operator=(const Error& other) = default;
Error::~Error() = default;

void Error::add_context(std::string_view context) {
  const std::string prefix = std::string(context) + ": ";
  message_.insert(0, prefix);
  diagnostic_.context.insert(0, diagnostic_.context.empty() ? context : prefix);
}

void Error::blame(std::string_view node) {
  if (diagnostic_.node.empty()) diagnostic_.node = node;
}

}  // namespace graphc
