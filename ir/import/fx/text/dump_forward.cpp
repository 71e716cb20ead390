#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/text/dump_parsers.h"
#include "ir/import/fx/text/python_syntax.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

using Kind = Expression::Kind;
constexpr size_t npos = std::string_view::npos;

// Takes "[a, b]" off the front of `text`.
std::optional<std::vector<std::string>> take_extents(std::string_view& text) {
  const size_t close = text.find(']');
  if (!text.starts_with('[') || close == npos) return std::nullopt;
  std::vector<std::string> extents = split_list(text.substr(1, close - 1), ",");
  for (std::string& extent : extents) extent = std::string(trim(extent));
  text.remove_prefix(close + 1);
  return extents;
}

// Fills the record from "Sym(s0)", "f32[s0, 4]" or "f32[4][1]cpu". False if it is malformed.
bool read_annotation(std::string_view text, Record& record) {
  if (text.starts_with("Sym(")) {
    const std::string_view value = text.substr(4, text.size() - 5);
    record.kind = Record::Kind::kNumber;
    record.dtype = value.starts_with("zf") || value.starts_with("zuf") ? DType::kF64 : DType::kI64;
    record.sizes = {std::string(value)};
    return text.ends_with(')');
  }
  const std::string_view type = text.substr(0, text.find('['));
  const std::optional<DType> dtype = type == "b8" ? DType::kBool : parse_dtype(type);
  if (dtype) {
    record.dtype = *dtype;
  } else if (type == "c32" || type == "c64" || type == "c128") {
    record.dtype = ComplexType{*parse_complex_part("complex" + std::string(type.substr(1)))};
  } else if (type.starts_with("f8")) {
    record.dtype = Unusable{fmt::format("graphc has no element type {}", type)};
  } else {
    // Python types, such as "torch.Tensor", say nothing.
    return type.size() == text.size() || type.find_first_of("0123456789") == npos;
  }
  text.remove_prefix(type.size());
  const auto sizes = take_extents(text);
  if (!sizes) return false;
  record.kind = Record::Kind::kTensor;
  record.sizes = *sizes;
  record.strides = take_extents(text).value_or(std::vector<std::string>());
  return true;
}

// "a.0.w" for getattr(self.a, "0").w, or nothing if the expression does not start at self.
std::optional<std::string> attribute_path(const Expression& expression) {
  std::string path;
  const Expression* owner = &expression;
  while (owner->calls("getattr") && owner->parts.size() == 2 &&
         owner->parts[1].literal.is<std::string>()) {
    path.insert(0, "." + *owner->parts[1].literal.get<std::string>());
    owner = &owner->parts[0];
  }
  path.insert(0, owner->text);
  if (owner->kind != Kind::kName || !path.starts_with("self.")) return std::nullopt;
  return path.substr(5);
}

class ForwardParser {
 public:
  ForwardParser(const DumpText& dump, size_t& line, DumpBuilder& builder)
      : dump_(dump), line_(line), builder_(builder), parser_(parser_at(line)) {}

  void parse() {
    parse_header();
    while (true) {
      line_ = dump_.line_at(parser_.offset()) + 1;
      if (line_ == dump_.lines().size()) {
        parser_.fail(dump_.text().size() - 1, "the text ends before forward() returns");
      }
      parser_ = parser_at(line_);
      if (parser_.accept("return")) break;
      if (!parser_.at_line_end()) parse_statement();
    }
    parse_return();
    line_ = dump_.line_at(parser_.offset()) + 1;
  }

 private:
  PythonParser parser_at(size_t line) const {
    return PythonParser(dump_.text(), dump_.lines()[line].offset,
                        [&dump = dump_](size_t offset) { return dump.locate(offset); });
  }

  void parse_header() {
    parser_.expect("def");
    parser_.expect("forward");
    parser_.open_bracket("(");
    parser_.expect("self");
    std::vector<Record> parameters;
    while (!parser_.close_bracket(")")) {
      parser_.expect(",");
      if (parser_.next_is(")")) continue;
      while (parser_.accept("*")) {
      }
      parameters.push_back(annotated_name());
      if (parser_.accept("=")) parser_.expression();
    }
    builder_.set_parameters(std::move(parameters));
  }

  Record annotated_name() {
    Record record{.name = parser_.name()};
    if (!parser_.accept(":")) return record;
    const Expression annotation = parser_.expression();
    const auto* text = annotation.literal.get<std::string>();
    if (!text) return record;
    if (!read_annotation(*text, record)) {
      parser_.fail(annotation.offset, fmt::format("\"{}\" is no type", *text));
    }
    try {
      for (const std::string& size : record.sizes) {
        if (record.kind == Record::Kind::kTensor && !parse_count(size)) parse_expression(size);
      }
    } catch (const InputError& error) {
      parser_.fail(annotation.offset, error.what());
    }
    return record;
  }

  void parse_statement() {
    std::vector<Record> targets = {annotated_name()};
    // ep.module() declares the types of its flattened inputs ahead of them: `x: "f32[2]"; y: ...`
    while (parser_.accept(";") || (parser_.at_line_end() && !targets.back().sizes.empty())) {
      declared_[targets.back().name] = targets.back();
      if (parser_.at_line_end()) return;
      targets.back() = annotated_name();
    }
    while (parser_.accept(",") && !parser_.next_is("=")) targets.push_back(annotated_name());
    parser_.expect("=");
    const Expression value = parser_.expression();
    // What follows a semicolon only releases names.
    if (!parser_.next_is(";") && !parser_.at_line_end()) {
      parser_.fail(parser_.offset(), "expected the end of the statement");
    }
    if (value.calls("fx_pytree.tree_flatten_spec")) {
      for (Record& target : targets) {
        if (declared_.contains(target.name)) target = declared_[target.name];
      }
      builder_.set_parameters(std::move(targets));
    } else if (targets.size() == 1) {
      assign(std::move(targets.front()), value);
    } else {
      parser_.fail(value.offset, "FX assigns one name at a time");
    }
  }

  void assign(Record record, const Expression& value) {
    const int line = static_cast<int>(line_) + 1;
    if (const auto path = attribute_path(value)) {
      builder_.add_attribute(std::move(record), *path, line);
      return;
    }
    Node node{.name = record.name, .target = std::string(kIdentity), .line = line};
    if (record.kind != Record::Kind::kUnknown) node.results.push_back(std::move(record));
    if (value.kind != Kind::kCall) {
      node.arguments.push_back({"", argument(value)});
      builder_.add_node(std::move(node));
      return;
    }
    refuse_python_level(value);
    node.target = canonical_target(value.text);
    for (const Expression& part : value.parts) {
      node.arguments.push_back({part.keyword, argument(part)});
    }
    if (value.text.starts_with("self.")) {
      builder_.add_module_call(std::move(node), value.text.substr(5));
    } else {
      builder_.add_node(std::move(node));
    }
  }

  void refuse_python_level(const Expression& call) const {
    const size_t dot = call.text.find('.');
    const bool is_method = dot != npos && builder_.defines(call.text.substr(0, dot));
    if (is_method || call.text.starts_with("torch.nn.") || call.text.starts_with("torch._C._nn.")) {
      parser_.fail(call.offset,
                   fmt::format("{} is Python, and graphc reads graphs of ATen operators; dump the "
                               "graph of torch.export.export, or run with TORCH_LOGS=aot_graphs",
                               call.text));
    }
  }

  Object argument(const Expression& expression) const {
    if (expression.kind == Kind::kLiteral) return expression.literal;
    if (expression.kind == Kind::kName) {
      if (builder_.defines(expression.text)) return Name{expression.text};
      if (expression.text.starts_with("torch.")) {
        return Unusable{fmt::format("graphc does not know {}", expression.text)};
      }
      parser_.fail(expression.offset, fmt::format("'{}' is not defined", expression.text));
    }
    if (expression.calls("device") || expression.calls("torch.device")) {
      if (!expression.parts.empty()) return expression.parts.front().literal;
    }
    if (expression.kind == Kind::kCall) {
      return Unusable{fmt::format("graphc cannot read {}(...) as an argument", expression.text)};
    }
    List items;
    for (const Expression& part : expression.parts) items.push_back(argument(part));
    return items;
  }

  void parse_return() {
    const Expression value = parser_.expression();
    if (!parser_.at_line_end()) parser_.fail(parser_.offset(), "expected the end of the statement");
    const bool is_wrapped = value.calls("pytree.tree_unflatten") && !value.parts.empty();
    builder_.end_graph(argument(is_wrapped ? value.parts.front() : value));
  }

  const DumpText& dump_;
  size_t& line_;
  DumpBuilder& builder_;
  PythonParser parser_;
  std::map<std::string, Record> declared_;
};

}  // namespace

void parse_forward(const DumpText& dump, size_t& line, DumpBuilder& builder) {
  ForwardParser(dump, line, builder).parse();
}

}  // namespace graphc::fx
