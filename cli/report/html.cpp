// `inspect --html`: the page in page/, with one JSON object in it for its scripts to show.
#include "cli/render/inspection.h"
#include "cli/render/json_output.h"
#include "cli/report/page.h"
#include "core/support/error.h"

namespace graphc::cli {
namespace {

constexpr std::string_view kPlaceholder = "@REPORT@";

std::string diagrams(const Inspection& inspection) {
  return objects(inspection.diagrams, [](const Diagram& diagram) {
    const std::string boxes = objects(diagram.boxes, [](const Box& box) {
      return fmt::format(
          R"("kind": "{}", "label": {}, "type": {}, "bytes": {}, "device": "{}", "partition": {}, )"
          R"("reads": {}, "bodies": {}, "calls": {}, "weights": {}, "nodes": {})",
          to_string(box.kind), json(box.label), json(box.type), json(box.bytes),
          to_string(box.device), box.partition, json(box.reads), json(box.bodies), box.calls,
          json(box.weights), json(box.nodes));
    });
    return fmt::format(R"("name": {}, "boxes": {})", json(diagram.name), boxes);
  });
}

std::string sources(const Inspection& inspection) {
  std::string text;
  for (const auto& [path, source] : inspection.sources) {
    if (!path.starts_with("kernels/")) continue;
    text += fmt::format("{}{}: {}", text.empty() ? "" : ",\n", json(path), json(source));
  }
  return "{" + text + "}";
}

std::string timeline(const MemoryTimeline& timeline) {
  std::string moments;
  for (const auto& [live_bytes, kernel] : timeline.moments) {
    moments += fmt::format("{}[{},{}]", moments.empty() ? "" : ",", live_bytes, kernel);
  }
  return fmt::format(
      R"({{"sizes": {}, "sizes_are_examples": {}, "complete": {}, "arena_bytes": {}, )"
      R"("peak_live_bytes": {}, "moments": [{}]}})",
      json(timeline.use.sizes), timeline.sizes_are_examples, timeline.complete,
      timeline.use.arena_bytes, timeline.use.peak_live_bytes, moments);
}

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
  const Sections all{
      .partitions = true, .subgraphs = true, .kernels = true, .memory = true, .ops = true};
  const std::string report =
      fmt::format(R"({{"subject": {}, "target": {}, "precision": {}, "plan": {}, "diagrams": {}, )"
                  R"("sources": {}, "timeline": {}}})",
                  json(inspection.subject), json(inspection.manifest.target),
                  json(inspection.manifest.precision), to_json(inspection, all),
                  diagrams(inspection), sources(inspection), timeline(inspection.timeline));
  std::string page(report_page());
  return page.replace(page.find(kPlaceholder), kPlaceholder.size(), without_markup(report));
}

}  // namespace graphc::cli
