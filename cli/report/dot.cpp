// `inspect --dot`: a cluster for each partition, and one for the inside of each block or loop.
#include <map>

#include "cli/render/inspection.h"
#include "cli/render/table.h"
#include "core/support/error.h"

namespace graphc::cli {
namespace {

// Graphviz reads escapes and HTML entities even inside quotes.
std::string escaped(std::string_view text) {
  constexpr size_t kLongest = 160;  // It refuses very long strings and very wide boxes.
  std::string result;
  for (const char character : printable(shorten(std::string(text), kLongest))) {
    if (character == '"' || character == '\\') result += '\\';
    result += character == '&' ? "&amp;" : std::string(1, character);
  }
  return result;
}

std::string wrapped(std::string_view text) {
  constexpr size_t kWidth = 48;
  constexpr int kMostLines = 12;
  std::string result;
  for (int line = 1; line < kMostLines; ++line) {
    const size_t end = text.find(' ', kWidth);
    if (end == text.npos) break;
    result += escaped(text.substr(0, end)) + "\\l";
    text.remove_prefix(end + 1);
  }
  return result + escaped(text) + "\\l";
}

std::string node(size_t diagram, size_t position, const Box& box) {
  const std::string type = escaped(box.type);
  std::string label = escaped(box.label);
  std::string style =
      box.device == Device::kCuda ? "fillcolor=\"#cfe3fb\"" : "fillcolor=\"#fddcb5\"";
  if (box.calls > 1) label += fmt::format(" x{}", box.calls);
  if (!box.bodies.empty()) style += ", peripheries=2";
  if (box.kind == Box::Kind::kCopy) {
    label = fmt::format("{} {}", escaped(format_bytes(box.bytes)), label);
    style = "style=\"rounded,dashed\"";
  } else if (box.partition < 0) {
    style = "fillcolor=\"#eeeeee\"";
  }
  return fmt::format("    b{}_{} [label=\"{}\\n{}\", {}];\n", diagram, position, label, type,
                     style);
}

std::string edges(size_t index, const std::vector<Diagram>& diagrams) {
  std::string text;
  const std::vector<Box>& boxes = diagrams[index].boxes;
  for (size_t position = 0; position < boxes.size(); ++position) {
    for (const int source : boxes[position].reads) {
      text += fmt::format("  b{0}_{1} -> b{0}_{2};\n", index, source, position);
    }
    for (const int body : boxes[position].bodies) {
      if (diagrams[body].boxes.empty()) continue;
      text += fmt::format("  b{0}_{1} -> b{2}_0 [lhead=cluster_body{2}, style=dotted];\n", index,
                          position, body);
    }
  }
  return text;
}

std::string partitions(const Diagram& model, const Report& report) {
  std::map<int, std::string> members;
  for (size_t position = 0; position < model.boxes.size(); ++position) {
    members[model.boxes[position].partition] += node(0, position, model.boxes[position]);
  }
  std::string text;
  for (const auto& [id, nodes] : members) {
    if (id < 0 || id >= std::ssize(report.partitions)) {
      text += "  {\n" + nodes + "  }\n";
      continue;
    }
    const PartitionReport& partition = report.partitions[id];
    text += fmt::format(
        "  subgraph cluster_partition{0} {{\n    label=\"partition {0} on {1}\\l{2}\";\n{3}  }}\n",
        id, to_string(partition.device), wrapped(partition.reason), nodes);
  }
  return text;
}

}  // namespace

std::string to_dot(const Inspection& inspection) {
  const std::vector<Diagram>& diagrams = inspection.diagrams;
  std::string text =
      "digraph model {\n"
      "  graph [compound=true, fontname=Helvetica, fontsize=10, labeljust=l, style=rounded, "
      "color=gray60];\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10];\n" +
      partitions(diagrams.front(), inspection.manifest.report);
  for (size_t index = 1; index < diagrams.size(); ++index) {
    text += fmt::format("  subgraph cluster_body{} {{\n    label=\"{}\";\n", index,
                        escaped(diagrams[index].name));
    const std::vector<Box>& boxes = diagrams[index].boxes;
    for (size_t position = 0; position < boxes.size(); ++position) {
      text += node(index, position, boxes[position]);
    }
    text += "  }\n";
  }
  for (size_t index = 0; index < diagrams.size(); ++index) text += edges(index, diagrams);
  return text + "}\n";
}

}  // namespace graphc::cli
