#include <algorithm>
#include <bit>
#include <charconv>

#include "runtime/sim/failure.h"
#include "runtime/sim/ptx/syntax.h"

namespace graphc::sim {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

// A token is a word, dots included, a string or one punctuation mark. It is empty at the end.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { advance(); }

  std::string_view peek() const { return token_; }
  int line() const { return line_; }

  std::string_view next() {
    if (token_.empty()) fail("more text");
    const std::string_view token = token_;
    advance();
    return token;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(fmt::format("'{}'", token));
  }

  void skip_line() {
    skip_to("\n");
    advance();
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw Failure(CUDA_ERROR_INVALID_PTX, "PTX line {}: expected {}, found '{}'", line_, expected,
                  token_);
  }

 private:
  void skip(size_t count) {
    count = std::min(count, rest_.size());
    line_ += std::count(rest_.begin(), rest_.begin() + count, '\n');
    rest_.remove_prefix(count);
  }

  void skip_to(std::string_view end) { skip(rest_.find(end)); }

  void skip_blanks() {
    while (!rest_.empty()) {
      if (static_cast<unsigned char>(rest_[0]) <= ' ') {
        skip(1);
      } else if (rest_.starts_with("//")) {
        skip_to("\n");
      } else if (rest_.starts_with("/*")) {
        skip_to("*/");
        skip(2);
      } else {
        return;
      }
    }
  }

  size_t token_length() const {
    if (rest_.empty()) return 0;
    if (rest_[0] == '"') return std::min(rest_.find('"', 1), rest_.size() - 1) + 1;
    size_t length = 0;
    while (length < rest_.size()) {
      // Inline assembly may write `.reg.b32` as one word.
      if (length > 0 && rest_[0] == '.' && rest_[length] == '.') break;
      if (is_word_character(rest_[length])) {
        ++length;
      } else if (rest_.substr(length).starts_with("::")) {
        length += 2;
      } else {
        break;
      }
    }
    return std::max<size_t>(length, 1);
  }

  void advance() {
    skip_blanks();
    token_ = rest_.substr(0, token_length());
    rest_.remove_prefix(token_.size());
  }

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

std::optional<Space> parse_space(std::string_view directive) {
  if (directive == ".reg") return Space::kRegister;
  if (directive == ".param") return Space::kParameter;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".global") return Space::kGlobal;
  if (directive == ".const") return Space::kConstant;
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  ModuleSyntax parse_module() {
    ModuleSyntax module;
    lexer_.expect(".version");
    lexer_.next();
    while (!lexer_.peek().empty()) {
      if (skip_annotation()) continue;
      if (lexer_.accept(".target")) {
        parse_target(module);
      } else if (lexer_.accept(".address_size")) {
        lexer_.expect("64");
      } else if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") {
        parse_function(module);
      } else if (parse_space(lexer_.peek())) {
        for (Variable& variable : parse_declaration()) {
          module.variables.push_back(std::move(variable));
        }
      } else if (!lexer_.accept(".visible") && !lexer_.accept(".extern") &&
                 !lexer_.accept(".weak") && !lexer_.accept(".common")) {
        lexer_.fail("a function or a variable");
      }
    }
    return module;
  }

 private:
  void parse_target(ModuleSyntax& module) {
    do {
      const std::string_view name = lexer_.next();
      if (name.starts_with("sm_")) {
        std::from_chars(name.data() + 3, name.data() + name.size(), module.target);
        module.is_specific = name.ends_with('a');
      }
    } while (lexer_.accept(","));
  }

  // Debug information and hints to ptxas.
  bool skip_annotation() {
    if (lexer_.peek() == ".loc" || lexer_.peek() == ".file") {
      lexer_.skip_line();
    } else if (lexer_.accept(".pragma")) {
      while (lexer_.next() != ";") continue;
    } else if (lexer_.accept(".section")) {
      while (lexer_.next() != "}") continue;
    } else {
      return false;
    }
    return true;
  }

  Operand parse_number() {
    const bool negative = lexer_.accept("-");
    std::string_view text = lexer_.peek();
    if (text.empty() || !is_digit(text[0])) lexer_.fail("a number");
    Operand number{.kind = Operand::Kind::kInteger};
    const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : 0;
    std::from_chars_result parsed{};
    if (text.find('.') != std::string_view::npos) {
      double value = 0;
      parsed = std::from_chars(text.data(), text.data() + text.size(), value);
      number = {.kind = Operand::Kind::kFloat64, .bits = std::bit_cast<uint64_t>(value)};
    } else {
      int base = text[0] == '0' ? 8 : 10;
      if (prefix == 'f') number.kind = Operand::Kind::kFloat32;
      if (prefix == 'd') number.kind = Operand::Kind::kFloat64;
      if (prefix == 'x' || prefix == 'f' || prefix == 'd' || prefix == 'b') {
        base = prefix == 'b' ? 2 : 16;
        text.remove_prefix(2);
      }
      if (text.ends_with('U')) text.remove_suffix(1);
      parsed = std::from_chars(text.data(), text.data() + text.size(), number.bits, base);
    }
    if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size()) {
      lexer_.fail("a number");
    }
    lexer_.next();
    if (negative && number.kind == Operand::Kind::kInteger) number.bits = -number.bits;
    if (negative && number.kind == Operand::Kind::kFloat32) number.bits ^= uint64_t{1} << 31;
    if (negative && number.kind == Operand::Kind::kFloat64) number.bits ^= uint64_t{1} << 63;
    return number;
  }

  uint32_t parse_count() {
    const Operand number = parse_number();
    if (number.kind != Operand::Kind::kInteger || number.bits > INT32_MAX) lexer_.fail("a count");
    return number.bits;
  }

  std::string_view parse_name() {
    const std::string_view name = lexer_.peek();
    if (name.empty() || !is_word_character(name[0])) lexer_.fail("a name");
    return lexer_.next();
  }

  Operand parse_scalar() {
    const std::string_view first = lexer_.peek();
    if (first == "-" || (!first.empty() && is_digit(first[0]))) return parse_number();
    Operand operand{.negated = lexer_.accept("!"), .name = parse_name()};
    if (operand.name == "generic" && lexer_.accept("(")) {
      operand.name = parse_name();
      lexer_.expect(")");
    }
    if (lexer_.accept("+") || lexer_.peek() == "-") operand.bits = parse_number().bits;
    return operand;
  }

  Operand parse_list(std::string_view close) {
    Operand list{.kind = Operand::Kind::kList};
    if (lexer_.accept(close)) return list;
    do {
      list.items.push_back(parse_scalar());
    } while (lexer_.accept(","));
    lexer_.expect(close);
    return list;
  }

  Operand parse_operand() {
    if (lexer_.accept("{")) return parse_list("}");
    if (lexer_.accept("(")) return parse_list(")");
    if (lexer_.accept("[")) {
      Operand address = parse_scalar();
      address.kind = Operand::Kind::kAddress;
      if (lexer_.accept(",")) {
        lexer_.expect("{");
        address.items = parse_list("}").items;
      }
      lexer_.expect("]");
      return address;
    }
    Operand operand = parse_scalar();
    if (!lexer_.accept("|")) return operand;
    return {.kind = Operand::Kind::kList, .items = {operand, parse_scalar()}};
  }

  // What the names of one declaration share: `.shared .align 16 .b8`.
  Variable parse_variable_type() {
    const std::optional<Space> space = parse_space(lexer_.peek());
    if (!space) lexer_.fail("a state space");
    lexer_.next();
    Variable variable{.space = *space};
    if (lexer_.accept(".align")) variable.alignment = parse_count();
    if (!std::has_single_bit(variable.alignment)) lexer_.fail("an alignment of a power of two");
    const std::optional<Type> type =
        lexer_.peek().starts_with('.') ? parse_type(lexer_.peek().substr(1)) : std::nullopt;
    if (!type) lexer_.fail("a scalar type");
    lexer_.next();
    variable.type = *type;
    variable.bytes = byte_size(*type);
    variable.alignment = std::max<uint32_t>(variable.alignment, variable.bytes);
    if (lexer_.accept(".ptr")) {
      if (parse_space(lexer_.peek())) lexer_.next();
      if (lexer_.accept(".align")) parse_count();
    }
    return variable;
  }

  Variable parse_declarator(Variable variable) {
    variable.name = parse_name();
    if (lexer_.accept("<")) {
      variable.register_count = parse_count();
      lexer_.expect(">");
    }
    while (lexer_.accept("[")) {
      variable.bytes *= lexer_.peek() == "]" ? 0 : parse_count();
      if (variable.bytes > UINT32_MAX) lexer_.fail("an array of less than 4 GiB");
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) {
      variable.initializer =
          lexer_.accept("{") ? parse_list("}").items : std::vector<Operand>{parse_scalar()};
      variable.bytes = std::max<uint64_t>(variable.bytes,
                                          variable.initializer.size() * byte_size(variable.type));
    }
    return variable;
  }

  std::vector<Variable> parse_declaration() {
    const Variable common = parse_variable_type();
    std::vector<Variable> variables;
    do {
      variables.push_back(parse_declarator(common));
    } while (lexer_.accept(","));
    lexer_.expect(";");
    return variables;
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do {
      parameters.push_back(parse_declarator(parse_variable_type()));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  std::array<uint32_t, 3> parse_block_size() {
    std::array<uint32_t, 3> size = {parse_count(), 1, 1};
    for (int axis = 1; axis < 3 && lexer_.accept(","); ++axis) size[axis] = parse_count();
    return size;
  }

  void parse_function(ModuleSyntax& module) {
    Function function;
    function.is_kernel = lexer_.next() == ".entry";
    function.results = parse_parameters();
    function.name = parse_name();
    function.parameters = parse_parameters();
    while (!lexer_.accept("{")) {
      if (lexer_.accept(";")) return;
      if (lexer_.accept(".maxntid")) {
        const auto size = parse_block_size();
        function.max_threads = uint64_t{size[0]} * size[1] * size[2];
      } else if (lexer_.accept(".reqntid")) {
        function.required_block = parse_block_size();
      } else if (lexer_.accept(".minnctapersm")) {
        function.min_blocks = std::max(parse_count(), 1u);
      } else if (lexer_.accept(".maxnreg")) {
        function.max_registers = parse_count();
      } else if (!lexer_.accept(".noreturn") && !skip_annotation()) {
        lexer_.fail("a function body");
      }
    }
    for (int depth = 1;;) {
      if (skip_annotation() || lexer_.accept(";")) continue;
      Statement statement = parse_statement();
      if (statement.kind == Statement::Kind::kOpenScope) ++depth;
      if (statement.kind == Statement::Kind::kCloseScope && --depth == 0) break;
      function.body.push_back(std::move(statement));
    }
    module.functions.push_back(std::move(function));
  }

  Statement parse_statement() {
    Statement statement{.line = lexer_.line()};
    if (lexer_.accept("{")) {
      statement.kind = Statement::Kind::kOpenScope;
    } else if (lexer_.accept("}")) {
      statement.kind = Statement::Kind::kCloseScope;
    } else if (parse_space(lexer_.peek())) {
      statement.kind = Statement::Kind::kDeclaration;
      statement.variables = parse_declaration();
    } else {
      if (lexer_.accept("@")) statement.guard = parse_scalar();
      statement.name = parse_name();
      if (lexer_.accept(":")) {
        parse_after_label(statement);
      } else if (!lexer_.accept(";")) {
        do {
          statement.operands.push_back(parse_operand());
        } while (lexer_.accept(","));
        if (!lexer_.accept(";")) lexer_.fail(fmt::format("';' after {}", statement.name));
      }
    }
    return statement;
  }

  void parse_after_label(Statement& statement) {
    statement.kind = Statement::Kind::kLabel;
    if (lexer_.accept(".branchtargets")) {
      statement.kind = Statement::Kind::kBranchTargets;
      statement.operands = parse_list(";").items;
    } else if (lexer_.accept(".callprototype")) {
      // The indirect call that follows is refused by name.
      while (lexer_.next() != ";") continue;
    }
  }

  Lexer lexer_;
};

}  // namespace

ModuleSyntax parse_ptx(std::string_view text) {
  return Parser(text).parse_module();
}

}  // namespace graphc::sim
