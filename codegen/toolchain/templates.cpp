#include "codegen/toolchain/templates.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc {
namespace {

std::vector<std::string_view> included_names(std::string_view text) {
  constexpr std::string_view kDirective = "#include \"graphc/";
  std::vector<std::string_view> names;
  for (size_t at = text.find(kDirective); at != text.npos; at = text.find(kDirective, at + 1)) {
    // Comments quote node names, which can hold anything.
    if (at != 0 && text[at - 1] != '\n') continue;
    const size_t begin = text.find('"', at) + 1;
    names.push_back(text.substr(begin, text.find('"', begin) - begin));
  }
  return names;
}

std::string definitions_of(std::string_view header) {
  return header.ends_with(".h") ? std::string(header.substr(0, header.size() - 1)) + "cpp" : "";
}

std::vector<Template> templates_behind(std::vector<std::string_view> unread) {
  const std::span<const Template> known = all_templates();
  std::vector<Template> found;
  while (!unread.empty()) {
    const std::string_view text = unread.back();
    unread.pop_back();
    for (const std::string_view name : included_names(text)) {
      if (std::ranges::find(found, name, &Template::name) != found.end()) continue;
      const auto match = std::ranges::find(known, name, &Template::name);
      GRAPHC_CHECK(match != known.end(), "there is no template named {}", name);
      found.push_back(*match);
      unread.push_back(match->text);
      const auto definitions = std::ranges::find(known, definitions_of(name), &Template::name);
      if (definitions == known.end()) continue;
      found.push_back(*definitions);
      unread.push_back(definitions->text);
    }
  }
  std::ranges::sort(found, {}, &Template::name);
  return found;
}

}  // namespace

std::vector<Template> included_templates(std::string_view source) {
  return templates_behind({source});
}

std::vector<Template> included_templates(std::span<const SourceFile> sources) {
  std::vector<std::string_view> texts;
  for (const SourceFile& source : sources) texts.emplace_back(source.text);
  return templates_behind(std::move(texts));
}

}  // namespace graphc
