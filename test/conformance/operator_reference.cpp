// Prints docs/operators.md from the importers' tables.
#include <fmt/core.h>

#include <map>
#include <string>

#include "ir/import/fx/import_fx.h"
#include "ir/import/onnx/operators.h"

namespace {

void print_onnx() {
  std::map<std::string_view, std::string> rows_by_domain;
  for (const graphc::onnx::Operator* entry : graphc::onnx::all_operators()) {
    const size_t dot = entry->name.rfind('.');
    const bool is_default = dot == std::string_view::npos;
    rows_by_domain[is_default ? "" : entry->name.substr(0, dot)] +=
        fmt::format("| {} | {} | {} |\n", entry->name.substr(is_default ? 0 : dot + 1),
                    entry->since, entry->limits);
  }
  for (const auto& [domain, rows] : rows_by_domain) {
    fmt::print("\n## ONNX: {}\n\n| Operator | From opset | Limits |\n|---|---|---|\n{}",
               domain.empty() ? "default domain" : domain, rows);
  }
}

void print_aten() {
  fmt::print(
      "\n## PyTorch\n\nEach operator's in-place and `_copy` forms are supported with it.\n\n");
  std::map<std::string, std::string> overloads;
  for (const std::string& name : graphc::aten_operator_names()) {
    const size_t dot = name.find('.', name.find('.') + 1);
    std::string& list = overloads[name.substr(0, dot)];
    list += list.empty() ? "" : ", ";
    list += dot == std::string::npos ? "default" : name.substr(dot + 1);
  }
  fmt::print("| Operator | Overloads |\n|---|---|\n");
  for (const auto& [name, list] : overloads) fmt::print("| `{}` | {} |\n", name, list);
}

}  // namespace

int main() {
  fmt::print(
      "# Operators\n\n"
      "`build/bin/operator_reference > docs/operators.md` writes this page from the importers' "
      "tables.\n`graphc inspect MODEL --ops` lists a model's operators and marks the unknown ones, "
      "which a plugin can provide.\n\n"
      "Each ONNX operator is supported from the listed opset to opset {}. [onnx.md](onnx.md) "
      "covers "
      "types, shapes and control flow.\n",
      graphc::onnx::kNewestOpset);
  print_onnx();
  print_aten();
}
