// `inspect --html`: the page in page/, with one JSON object in it for its scripts to show.
#include "cli/render/inspection.h"
#include "cli/report/page.h"

namespace graphc::cli {
namespace {

constexpr std::string_view kPlaceholder = "@REPORT@";

// With no "<" in it, no name from the model can end the script element that holds it.
std::string without_markup(std::string_view json_text) {
  std::string text;
  for (const char character : json_text) {
    if (character == '<') {
      text += "\\u003c";
    } else {
      text += character;
    }
  }
  return text;
}

}  // namespace

std::string to_html(const Inspection& inspection) {
  const std::string report = to_page_json(inspection);
  std::string page(report_page());
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), without_markup(report));
}

}  // namespace graphc::cli
