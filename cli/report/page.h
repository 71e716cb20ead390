#pragma once

#include <string_view>

namespace graphc::cli {

// page/page.html with its styles and scripts inside, as cmake/embed_page.cmake puts it together.
std::string_view report_page();

}  // namespace graphc::cli
