#include "ir/verifier.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/support/error.h"
#include "ir/carried.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"
#include "ir/kernel_description.h"
#include "ir/nesting.h"
#include "ir/type_rules.h"

namespace graphc {
namespace {

bool is_result_of(const Function& function, Value value, size_t before) {
  if (!value) return false;
  const auto id = static_cast<size_t>(value.node->id);
  return id < before && function.nodes()[id].get() == value.node && value.result >= 0 &&
         value.result < std::ssize(value.node->types);
}

template <typename Item>
bool contains(const std::vector<Item>& items, const Item& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

// What a caller must know of a function that has been checked.
struct Summary {
  std::vector<Size> free_symbols;
  // The device that the function expects its parameters and leaves its results on, if it cares.
  std::optional<Device> home;
  bool mixed_homes = false;
};
using Summaries = std::unordered_map<const Function*, Summary>;

class FunctionVerifier {
 public:
  // `module` may be null.
  FunctionVerifier(const Function& function, bool is_root, const Module* module,
                   const Summaries& callees)
      : function_(function), is_root_(is_root), module_(module), callees_(callees) {}

  Summary run() {
    if (is_root_) bind_parameter_symbols();
    for (size_t position = 0; position < function_.nodes().size(); ++position) {
      try {
        check_node(position);
      } catch (Error& error) {
        error.add_context(describe(position));
        throw;
      }
    }
    for (const Value result : function_.results()) {
      if (!is_result_of(function_, result, function_.nodes().size())) {
        throw InternalError("{} returns a value that is not its own", function_.name());
      }
      if (result.node->kind() != OpKind::kLeaf) expect_home(result.node->device);
    }
    if (const KernelDescription* description = function_.description()) check(*description);
    return std::move(summary_);
  }

 private:
  void check(const KernelDescription& description) const {
    for (const auto& [role, value] : description.parts) {
      if (is_result_of(function_, value, function_.nodes().size())) continue;
      throw InternalError("the {} of {} is not its own", to_string(role), function_.name());
    }
    if ((description.kind == KernelKind::kMap) ==
        static_cast<bool>(description.part(Role::kAnchor))) {
      throw InternalError("{} must have an anchor unless it is a map", function_.name());
    }
  }

  void bind_parameter_symbols() {
    for (const Value parameter : function_.parameters()) {
      for (const Size size : parameter.shape()) {
        known_.insert(size.symbols().begin(), size.symbols().end());
      }
    }
    for (const State& state : module_ != nullptr ? module_->states : std::vector<State>()) {
      for (const Size size : state.carried ? state.carried->shape : Shape()) {
        known_.insert(size.symbols().begin(), size.symbols().end());
      }
    }
  }

  void check_node(size_t position) {
    const Node& node = *function_.nodes()[position];
    for (const Value operand : node.operands) {
      if (is_result_of(function_, operand, position)) continue;
      throw InternalError("an operand is not the result of an earlier node of this function");
    }
    check_types(node);
    check_symbols(node);
    if (module_ == nullptr) return;
    check_origins(node.origins);
    if (!module_->report.partitions.empty()) check_placement(node);
  }

  void use_symbol(Size symbol) {
    if (known_.contains(symbol)) return;
    if (is_root_) throw InternalError("nothing has bound the symbol {}", symbol.name());
    known_.insert(symbol);
    summary_.free_symbols.push_back(symbol);
  }

  void use(Size size) {
    if (size.is_constant()) return;
    for (const Size symbol : size.symbols()) use_symbol(symbol);
  }

  void check_index_map(Size expression, const Shape& shape) {
    if (expression.is_constant()) return;
    // Views repeat, and building coordinates costs more than this look-up.
    const auto [checked, added] = index_maps_.try_emplace(expression, shape);
    if (!added && checked->second == shape) return;
    const std::vector<Size> own = coordinates(shape);
    for (const Size symbol : expression.symbols()) {
      if (contains(own, symbol)) continue;
      if (symbol.index_extent()) {
        throw InternalError("{} is a coordinate of another shape", symbol.name());
      }
      use_symbol(symbol);
    }
  }

  void check_symbols(const Node& node) {
    if (node.op == Op::kReadSize) use(node.get<attr::ReadSize>().position);
    for (const Size symbol : symbols_bound_by(node)) {
      if (known_.insert(symbol).second) continue;
      throw InternalError("the symbol {} is bound twice, or used earlier", symbol.name());
    }
    for (const Type& type : node.types) {
      for (const Size size : type.shape) {
        if (size.constant().value_or(0) < 0) throw InternalError("a size is negative");
        use(size);
      }
    }
    if (const auto* map = std::get_if<attr::IndexMap>(&node.attributes)) {
      check_index_map(map->expression, node.type().shape);
    } else if (const auto* place = std::get_if<attr::Place>(&node.attributes)) {
      check_index_map(place->position, node.operands[0].shape());
    } else if (const auto* loop = std::get_if<attr::For>(&node.attributes)) {
      use(loop->count);
      for (const Size symbol : callees_.at(loop->body.get()).free_symbols) {
        if (symbol != loop->counter) use_symbol(symbol);
      }
    } else if (node.kind() != OpKind::kElementwise) {
      for (const Size size : sizes_in(node.attributes)) use(size);
      for (const FunctionRef& callee : functions_in(node.attributes)) {
        for (const Size symbol : callees_.at(callee.get()).free_symbols) use_symbol(symbol);
      }
    }
  }

  void check_origins(const Origins& origins) const {
    int previous = -1;
    for (const int origin : origins) {
      if (origin <= previous || origin >= std::ssize(module_->sources)) {
        throw InternalError("the origins must be source nodes, sorted and distinct");
      }
      previous = origin;
    }
  }

  void expect_home(Device device) {
    summary_.mixed_homes |= summary_.home.value_or(device) != device;
    summary_.home = device;
  }

  void check_placement(const Node& node) {
    if (node.kind() == OpKind::kLeaf || node.op == Op::kReadSize || node.op == Op::kRequire) return;
    if (is_root_) check_partition(node);
    if (node.op == Op::kTransfer) return;
    for (const Value operand : node.operands) {
      if (operand.is(Op::kParameter)) expect_home(node.device);
      if (operand.node->kind() == OpKind::kLeaf || operand.node->device == node.device) continue;
      throw InternalError("it runs on {} and reads from {} without a transfer",
                          to_string(node.device), to_string(operand.node->device));
    }
    if (node.kind() != OpKind::kNested) return;
    for (const FunctionRef& callee : functions_in(node.attributes)) {
      const Summary& summary = callees_.at(callee.get());
      if (!summary.mixed_homes && summary.home.value_or(node.device) == node.device) continue;
      throw InternalError("the parameters and results of {} must be on {}", callee->name(),
                          to_string(node.device));
    }
  }

  void check_partition(const Node& node) const {
    const std::vector<PartitionReport>& partitions = module_->report.partitions;
    if (node.partition < 0 || node.partition >= std::ssize(partitions) ||
        partitions[node.partition].device != node.device) {
      throw InternalError("there is no partition {} on {}", node.partition, to_string(node.device));
    }
    for (const Value operand : node.operands) {
      if (operand.node->kind() != OpKind::kLeaf && operand.node->partition > node.partition) {
        throw InternalError("it reads from the later partition {}", operand.node->partition);
      }
    }
  }

  std::string describe(size_t position) const {
    const Node& node = *function_.nodes()[position];
    std::string operands;
    for (const Value operand : node.operands) {
      if (!operands.empty()) operands += ", ";
      operands += is_result_of(function_, operand, position) ? operand.type().to_string() : "?";
    }
    std::string text = fmt::format("node {} of {}, {}({})", position, function_.name(),
                                   info(node.op).name, operands);
    for (size_t i = 0; i < node.types.size(); ++i) {
      text += (i == 0 ? " -> " : ", ") + node.types[i].to_string();
    }
    if (module_ != nullptr && !node.origins.empty() &&
        static_cast<size_t>(node.origins.back()) < module_->sources.size()) {
      text += fmt::format(", from '{}'", module_->sources[node.origins.back()].name);
    }
    return text;
  }

  const Function& function_;
  bool is_root_;
  const Module* module_;
  const Summaries& callees_;
  Summary summary_;
  std::unordered_set<Size> known_;  // bound here so far, or already listed as free
  std::unordered_map<Size, Shape> index_maps_;
};

void verify_nested(const Function& root, const Module* module) {
  Summaries summaries;
  for (const Function* function : callees_first(root)) {
    Summary summary = FunctionVerifier(*function, function == &root, module, summaries).run();
    summaries.emplace(function, std::move(summary));
  }
}

void check_signature(const Module& module) {
  const std::vector<Value>& parameters = module.main->parameters();
  const std::vector<Value>& results = module.main->results();
  if (parameters.size() != module.inputs.size() + module.states.size() ||
      results.size() != module.outputs.size() + module.states.size()) {
    throw InternalError("{} has {} parameters and {} results for {} inputs, {} outputs, {} states",
                        module.main->name(), parameters.size(), results.size(),
                        module.inputs.size(), module.outputs.size(), module.states.size());
  }
  for (size_t i = 0; i < module.states.size(); ++i) {
    const Type& current = parameters[module.inputs.size() + i].type();
    const Type& next = results[module.outputs.size() + i].type();
    const Carried* carried = module.states[i].carried.get();
    const bool is_replaced = carried != nullptr && carried->is_replaced;
    if (next == (is_replaced ? Type{current.dtype, carried->next_shape} : current)) continue;
    throw InternalError("the state '{}' is {}, but its next value is {}", module.states[i].name,
                        current.to_string(), next.to_string());
  }
}

}  // namespace

void verify(const Function& function) {
  verify_nested(function, nullptr);
}

void verify(const Module& module) {
  GRAPHC_CHECK(module.main != nullptr, "a module needs a main function");
  verify_nested(*module.main, &module);
  check_signature(module);
}

}  // namespace graphc
