#include "ir/import/fx/python/library.h"

#include <set>
#include <unordered_map>

#include "core/support/error.h"
#include "ir/import/fx/python/plain_calls.h"

namespace graphc::fx::python {
namespace {

using Library = std::unordered_map<std::string, Definition>;

class LibraryReader {
 public:
  explicit LibraryReader(Library& library) : library_(library) {}

  void read(std::string_view source) {
    for (size_t start = 0; start < source.size();) {
      PythonParser parser(source, start);
      if (!parser.at_line_end()) read_line(parser);
      GRAPHC_CHECK(parser.at_line_end(), "cannot read '{}'", source.substr(start, 80));
      start = parser.offset() + 1;
    }
  }

 private:
  void read_line(PythonParser& parser) {
    if (parser.accept("@")) {
      const std::string trait = parser.name();
      traits_ |= trait == "view" ? kView : trait == "random" ? kRandom : kUpdatesStatistics;
    } else if (parser.accept("def")) {
      read_header(parser);
    } else {
      read_statement(parser);
    }
  }

  void read_header(PythonParser& parser) {
    const auto [entry, is_new] = library_.try_emplace(parser.name());
    GRAPHC_CHECK(is_new, "{} is defined twice", entry->first);
    current_ = &entry->second;
    current_->signature.traits = std::exchange(traits_, kPlain);
    variables_.clear();
    std::vector<Parameter>& parameters = current_->signature.parameters;
    parser.open_bracket("(");
    while (!parser.close_bracket(")")) {
      if (parser.accept("*")) current_->rest_position = parameters.size();
      Parameter& parameter = parameters.emplace_back(Parameter{parser.name(), std::nullopt});
      variables_.insert(parameter.name);
      if (parser.accept("=")) parameter.default_value = parser.expression().literal;
      parser.accept(",");
    }
    parser.expect(":");
  }

  void read_statement(PythonParser& parser) {
    Statement& statement = current_->body.emplace_back();
    if (parser.accept("if")) {
      statement.test = read_expression(parser);
      parser.expect(":");
    }
    if (!parser.accept("return")) {
      statement.variable = parser.name();
      parser.expect("=");
    }
    statement.value = read_expression(parser);
    variables_.insert(statement.variable);
  }

  Expression read_expression(PythonParser& parser) const {
    Expression expression = parser.expression();
    to_plain_calls(expression, [&](const std::string& name) { return variables_.contains(name); });
    return expression;
  }

  Library& library_;
  Definition* current_ = nullptr;
  std::set<std::string> variables_;
  int traits_ = kPlain;
};

}  // namespace

const Definition* find_definition(const std::string& name) {
  static const Library library = [] {
    Library all;
    LibraryReader(all).read(kFunctionalSource);
    LibraryReader(all).read(kTorchSource);
    return all;
  }();
  const auto found = library.find(name);
  return found == library.end() ? nullptr : &found->second;
}

}  // namespace graphc::fx::python
