#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/size/conditions.h"
#include "core/support/error.h"
#include "core/support/names.h"
#include "ir/carried.h"
#include "ir/encoding.h"
#include "ir/kernel_description.h"
#include "ir/nesting.h"
#include "ir/text/scanner.h"
#include "ir/text/text.h"

namespace graphc {
namespace {

constexpr int64_t kLargestShownConstant = 32;
constexpr size_t kShownOrigins = 8;

template <typename Items, typename Spell>
std::string join(const Items& items, const Spell& spell) {
  std::string text;
  const char* separator = "";
  for (const auto& item : items) {
    text += separator;
    text += spell(item);
    separator = ", ";
  }
  return text;
}

std::string spell_bound(int64_t bound) {
  return bound <= -kUnbounded || bound == kUnbounded ? "" : std::to_string(bound);
}

class Printer {
 public:
  Printer(const Module& module, const PrintOptions& options) : module_(module), options_(options) {}

  std::string run() {
    const std::vector<const Function*> functions = callees_first(*module_.main);
    UniqueNames names;
    function_names_[module_.main.get()] = spell_name(names.claim(module_.main->name()));
    for (const Function* function : functions) {
      if (function != module_.main.get()) {
        function_names_[function] = spell_name(names.claim(function->name()));
      }
      if (!text_.empty()) text_ += '\n';
      print_function(*function);
    }
    std::sort(declarations_.begin(), declarations_.end());
    std::string head;
    for (const std::string& declaration : declarations_) head += declaration;
    return head.empty() ? std::move(text_) : head + '\n' + text_;
  }

 private:
  // A symbol is known by its name alone in the text, so one whose name is taken gets another.
  void declare(Size symbol) {
    if (symbol.index_extent() || !declared_.insert(symbol).second) return;
    const std::string& wanted = symbol.name();
    const std::string name = symbol_names_.claim(wanted + (is_coordinate_name(wanted) ? "_" : ""));
    const Range range = symbol.range();
    if (name != wanted) renamed_[symbol] = Size::symbol(name, range);
    declarations_.push_back(
        fmt::format("symbol {} [{}..{}]\n", name, spell_bound(range.min), spell_bound(range.max)));
  }

  std::string spell(Size size, std::string (*print)(Size) = arithmetic_text) {
    for (const Size symbol : size.symbols()) declare(symbol);
    return print(renamed_.empty() ? size : size.substitute(renamed_));
  }

  template <typename Sizes>
  std::string spell_list(const Sizes& sizes) {
    return '[' + join(sizes, [&](Size size) { return spell(size); }) + ']';
  }

  std::string spell(const Type& type) {
    return std::string(to_string(type.dtype)) + spell_list(type.shape);
  }

  std::string spell(Value value) const {
    const auto position = static_cast<size_t>(value.node->id);
    if (value.is(Op::kParameter)) {
      return parameter_names_[value.node->get<attr::Parameter>().position];
    }
    return '%' + std::to_string(first_numbers_[position] + value.result);
  }

  std::string spell(const FunctionRef& function) const {
    return function_names_.at(function.get());
  }

  std::string spell_data(const Tensor& tensor) const {
    if (tensor.element_count() > kLargestShownConstant && !options_.all_weights) return "{...}";
    std::string text = "{";
    for (int64_t position = 0; position < tensor.element_count(); ++position) {
      text += (position > 0 ? ", " : "") + tensor.at(position).to_string();
    }
    return text + '}';
  }

  // Each gives the text that follows the operands.
  static std::string suffix(const std::monostate&) { return ""; }
  static std::string suffix(const attr::Parameter&) { return ""; }
  static std::string suffix(const attr::Fill& fill) { return ' ' + fill.value.to_string(); }
  static std::string suffix(const attr::Sort& sort) { return sort.descending ? " descending" : ""; }
  static std::string suffix(const attr::Unpack& unpack) {
    return fmt::format(" as {}{}", to_string(unpack.format),
                       unpack.layout.empty() ? "" : " in " + to_string(unpack.layout));
  }
  static std::string suffix(const attr::Dequantize& dequantize) {
    return fmt::format(" block {}{}{}", dequantize.block,
                       dequantize.zero == 0 ? "" : fmt::format(" zero {}", dequantize.zero),
                       dequantize.allows_int8 ? " allows_int8" : "");
  }
  static std::string suffix(const attr::Concat& concat) {
    return fmt::format(" axis {}", concat.axis);
  }
  static std::string suffix(const attr::Call& call) { return optional_string(call.note); }
  static std::string optional_string(const std::string& text) {
    return text.empty() ? "" : ' ' + quote(text);
  }
  std::string suffix(const attr::Constant& constant) const {
    return optional_string(constant.name) + ' ' + spell_data(constant.tensor);
  }
  std::string suffix(const attr::IndexMap& map) { return " [" + spell(map.expression) + ']'; }
  std::string suffix(const attr::Place& place) { return " [" + spell(place.position) + ']'; }
  std::string suffix(const attr::Pad& pad) {
    return fmt::format(" low {} with {}", spell_list(pad.low), pad.value.to_string());
  }
  static std::string suffix(const attr::Indexing& indexing) {
    const auto spell_axis = [](int axis) {
      return axis == attr::Indexing::kIndexed ? "*" : std::to_string(axis);
    };
    return fmt::format(" axes [{}]", join(indexing.axes, spell_axis)) +
           (indexing.combiner ? fmt::format(" by {}", info(*indexing.combiner).name) : "");
  }
  static std::string suffix(const attr::Combine& combine) {
    return fmt::format(" by {}", info(combine.combiner).name) +
           (combine.axes == 1 ? "" : fmt::format(" axes {}", combine.axes));
  }
  std::string suffix(const attr::Conv& conv) {
    std::string text;
    const auto add_unless_all = [&](std::string_view key, const auto& values, int64_t usual) {
      if (std::count(values.begin(), values.end(), usual) == std::ssize(values)) return;
      text += fmt::format(" {} {}", key, spell_list(values));
    };
    add_unless_all("strides", conv.strides, 1);
    add_unless_all("dilations", conv.dilations, 1);
    add_unless_all("low", conv.low_pads, 0);
    return conv.groups == 1 ? text : fmt::format("{} groups {}", text, conv.groups);
  }
  std::string suffix(const attr::Fourier& fourier) {
    return fmt::format(" length [{}]{}", spell(fourier.length), fourier.inverse ? " inverse" : "");
  }
  static std::string suffix(const attr::PoolRegions& pool) {
    return fmt::format(" by {} samples {}", info(pool.combiner).name, pool.samples);
  }
  std::string suffix(const attr::ReadSize& read) {
    const std::string position = spell(read.position);
    return fmt::format(" [{}] as {}{}", position, spell(read.symbol), optional_string(read.about));
  }
  std::string suffix(const attr::Require& require) {
    return fmt::format(" [{}]{}", spell(require.condition, stored_condition_text),
                       optional_string(require.message));
  }
  std::string spell_binds(const std::vector<Size>& binds) {
    return binds.empty() ? "" : " binds " + spell_list(binds);
  }
  std::string suffix(const attr::If& branch) {
    const std::string condition = spell(branch.condition, stored_condition_text);
    return fmt::format(" when [{}] then {} else {}{}", condition, spell(branch.then_branch),
                       spell(branch.else_branch), spell_binds(branch.binds));
  }
  std::string suffix(const attr::While& loop) {
    return fmt::format(" carried {} do {}{}", loop.carried, spell(loop.body),
                       spell_binds(loop.binds));
  }
  std::string suffix(const attr::For& loop) {
    const std::string counter = spell(loop.counter);
    const std::string count = spell(loop.count);
    return fmt::format(" carried {} each {} below [{}] do {}{}", loop.carried, counter, count,
                       spell(loop.body), spell_binds(loop.binds));
  }
  static std::string suffix(const attr::Custom& custom) {
    return ' ' + quote(custom.op) + optional_string(custom.attributes) +
           (custom.known ? "" : " unknown");
  }

  std::string spell_operands(const Node& node) const {
    const std::string operands = join(node.operands, [&](Value value) { return spell(value); });
    if (const auto* call = std::get_if<attr::Call>(&node.attributes)) {
      return fmt::format(" {}({})", spell(call->body), operands);
    }
    return operands.empty() ? "" : ' ' + operands;
  }

  static std::string spell_placement(const Node& node) {
    if (node.kind() == OpKind::kLeaf) return "";
    if (node.partition != 0) return fmt::format(" @{}/{}", to_string(node.device), node.partition);
    return node.device == Device::kCuda ? "" : fmt::format(" @{}", to_string(node.device));
  }

  std::string spell_origins(const Origins& origins) const {
    if (!options_.origins || origins.empty()) return "";
    const std::span shown(origins.data(), std::min(origins.size(), kShownOrigins));
    const std::string names = join(shown, [&](int origin) {
      const std::string quoted = quote(module_.sources[origin].name);
      return quoted.substr(1, quoted.size() - 2);
    });
    const size_t more = origins.size() - shown.size();
    return "  # " + names + (more == 0 ? "" : fmt::format(" and {} more", more));
  }

  void print_node(const Node& node) {
    text_ += "  ";
    for (int result = 0; result < std::ssize(node.types); ++result) {
      text_ += spell(node.value(result)) + ": " + spell(node.types[result]);
      text_ += result + 1 < std::ssize(node.types) ? ", " : " = ";
    }
    text_ += info(node.op).name;
    text_ += spell_operands(node);
    text_ += std::visit([&](const auto& held) { return this->suffix(held); }, node.attributes);
    text_ += spell_placement(node) + spell_origins(node.origins) + '\n';
  }

  std::string declare_parameter(Value parameter, bool in_main, UniqueNames& names) {
    const size_t position = parameter_names_.size();
    std::string name = parameter.node->get<attr::Parameter>().name;
    const Tensor* data = nullptr;
    const Carried* carried = nullptr;
    const char* role = "";
    if (in_main && position < module_.inputs.size()) {
      const Input& input = module_.inputs[position];
      name = input.name;
      if (input.default_value) data = &*input.default_value;
    } else if (in_main && position - module_.inputs.size() < module_.states.size()) {
      const State& state = module_.states[position - module_.inputs.size()];
      name = state.name;
      carried = state.carried.get();
      if (carried == nullptr) data = &state.initial;
      role = "state ";
    }
    parameter_names_.push_back('%' + spell_name(names.claim(name.empty() ? "p" : name)));
    std::string text = role + parameter_names_.back() + ": " + spell(parameter.type());
    if (carried != nullptr) {
      text += " carried " + spell_list(carried->shape);
      text += (carried->is_replaced ? " replaced " : " becomes ") + spell_list(carried->next_shape);
      if (!carried->step_symbols.empty()) text += " by " + spell_list(carried->step_symbols);
    }
    if (data == nullptr) return text;
    return fmt::format("{} = {} {}", text, data->type_string(), spell_data(*data));
  }

  std::string spell_result(Value result, size_t position, bool in_main) const {
    if (!in_main) return spell(result);
    if (position >= module_.outputs.size()) {
      return (module_.states.empty() ? "" : "state ") + spell(result);
    }
    const std::string& name = module_.outputs[position];
    if (name == fmt::format("output{}", position)) return spell(result);
    return spell(result) + " as " + spell_name(name);
  }

  void print_function(const Function& function) {
    const bool is_main = &function == module_.main.get();
    UniqueNames names;
    parameter_names_.clear();
    const std::string parameters = join(function.parameters(), [&](Value parameter) {
      return declare_parameter(parameter, is_main, names);
    });
    text_ += fmt::format("func {}({}) {{\n", function_names_.at(&function), parameters);
    first_numbers_.assign(function.nodes().size(), 0);
    int next_number = 0;
    for (const auto& node : function.nodes()) {
      if (node->op == Op::kParameter) continue;
      first_numbers_[node->id] = next_number;
      next_number += static_cast<int>(node->types.size());
      print_node(*node);
    }
    if (const KernelDescription* description = function.description()) {
      const std::string parts = join(description->parts, [&](KernelDescription::Part part) {
        return fmt::format("{} {}", to_string(part.role), spell(part.value));
      });
      text_ += fmt::format("  kernel {}({})\n", to_string(description->kind), parts);
    }
    size_t position = 0;
    text_ += function.results().empty() ? "  return" : "  return ";
    text_ += join(function.results(),
                  [&](Value result) { return spell_result(result, position++, is_main); });
    text_ += "\n}\n";
  }

  const Module& module_;
  const PrintOptions& options_;
  std::string text_;
  std::unordered_map<const Function*, std::string> function_names_;

  std::unordered_set<Size> declared_;
  UniqueNames symbol_names_;
  SizeSubstitution renamed_;
  std::vector<std::string> declarations_;

  // Of the function being printed.
  std::vector<std::string> parameter_names_;
  std::vector<int> first_numbers_;  // by node id
};

}  // namespace

std::string print(const Module& module, const PrintOptions& options) {
  return Printer(module, options).run();
}

}  // namespace graphc
