// fmt's formatter, for the shared libraries that must not need libfmt.so. Building every file in
// fmt's header-only mode would do the same, and would slow each of them down.
#undef FMT_SHARED
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

// Taking the function's address makes the compiler emit it, with all that it calls.
[[gnu::used]] std::string (*const kFormat)(fmt::string_view, fmt::format_args) = &fmt::vformat;
// Printing integers outside that function, as fmt::join does, needs this one too.
[[gnu::used]] const auto kSeparator = &fmt::detail::thousands_sep_impl<char>;

}  // namespace
