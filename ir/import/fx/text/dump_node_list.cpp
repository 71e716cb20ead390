#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/python/plain_calls.h"
#include "ir/import/fx/python/weight_names.h"
#include "ir/import/fx/text/dump_parsers.h"
#include "ir/import/fx/text/python_syntax.h"

namespace graphc::fx {
namespace {

// This form quotes no strings, so it cannot be read as Python. Items are parted by ", ".
std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += (text[i] == '(' || text[i] == '[') - (text[i] == ')' || text[i] == ']');
    if (depth == 0 && text[i] == ',' && (i + 1 == text.size() || text[i + 1] == ' ')) {
      items.push_back(trim(text.substr(start, i - start)));
      start = i + 1;
    }
  }
  if (!trim(text.substr(start)).empty()) items.push_back(trim(text.substr(start)));
  return items;
}

bool is_bracketed(std::string_view text) {
  return (text.starts_with('(') && text.ends_with(')')) ||
         (text.starts_with('[') && text.ends_with(']'));
}

bool is_tuple(std::string_view text) {
  return text.starts_with('(') && text.ends_with(')');
}

// An equation or a message may hold ", " itself, so it arrives in pieces.
void join_strings(std::vector<Argument>& arguments, size_t first, size_t end) {
  for (; first + 1 < end; --end) {
    const auto* left = arguments[first].value.get<std::string>();
    const auto* right = arguments[first + 1].value.get<std::string>();
    if (!left || !right) return;
    arguments[first].value = *left + ", " + *right;
    arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(first) + 1);
  }
}

class NodeListParser {
 public:
  NodeListParser(const DumpText& dump, DumpBuilder& builder) : dump_(dump), builder_(builder) {}

  void parse(size_t& line) {
    for (; line < dump_.lines().size(); ++line) {
      std::string_view rest = trim(dump_.line(line));
      if (rest.starts_with("return")) {
        builder_.end_graph(value(trim(rest.substr(6)), /*bare_names=*/true));
        ++line;
        return;
      }
      if (!rest.empty()) parse_node(rest, static_cast<int>(line) + 1);
    }
    fail(std::string_view(dump_.text()).substr(dump_.text().size() - 1),
         "the text ends before the graph returns");
  }

 private:
  [[noreturn]] void fail(std::string_view where, std::string_view message) const {
    throw InputError("{}: {}", dump_.locate(where.data() - dump_.text().data()), message);
  }

  // Takes the text up to `marker`, and the marker, off the front of `rest`.
  std::string_view take_until(std::string_view& rest, std::string_view marker,
                              bool last = false) const {
    const size_t at = last ? rest.rfind(marker) : rest.find(marker);
    if (at == npos) fail(rest, fmt::format("expected '{}' in what follows", marker));
    const std::string_view taken = rest.substr(0, at);
    rest.remove_prefix(at + marker.size());
    return taken;
  }

  // %y : [num_users=1] = call_function[target=f](args = (%x,), kwargs = {mode: tanh})
  void parse_node(std::string_view rest, int line) {
    if (!rest.starts_with('%')) fail(rest, "expected a node, which starts with '%'");
    rest.remove_prefix(1);
    const std::string name(trim(take_until(rest, ":")));
    take_until(rest, "] = ");
    const std::string_view kind = take_until(rest, "[target=");
    const std::string target(take_until(rest, "]"));
    if (kind == "placeholder") {
      // Dynamo's node has the name of its parameter in other letters.
      const bool is_renamed = target != name && python::is_dynamo_name(target);
      builder_.add_parameter({.name = is_renamed ? target : name});
      if (!is_renamed) return;
      builder_.add_node({name, std::string(kIdentity), {{"", Name{target}}}, {}, false, line});
      return;
    }
    if (kind == "get_attr") {
      builder_.add_attribute({.name = name}, target, line);
      return;
    }
    if (kind != "call_function" && kind != "call_method" && kind != "call_module") {
      fail(kind, "expected a kind of node, such as call_function");
    }
    const std::string_view owner = kind == "call_method" ? python::kMethod : "";
    Node node{.name = name, .target = python::target_of(std::string(owner) + target), .line = line};
    if (node.target.starts_with("builtins.")) node.target.erase(0, node.target.find('.') + 1);
    if (node.target.starts_with("higher_order.")) {
      fail(kind, "str(gm.graph) omits the bodies of subgraphs; use gm.print_readable() or a .pt2");
    }
    parse_arguments(rest, node);
    if (kind == "call_module") {
      builder_.add_module_call(std::move(node), target);
    } else {
      builder_.add_node(std::move(node));
    }
  }

  void parse_arguments(std::string_view rest, Node& node) const {
    take_until(rest, "(args = (");
    const bool is_subscript = node.target == kGetItem || node.target == python::kSetItem;
    for (const std::string_view item : split_items(take_until(rest, "), kwargs = {", true))) {
      const Object given = value(item);
      const bool is_spread = is_subscript && node.arguments.size() == 1 && is_tuple(item);
      for (const Object& each : is_spread ? *given.get<List>() : List{given}) {
        node.arguments.push_back({"", each});
      }
    }
    if (node.target.starts_with("aten.einsum.") || node.target.ends_with(".einsum")) {
      join_strings(node.arguments, 0, node.arguments.size());
    } else if (node.target.starts_with("aten._assert_scalar.") ||
               node.target.starts_with("aten._assert_async.")) {
      join_strings(node.arguments, 1, node.arguments.size());
    }
    for (std::string_view item : split_items(take_until(rest, "})", true))) {
      const std::string keyword(take_until(item, ":"));
      node.arguments.push_back({keyword, value(trim(item))});
    }
  }

  Object value(std::string_view text, bool bare_names = false, int depth = 0) const {
    if (!limits::kNesting.allows(depth)) fail(text, limits::kNesting.refusal());
    if (is_bracketed(text)) {
      List items;
      for (const std::string_view item : split_items(text.substr(1, text.size() - 2))) {
        items.push_back(value(item, bare_names, depth + 1));
      }
      return items;
    }
    if (text == "Ellipsis") return std::string(python::kEllipsis);
    if (text.starts_with("slice(") && text.ends_with(')')) {
      List slice = *value(text.substr(5), /*bare_names=*/true, depth + 1).get<List>();
      slice.insert(slice.begin(), std::string(python::kSlice));
      return slice;
    }
    if (!text.starts_with('%')) {
      try {
        const Expression expression = parse_expression(text);
        if (expression.kind == Expression::Kind::kLiteral) return expression.literal;
      } catch (const InputError&) {
        // It is an unquoted string.
      }
      if (!bare_names) return std::string(text);
    }
    const std::string name(text.substr(text.starts_with('%')));
    if (!builder_.defines(name)) fail(text, fmt::format("'{}' is not defined", name));
    return Name{name};
  }

  const DumpText& dump_;
  DumpBuilder& builder_;
};

}  // namespace

void parse_node_list(const DumpText& dump, size_t& line, DumpBuilder& builder) {
  NodeListParser(dump, builder).parse(line);
}

}  // namespace graphc::fx
