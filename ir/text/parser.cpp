#include <algorithm>
#include <charconv>
#include <map>
#include <unordered_map>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/carried.h"
#include "ir/encoding.h"
#include "ir/index_map.h"
#include "ir/kernel_description.h"
#include "ir/text/scanner.h"
#include "ir/text/text.h"

namespace graphc {
namespace {

template <typename Number>
Number read_number(std::string_view text, DType dtype) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw InputError("'{}' is not a number of type {}", text, to_string(dtype));
  }
  return number;
}

Scalar read_scalar(std::string_view text, DType dtype) {
  if (dtype == DType::kF64) return Scalar::from_double(dtype, read_number<double>(text, dtype));
  if (is_float(dtype)) return Scalar::from_double(dtype, read_number<float>(text, dtype));
  if (dtype == DType::kBool && (text == "true" || text == "false")) {
    return Scalar::from_int(dtype, text == "true" ? 1 : 0);
  }
  const int64_t value = dtype == DType::kU64
                            ? static_cast<int64_t>(read_number<uint64_t>(text, dtype))
                            : read_number<int64_t>(text, dtype);
  const Scalar scalar = Scalar::from_int(dtype, value);
  if (scalar.as_int() != value) throw InputError("{} does not fit in {}", text, to_string(dtype));
  return scalar;
}

// The result types that a node's operands and attributes imply, or none.
std::vector<Type> implied_types(const Node& node) {
  std::vector<Type> types;
  if (node.op == Op::kFor) return types;
  if (const std::vector<FunctionRef> callees = functions_in(node.attributes); !callees.empty()) {
    for (const Value result : callees.front()->results()) types.push_back(result.type());
    return types;
  }
  if (node.operands.empty() || node.op == Op::kCast || node.op == Op::kBitcast) return types;
  if (node.kind() == OpKind::kElementwise) {
    const Value operand = node.operands.back();
    types.push_back({info(node.op).compares ? DType::kBool : operand.dtype(), operand.shape()});
  } else if (node.op == Op::kTransfer || node.op == Op::kScan || node.op == Op::kScatter) {
    types.push_back(node.operands.front().type());
  } else if (node.op == Op::kPlace) {
    types.push_back(node.operands.back().type());
  }
  return types;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Module run() {
    try {
      while (in_.accept("symbol")) symbol_declaration();
      do {
        function();
      } while (!in_.at_end());
    } catch (Error& error) {
      error.add_context(in_.location());
      throw;
    }
    return std::move(module_);
  }

 private:
  template <typename Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    in_.expect(open);
    if (in_.accept(close)) return;
    do {
      item();
    } while (in_.accept(","));
    in_.expect(close);
  }

  void symbol_declaration() {
    const std::string name(in_.word("a symbol"));
    Range range;
    in_.expect("[");
    if (!in_.next_is("..")) range.min = in_.integer();
    in_.expect("..");
    if (!in_.next_is("]")) range.max = in_.integer();
    in_.expect("]");
    if (range.min > range.max) throw InputError("the range of {} is empty", name);
    if (!symbols_.emplace(name, Size::symbol(name, range)).second) {
      throw InputError("the symbol {} is declared twice", name);
    }
  }

  // A symbol that was not declared may be any size.
  Size symbol(std::string_view name) {
    const auto found = symbols_.find(name);
    return found != symbols_.end() ? found->second : Size::symbol(name);
  }

  Size size(const std::vector<Size>& coordinates = {}) {
    return parse_size(in_.expression(), [&](std::string_view name) {
      if (!is_coordinate_name(name)) return symbol(name);
      const auto axis = read_number<size_t>(name.substr(1), DType::kU64);
      if (axis >= coordinates.size()) throw InputError("there is no coordinate {} here", name);
      return coordinates[axis];
    });
  }

  Size bracketed_size(const std::vector<Size>& coordinates = {}) {
    in_.expect("[");
    const Size value = size(coordinates);
    in_.expect("]");
    return value;
  }

  Shape sizes() {
    Shape shape;
    list("[", "]", [&] { shape.push_back(size()); });
    return shape;
  }

  std::vector<int64_t> integers() {
    std::vector<int64_t> values;
    list("[", "]", [&] { values.push_back(in_.integer()); });
    return values;
  }

  Type type() {
    const std::string_view name = in_.word("an element type");
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype) throw InputError("'{}' is not an element type", name);
    return {*dtype, sizes()};
  }

  Tensor tensor(const Type& type) {
    const std::optional<std::vector<int64_t>> shape = constant_sizes(type.shape);
    if (!shape) throw InputError("data needs fixed sizes, which {} lacks", type.to_string());
    // The type alone takes no memory, however large it is.
    const auto zeros = [dtype = type.dtype, sizes = *shape](std::span<const Tensor>) {
      return Tensor::zeros(dtype, sizes);
    };
    Tensor unknown = Tensor::deferred(type.dtype, *shape, {"zeros", {}, zeros});
    if (in_.accept("{...}")) return unknown;
    std::vector<Scalar> values;
    list("{", "}", [&] { values.push_back(read_scalar(in_.number(), type.dtype)); });
    if (std::ssize(values) != unknown.element_count()) {
      throw InputError("{} has {} elements, not {}", type.to_string(), unknown.element_count(),
                       values.size());
    }
    Tensor data = zeros({});
    for (int64_t i = 0; i < std::ssize(values); ++i) data.set(i, values[i]);
    return data;
  }

  Op op() {
    const std::string_view name = in_.word("an operator");
    const std::optional<Op> parsed = parse_op(name);
    if (!parsed || parsed == Op::kParameter) throw InputError("'{}' is not an operator", name);
    return *parsed;
  }

  FunctionRef callee() {
    const std::string name = in_.name();
    const auto found = functions_.find(name);
    if (found == functions_.end()) throw InputError("no function {} is defined above", name);
    depth_ = std::max(depth_, found->second.depth + 1);
    limits::kStepNesting.check(depth_);
    return found->second.function;
  }

  // %0 and %"0" are different values, so a value's key is its spelling.
  struct ValueName {
    std::string name;
    std::string key;
  };

  ValueName value_name() {
    in_.expect("%");
    const bool quoted = in_.next_is("\"");
    const std::string name = in_.name();
    return {name, quoted ? spell_name(name) : name};
  }

  void define(const ValueName& name, Value value) {
    if (!values_.emplace(name.key, value).second)
      throw InputError("%{} is defined twice", name.key);
  }

  Value value() {
    const std::string key = value_name().key;
    const auto found = values_.find(key);
    if (found == values_.end()) throw InputError("%{} is not defined above", key);
    return found->second;
  }

  std::string optional_string() { return in_.next_is("\"") ? in_.string() : ""; }

  TextScanner& after(std::string_view keyword) {
    in_.expect(keyword);
    return in_;
  }

  FunctionRef callee_after(std::string_view keyword) {
    in_.expect(keyword);
    return callee();
  }

  const Type& result_type(const Node& node) const {
    if (node.types.size() != 1) throw InputError("{} needs one typed result", info(node.op).name);
    return node.type();
  }

  attr::Pad pad(const Node& node) {
    in_.expect("low");
    return {sizes(), read_scalar(after("with").number(), result_type(node).dtype)};
  }

  attr::Indexing indexing() {
    attr::Indexing indexing;
    in_.expect("axes");
    list("[", "]", [&] {
      indexing.axes.push_back(in_.accept("*") ? attr::Indexing::kIndexed : in_.small_integer());
    });
    if (in_.accept("by")) indexing.combiner = op();
    return indexing;
  }

  attr::Unpack unpack() {
    const auto format = parse_format(after("as").word("a format"));
    if (!format) in_.fail("a format");
    Layout layout;
    if (in_.accept("in")) {
      list("[", "]", [&] {
        const std::string_view digit = in_.word("a digit");
        if (digit[0] != 'k' && digit[0] != 'n') in_.fail("a digit, such as k1 or n16");
        const int64_t unit = TextScanner(digit.substr(1)).integer();
        layout.push_back(digit[0] == 'k' ? depth_digit(unit) : column_digit(unit));
      });
    }
    return {*format, std::move(layout)};
  }

  attr::Conv conv(const Node& node) {
    const int spatial = std::max(result_type(node).rank() - 2, 0);
    const std::vector<int64_t> ones(spatial, 1);
    return {in_.accept("strides") ? integers() : ones, in_.accept("dilations") ? integers() : ones,
            in_.accept("low") ? sizes() : Shape(spatial), in_.accept("groups") ? in_.integer() : 1};
  }

  std::vector<Size> binds() { return in_.accept("binds") ? sizes() : Shape(); }

  attr::If branch() {
    in_.expect("when");
    return {bracketed_size(), callee_after("then"), callee_after("else"), binds()};
  }

  attr::For counted_loop() {
    const int carried = after("carried").small_integer();
    const Size counter = symbol(after("each").word("a symbol"));
    in_.expect("below");
    return {carried, counter, bracketed_size(), callee_after("do"), binds()};
  }

  // Braced initializers run left to right, which is the order of the text.
  Attributes attributes(const Node& node) {
    switch (node.op) {
      case Op::kConstant: {
        const std::string name = optional_string();
        return attr::Constant{tensor(result_type(node)), name};
      }
      case Op::kFill: return attr::Fill{read_scalar(in_.number(), result_type(node).dtype)};
      case Op::kIndex:
      case Op::kView: return attr::IndexMap{bracketed_size(coordinates(result_type(node).shape))};
      case Op::kPlace:
        if (node.operands.empty()) in_.fail("an operand");
        return attr::Place{bracketed_size(coordinates(node.operands[0].shape()))};
      case Op::kPad: return pad(node);
      case Op::kConcat: return attr::Concat{after("axis").small_integer()};
      case Op::kGather:
      case Op::kScatter: return indexing();
      case Op::kUnpack: return unpack();
      case Op::kDequantize:
        return attr::Dequantize{after("block").integer(),
                                in_.accept("zero") ? in_.small_integer() : 0,
                                in_.accept("allows_int8")};
      case Op::kReduce:
      case Op::kScan:
        in_.expect("by");
        return attr::Combine{op(), in_.accept("axes") ? in_.small_integer() : 1};
      case Op::kConv: return conv(node);
      case Op::kSort: return attr::Sort{in_.accept("descending")};
      case Op::kFourier:
        in_.expect("length");
        return attr::Fourier{bracketed_size(), in_.accept("inverse")};
      case Op::kPoolRegions: {
        in_.expect("by");
        const Op combiner = op();
        return attr::PoolRegions{after("samples").integer(), combiner};
      }
      case Op::kReadSize: {
        const Size position = bracketed_size();
        return attr::ReadSize{symbol(after("as").word("a symbol")), position, optional_string()};
      }
      case Op::kRequire: return attr::Require{bracketed_size(), optional_string()};
      case Op::kIf: return branch();
      case Op::kWhile:
        return attr::While{after("carried").small_integer(), callee_after("do"), binds()};
      case Op::kFor: return counted_loop();
      case Op::kCustom:
        return attr::Custom{in_.string(), optional_string(), !in_.accept("unknown")};
      default: return {};
    }
  }

  void operands_and_attributes(Node& node) {
    if (node.op == Op::kCall || node.op == Op::kFusion) {
      const FunctionRef body = callee();
      list("(", ")", [&] { node.operands.push_back(value()); });
      node.attributes = attr::Call{body, optional_string()};
      return;
    }
    if (info(node.op).operands != 0 && in_.next_is("%")) {
      do {
        node.operands.push_back(value());
      } while (in_.accept(","));
    }
    node.attributes = attributes(node);
  }

  void placement(Node& node) {
    if (!in_.accept("@")) return;
    if (in_.accept("host")) {
      node.device = Device::kHost;
    } else if (!in_.accept("cuda")) {
      in_.fail("'cuda' or 'host'");
    }
    if (in_.accept("/")) node.partition = in_.small_integer();
  }

  void statement(Function& function) {
    Node node;
    std::vector<ValueName> names;
    if (in_.next_is("%")) {
      do {
        names.push_back(value_name());
        if (in_.accept(":")) node.types.push_back(type());
      } while (in_.accept(","));
      in_.expect("=");
    }
    node.op = op();
    operands_and_attributes(node);
    if (node.types.empty() && !names.empty()) node.types = implied_types(node);
    if (node.types.size() != names.size()) {
      throw InputError("write the type of each result of this {}", info(node.op).name);
    }
    placement(node);
    if (node.kind() != OpKind::kLeaf && !names.empty()) {
      node.origins = {static_cast<int>(module_.sources.size())};
      module_.sources.push_back({.name = names.front().name,
                                 .op = std::string(info(node.op).name),
                                 .on_host = node.device == Device::kHost});
    }
    const Node& added = function.append(std::move(node));
    for (int result = 0; result < std::ssize(names); ++result) {
      define(names[result], added.value(result));
    }
  }

  // A state's shape, and what it `becomes` in place or is `replaced` by.
  std::shared_ptr<Carried> carried(const Shape& stored) {
    auto state = std::make_shared<Carried>();
    in_.expect("carried");
    state->shape = sizes();
    state->is_replaced = in_.accept("replaced");
    if (!state->is_replaced) in_.expect("becomes");
    state->next_shape = sizes();
    if (in_.accept("by")) state->step_symbols = sizes();
    if (state->shape.size() != stored.size() || state->next_shape.size() != stored.size()) {
      throw InputError("a carried state keeps its rank");
    }
    for (int axis = 0; axis < std::ssize(stored); ++axis) {
      if (state->shape[axis] != state->next_shape[axis]) state->growing_axes.push_back(axis);
      if (state->shape[axis] != stored[axis]) state->capacity = stored[axis];
    }
    return state;
  }

  void parameter(Function& function) {
    const bool is_state = in_.accept("state");
    const ValueName name = value_name();
    in_.expect(":");
    Node node{.op = Op::kParameter, .types = {type()}, .attributes = attr::Parameter{0, name.name}};
    define(name, function.append(std::move(node)).value());
    if (is_state && !in_.next_is("=")) {
      module_.states.push_back({name.name, {}, carried(function.parameters().back().shape())});
    } else if (is_state) {
      in_.expect("=");
      module_.states.push_back({name.name, tensor(type())});
    } else if (module_.states.empty()) {
      module_.inputs.push_back({name.name});
      if (in_.accept("=")) module_.inputs.back().default_value = tensor(type());
    } else {
      throw InputError("inputs come before states");
    }
  }

  std::vector<Value> results() {
    std::vector<Value> values;
    if (in_.next_is("}")) return values;
    do {
      const bool is_state = in_.accept("state");
      values.push_back(value());
      if (is_state) continue;
      if (module_.outputs.size() + 1 != values.size())
        throw InputError("outputs come before states");
      module_.outputs.push_back(in_.accept("as") ? in_.name()
                                                 : fmt::format("output{}", values.size() - 1));
    } while (in_.accept(","));
    return values;
  }

  KernelDescription description() {
    const std::string_view name = in_.word("a kind of kernel");
    const std::optional<KernelKind> kind = parse_kernel_kind(name);
    if (!kind) throw InputError("'{}' is not a kind of kernel", name);
    KernelDescription description{*kind};
    list("(", ")", [&] {
      const std::string_view word = in_.word("a role");
      const std::optional<Role> role = parse_role(word);
      if (!role) throw InputError("'{}' is not a role in a kernel", word);
      description.parts.push_back({*role, value()});
    });
    return description;
  }

  // The last function is the module's main one, so each is read as if it were.
  void function() {
    const std::string name = after("func").name();
    if (functions_.contains(name)) throw InputError("the function {} is defined twice", name);
    const auto function = std::make_shared<Function>(name);
    values_.clear();
    depth_ = 0;
    module_.inputs.clear();
    module_.states.clear();
    module_.outputs.clear();
    list("(", ")", [&] { parameter(*function); });
    in_.expect("{");
    while (!in_.accept("return")) {
      if (in_.accept("kernel")) {
        function->describe(description());
      } else {
        statement(*function);
      }
    }
    function->set_results(results());
    in_.expect("}");
    module_.main = function;
    functions_[name] = {function, depth_};
  }

  struct Defined {
    FunctionRef function;
    int depth = 0;  // of the calls under it
  };

  TextScanner in_;
  Module module_;
  std::map<std::string, Size, std::less<>> symbols_;
  std::unordered_map<std::string, Defined> functions_;
  // Of the function being read.
  std::unordered_map<std::string, Value> values_;
  int depth_ = 0;
};

}  // namespace

Module parse_module(std::string_view text) {
  return Parser(text).run();
}

}  // namespace graphc
