#include <algorithm>

#include "core/support/error.h"
#include "ir/import/fx/python/plain_calls.h"
#include "ir/import/fx/text/dump_parsers.h"
#include "ir/import/fx/text/python_syntax.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

using Kind = Expression::Kind;
constexpr std::pair<std::string_view, std::string_view> kAugmentedAssignments[] = {
    {"+=", "iadd"}, {"-=", "isub"},     {"*=", "imul"},    {"/=", "itruediv"}, {"//=", "ifloordiv"},
    {"%=", "imod"}, {"**=", "ipow"},    {"@=", "imatmul"}, {"&=", "iand"},     {"|=", "ior"},
    {"^=", "ixor"}, {"<<=", "ilshift"}, {">>=", "irshift"}};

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

// Likewise for the callee of self.a(x) or getattr(self, "0")(x). Takes it off the arguments.
std::optional<std::string> take_module_path(Expression& call) {
  if (call.kind == Kind::kCall && call.text.starts_with("self.")) return call.text.substr(5);
  if (!call.calls("call_method") || call.parts.size() < 2) return std::nullopt;
  const auto arguments = call.parts.begin() + 2;
  std::optional<std::string> path = attribute_path(
      {.kind = Kind::kCall, .text = "getattr", .parts = {call.parts.begin(), arguments}});
  if (path) call.parts.erase(call.parts.begin(), arguments);
  return path;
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
    const PythonParser start = parser_;
    std::vector<Record> targets = {annotated_name()};
    if (targets.front().kind == Record::Kind::kUnknown && parse_write(start)) return;
    // ep.module() declares the types of its flattened inputs ahead of them: `x: "f32[2]"; y: ...`
    while (parser_.accept(";") || (parser_.at_line_end() && !targets.back().sizes.empty())) {
      declared_[targets.back().name] = targets.back();
      if (parser_.at_line_end()) return;
      targets.back() = annotated_name();
    }
    while (parser_.accept(",") && !parser_.next_is("=")) targets.push_back(annotated_name());
    parser_.expect("=");
    Expression value = parser_.expression();
    expect_statement_end();
    if (value.calls("fx_pytree.tree_flatten_spec")) {
      for (Record& target : targets) {
        if (declared_.contains(target.name)) target = declared_[target.name];
      }
      builder_.set_parameters(std::move(targets));
    } else if (targets.size() == 1) {
      assign(std::move(targets.front()), std::move(value));
    } else {
      parser_.fail(value.offset, "FX assigns one name at a time");
    }
  }

  // What follows a semicolon only releases names.
  void expect_statement_end() {
    if (!parser_.next_is(";") && !parser_.at_line_end()) {
      parser_.fail(parser_.offset(), "expected the end of the statement");
    }
  }

  // `x += y;  z = x` and `x[i] = y;  z = x` are how FX prints the node z. The first name is read.
  bool parse_write(PythonParser start) {
    Expression write;
    if (parser_.next_is("[")) {
      parser_ = std::move(start);
      write = parser_.expression();
      if (!write.calls(kGetItem)) parser_.fail(write.offset, "expected a subscript to assign to");
      parser_.expect("=");
      write.text = python::kSetItem;
    } else {
      const auto* infix = std::ranges::find_if(
          kAugmentedAssignments, [&](const auto& each) { return parser_.accept(each.first); });
      if (infix == std::end(kAugmentedAssignments)) return false;
      write = {.kind = Kind::kCall, .text = fmt::format("operator.{}", infix->second)};
      write.offset = start.offset();
      write.is_operator = true;
      write.parts.push_back({.kind = Kind::kName, .text = start.name(), .offset = write.offset});
    }
    write.parts.push_back(parser_.expression());
    expect_statement_end();
    const Expression& written = write.parts.front();
    Record result{.name = written.kind == Kind::kName ? written.text : "setitem"};
    if (parser_.accept(";") && !parser_.at_line_end()) {
      Record named = annotated_name();
      parser_.expect("=");
      if (parser_.expression().text == written.text && !parser_.next_is("=")) {
        result = std::move(named);
      }
    }
    assign(std::move(result), std::move(write));
    return true;
  }

  void assign(Record record, Expression value) {
    if (const auto path = attribute_path(value)) {
      builder_.add_attribute(std::move(record), *path, line_number());
    } else if (const auto module = take_module_path(value)) {
      builder_.add_module_call(node_for(std::move(record), plain(std::move(value))), *module);
    } else {
      add_node(std::move(record), plain(std::move(value)));
    }
  }

  int line_number() const { return static_cast<int>(line_) + 1; }

  Expression plain(Expression value) const {
    python::to_plain_calls(value, [&](const std::string& name) { return builder_.defines(name); });
    // FX puts no brackets around the base of (-2) ** x.
    if (value.calls("operator.neg") && value.is_operator && value.parts[0].calls("operator.pow") &&
        value.parts[0].is_operator && dump_.text()[value.offset - 1] == '-') {
      Expression power = value.parts[0];
      Object& base = power.parts[0].literal;
      if (!base.is_number()) return value;
      base = base.is<Size>() ? Object(-*base.get<Size>()) : Object(-base.constant().value_or(0));
      return power;
    }
    return value;
  }

  Node node_for(Record record, const Expression& value) {
    Node node{.name = record.name, .target = std::string(kIdentity), .line = line_number()};
    if (record.kind != Record::Kind::kUnknown) node.results.push_back(std::move(record));
    if (value.kind != Kind::kCall) {
      node.arguments.push_back({"", argument(value, node.name)});
      return node;
    }
    node.target = python::target_of(value.text);
    for (const Expression& part : value.parts) {
      node.arguments.push_back({part.keyword, argument(part, node.name)});
    }
    return node;
  }

  void add_node(Record record, const Expression& value) {
    Node node = node_for(std::move(record), value);
    if (const std::optional<int> position = python::unwrap_subgraph_call(node)) {
      Node item{.name = node.name, .target = std::string(kGetItem), .line = node.line};
      item.results = std::exchange(node.results, {});
      item.arguments = {{"", Name{node.name}}, {"", Size(*position)}};
      builder_.add_node(std::move(node));
      node = std::move(item);
    }
    builder_.add_node(std::move(node));
  }

  // An operator or a method inside the arguments of `reader` becomes a node ahead of it.
  Object argument(const Expression& expression, const std::string& reader) {
    if (expression.kind == Kind::kLiteral) return expression.literal;
    if (expression.kind == Kind::kName) {
      if (builder_.defines(expression.text)) return Name{expression.text};
      if (expression.text.starts_with("torch.")) {
        return Unusable{fmt::format("graphc does not know {}", expression.text)};
      }
      parser_.fail(expression.offset, fmt::format("'{}' is not defined", expression.text));
    }
    if (expression.kind == Kind::kCall) {
      if (!expression.is_operator && expression.text != "getattr" &&
          !expression.text.starts_with("torch.")) {
        return Unusable{fmt::format("graphc cannot read {}(...) as an argument", expression.text)};
      }
      const std::string name = fmt::format("{}.{}", reader.substr(0, reader.find('.')), ++inner_);
      add_node({.name = name}, expression);
      return Name{name};
    }
    List items;
    for (const Expression& part : expression.parts) items.push_back(argument(part, reader));
    return items;
  }

  void parse_return() {
    const Expression value = plain(parser_.expression());
    if (!parser_.at_line_end()) parser_.fail(parser_.offset(), "expected the end of the statement");
    const bool is_wrapped = value.calls("pytree.tree_unflatten") && !value.parts.empty();
    builder_.end_graph(argument(is_wrapped ? value.parts.front() : value, "output"));
  }

  const DumpText& dump_;
  size_t& line_;
  DumpBuilder& builder_;
  PythonParser parser_;
  std::map<std::string, Record> declared_;
  int inner_ = 0;  // nodes that have no name in the text
};

}  // namespace

void parse_forward(const DumpText& dump, size_t& line, DumpBuilder& builder) {
  ForwardParser(dump, line, builder).parse();
}

}  // namespace graphc::fx
