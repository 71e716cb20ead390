#include "ir/import/option_syntax.h"

#include <charconv>
#include <tuple>
#include <utility>

#include "core/support/error.h"

namespace graphc {
namespace {

using Pair = std::pair<std::string, std::string>;

// Names from a model may hold '=' themselves, so the last one counts.
std::optional<Pair> split_assignment(const std::string& text) {
  const size_t at = text.rfind('=');
  if (at == std::string::npos || at == 0 || at + 1 == text.size()) return std::nullopt;
  return Pair{text.substr(0, at), text.substr(at + 1)};
}

std::optional<std::pair<size_t, std::string>> split_graph(const std::string& text) {
  const size_t dot = text.find('.');
  if (dot == std::string::npos || dot + 1 == text.size()) return std::nullopt;
  const auto graph = parse_count(text.substr(0, dot));
  if (!graph) return std::nullopt;
  return std::pair{static_cast<size_t>(*graph), text.substr(dot + 1)};
}

}  // namespace

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  if (text.empty()) return {};
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char c : text) {
    depth += (c == '(') - (c == ')');
    if (depth == 0 && separators.find(c) != std::string_view::npos) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

std::optional<int64_t> parse_count(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) return std::nullopt;
  return value;
}

ShapeOption parse_shape_option(const std::string& text) {
  const auto malformed = [&] {
    return InputError("--shape {}: write INPUT=1x128, or INPUT=f32[batch,128]", text);
  };
  const auto sides = split_assignment(text);
  if (!sides) throw malformed();
  ShapeOption option{.text = text, .input = sides->first};
  const std::string& type = sides->second;

  const size_t open = type.find('[');
  if (open == std::string::npos) {
    option.sizes = split_list(type, "x,");
    for (const std::string& size : option.sizes) {
      if (!parse_count(size)) throw malformed();
    }
    return option;
  }
  if (type.back() != ']') throw malformed();
  if (open > 0) {
    option.dtype = parse_dtype(type.substr(0, open));
    if (!option.dtype) {
      throw InputError("--shape {}: '{}' is no element type; write f32, f16, i64, bool or the like",
                       text, type.substr(0, open));
    }
  }
  option.sizes = split_list(type.substr(open + 1, type.size() - open - 2), ",");
  return option;
}

DimOption parse_dim_option(const std::string& text) {
  const auto malformed = [&] {
    return InputError("--dim {}: write NAME=128 or NAME=1..512", text);
  };
  const auto sides = split_assignment(text);
  if (!sides) throw malformed();
  const std::string& bounds = sides->second;
  const size_t dots = bounds.find("..");
  const std::string low = bounds.substr(0, dots);
  const std::string high = dots == std::string::npos ? low : bounds.substr(dots + 2);
  const auto min = low.empty() ? 0 : parse_count(low);
  const auto max = high.empty() ? kUnbounded : parse_count(high);
  if (!min || !max) throw malformed();
  if (*min > *max) throw InputError("--dim {}: the range is empty", text);
  return {.text = text, .name = sides->first, .range = {*min, *max}};
}

LinkOption parse_link_option(const std::string& text, size_t graph_count) {
  const auto sides = split_assignment(text);
  const auto to = sides ? split_graph(sides->first) : std::nullopt;
  const auto from = sides ? split_graph(sides->second) : std::nullopt;
  if (!to || !from) {
    throw InputError("--link {}: write GRAPH.INPUT=GRAPH.OUTPUT, such as 1.x=0.2", text);
  }
  if (to->first >= graph_count) {
    throw InputError("--link {}: there is no graph {}; the models count from 0 to {}", text,
                     to->first, graph_count - 1);
  }
  if (from->first >= to->first) {
    throw InputError("--link {}: an input can only come from an earlier graph", text);
  }
  return {text, to->first, to->second, from->first, from->second};
}

std::string graph_prefix(size_t graph, size_t graph_count) {
  return graph_count > 1 ? fmt::format("{}.", graph) : "";
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kShown = 24;
  if (names.empty()) return "none";
  std::string text;
  for (size_t i = 0; i < names.size() && i < kShown; ++i) text += (i ? ", " : "") + names[i];
  if (names.size() > kShown) text += fmt::format(" and {} more", names.size() - kShown);
  return text;
}

}  // namespace graphc
