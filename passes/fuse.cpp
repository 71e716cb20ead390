#include "passes/fuse.h"

#include <algorithm>
#include <utility>

#include "core/names.h"
#include "ir/dependencies.h"
#include "ir/equality.h"
#include "ir/index_map.h"
#include "ir/rewrite.h"
#include "passes/lift_scalars.h"

namespace graphc {
namespace {

// A body serves every layer, so a weight is named for its role: "layer.3.query.bias" is "bias".
std::string parameter_name(Value value) {
  if (value.is(Op::kParameter)) return snake_case(value.node->get<attr::Parameter>().name, "input");
  if (!value.is(Op::kConstant)) return "x";
  const std::string& name = value.node->get<attr::Constant>().name;
  const std::string role = snake_case(name.substr(name.find_last_of("./") + 1), "weight");
  return role.find_first_of("0123456789") == std::string::npos ? role : "weight";
}

// The nodes of one kernel, operands first, and the values that it reads from memory.
struct Kernel {
  std::vector<const Node*> members;
  std::vector<Value> operands;
};

// Shared by all the functions of a module.
class KernelBodies {
 public:
  explicit KernelBodies(const Module& module) : module_(module) {}

  FunctionRef body_of(const Kernel& kernel, Device device) {
    if (FunctionRef equal = interner_.find(*build(kernel, device, ""))) return equal;
    FunctionRef body = build(kernel, device, names_.claim(name_of(kernel)));
    interner_.add(body);
    return body;
  }

 private:
  static FunctionRef build(const Kernel& kernel, Device device, std::string name) {
    const bool named = !name.empty();
    auto body = std::make_shared<Function>(std::move(name));
    std::unordered_map<Value, Value> parameters;
    std::unordered_map<const Node*, const Node*> copies;
    for (const Value operand : kernel.operands) {
      const attr::Parameter parameter{0, named ? parameter_name(operand) : ""};
      parameters[operand] = body->append({Op::kParameter, {}, {operand.type()}, parameter}).value();
    }
    const auto copy_of = [&](const Node& node) {
      return Node{node.op, node.operands, node.types, node.attributes, {}, device};
    };
    for (const Node* member : kernel.members) {
      if (member->op == Op::kFill && member != kernel.members.back()) continue;
      Node copy = copy_of(*member);
      for (size_t which = 0; which < copy.operands.size(); ++which) {
        Value& operand = copy.operands[which];
        // Each use gets its own fill, so that a body's form does not depend on which are equal.
        if (operand.is(Op::kFill) && !reads_from_memory(*member, which)) {
          operand = body->append(copy_of(*operand.node)).value();
          continue;
        }
        const auto inside = copies.find(operand.node);
        const bool computed = inside != copies.end() && !reads_from_memory(*member, which);
        operand = computed ? inside->second->value() : parameters.at(operand);
      }
      copies[member] = &body->append(std::move(copy));
    }
    body->set_results({body->nodes().back()->value()});
    return body;
  }

  // The source operators that do the work, such as "conv_add_relu".
  std::string name_of(const Kernel& kernel) const {
    constexpr size_t kMostWords = 4;
    std::vector<std::pair<bool, std::string>> words;  // minor?, word
    for (const Node* member : kernel.members) {
      const bool minor = member->kind() == OpKind::kElementwise;
      const bool idle = member->kind() == OpKind::kLeaf || member->op == Op::kView ||
                        member->op == Op::kPad || member->op == Op::kCast;
      if (idle && (member != kernel.members.back() || !words.empty())) continue;
      std::string_view op = info(member->op).name;
      if (!member->origins.empty()) op = module_.sources[member->origins.front()].op;
      if (op.starts_with("aten.")) op = op.substr(5, op.find('.', 5) - 5);
      std::string word = snake_case(op, "op");
      // Capitals inside these words do not start new ones.
      for (const std::string_view split : {"mat_mul", "na_n"}) {
        const size_t at = word.find(split);
        if (at != std::string::npos) word.erase(at + split.find('_'), 1);
      }
      const auto same = std::find_if(words.begin(), words.end(),
                                     [&](const auto& entry) { return entry.second == word; });
      if (same == words.end()) {
        words.emplace_back(minor, std::move(word));
      } else {
        same->first = same->first && minor;
      }
    }
    for (size_t which = words.size(); words.size() > kMostWords && which-- > 0;) {
      if (words[which].first) words.erase(words.begin() + static_cast<ptrdiff_t>(which));
    }
    // The prefix keeps a kernel from being called `exp` or `and`.
    std::string name = "fused";
    for (const auto& word : std::span(words).first(std::min(words.size(), kMostWords))) {
      name += "_" + word.second;
    }
    return name;
  }

  const Module& module_;
  FunctionInterner interner_;
  UniqueNames names_;
};

class KernelFormer {
 public:
  KernelFormer(const Function& function, const FusionOptions& options, KernelBodies& bodies)
      : function_(function),
        plan_(plan_fusion(function, options)),
        uses_(count_uses(function)),
        bodies_(bodies),
        result_(std::make_shared<Function>(function.name())),
        copies_(function.nodes().size()),
        visited_by_(function.nodes().size(), -1) {}

  FunctionRef run() {
    const Node* last = nullptr;
    for (const auto& node : function_.nodes()) {
      const FusionDecision& decision = plan_[node->id];
      if (decision.stop == FusionStop::kNone || is_made_on_demand(*node)) continue;
      if (node->kind() != OpKind::kLeaf && node->op != Op::kRequire && node->op != Op::kReadSize) {
        last = node.get();
      }
      const bool computes = node->kind() != OpKind::kLeaf && node->kind() != OpKind::kHostStep &&
                            node->kind() != OpKind::kNested;
      copies_[node->id] = computes ? &add_kernel(*node, *node) : &add_copy(*node);
    }
    std::vector<Value> results = function_.results();
    for (Value& result : results)
      result = in_memory(result, last != nullptr ? *last : *result.node);
    result_->set_results(std::move(results));
    return result_;
  }

 private:
  // Fills and index tensors belong to no device, so they are made where they are read.
  static bool is_made_on_demand(const Node& node) {
    return node.op == Op::kFill || node.op == Op::kIndex;
  }

  Value in_memory(Value value, const Node& reader) {
    if (is_made_on_demand(*value.node)) return add_kernel(*value.node, reader).value();
    return {copies_[value.node->id], value.result};
  }

  const Node& add_copy(const Node& node) {
    Node copy = node;
    for (Value& operand : copy.operands) operand = in_memory(operand, node);
    return result_->append(std::move(copy));
  }

  const Node& add_kernel(const Node& root, const Node& site) {
    if (is_reshape(root)) return add_copy(root);
    Kernel kernel = collect(root);
    Origins origins;
    for (const Node* member : kernel.members) {
      // A view or a conversion that several kernels repeat is the work of none of them.
      const bool repeated = plan_[member->id].free && !plan_[member->id].in_attention &&
                            (uses_[member->id] > 1 || member->op == Op::kCast);
      if (member == &root || (member->kind() != OpKind::kLeaf && !repeated)) {
        merge_into(origins, member->origins);
      }
    }
    const attr::Call call{bodies_.body_of(kernel, site.device),
                          std::string(describe(plan_[root.id].stop))};
    for (Value& operand : kernel.operands) operand = in_memory(operand, site);
    return result_->append({Op::kFusion, std::move(kernel.operands), root.types, call,
                            std::move(origins), site.device, site.partition});
  }

  // Depth first in operand order, so that equal kernels list their nodes alike.
  Kernel collect(const Node& root) {
    Kernel kernel;
    const int visit = next_visit_++;
    std::vector<std::pair<const Node*, size_t>> stack = {{&root, 0}};
    while (!stack.empty()) {
      const Node& node = *stack.back().first;
      const size_t which = stack.back().second++;
      if (which == node.operands.size()) {
        kernel.members.push_back(&node);
        stack.pop_back();
        continue;
      }
      const Value operand = node.operands[which];
      const FusionDecision& decision = plan_[operand.node->id];
      if (reads_from_memory(node, which) ||
          (!decision.free && decision.stop != FusionStop::kNone)) {
        std::vector<Value>& operands = kernel.operands;
        if (std::find(operands.begin(), operands.end(), operand) == operands.end()) {
          operands.push_back(operand);
        }
      } else if (std::exchange(visited_by_[operand.node->id], visit) != visit) {
        stack.emplace_back(operand.node, 0);
      }
    }
    return kernel;
  }

  const Function& function_;
  std::vector<FusionDecision> plan_;
  std::vector<int> uses_;
  KernelBodies& bodies_;
  std::shared_ptr<Function> result_;
  std::vector<const Node*> copies_;
  std::vector<int> visited_by_;
  int next_visit_ = 0;
};

void report_kernels(Module& module) {
  std::vector<std::unordered_set<const Function*>> seen(module.report.partitions.size());
  for (const auto& top : module.main->nodes()) {
    if (top->partition >= std::ssize(seen)) continue;
    PartitionReport& report = module.report.partitions[top->partition];
    std::vector<const Node*> pending = {top.get()};
    while (!pending.empty()) {
      const Node& node = *pending.back();
      pending.pop_back();
      for (const FunctionRef& body : functions_in(node.attributes)) {
        if (node.op != Op::kFusion) {
          for (const auto& inner : body->nodes()) pending.push_back(inner.get());
          continue;
        }
        ++report.launches;
        if (seen[top->partition].insert(body.get()).second) report.kernels.push_back(body->name());
      }
    }
  }
}

}  // namespace

void form_kernels(Module& module, const FusionOptions& options) {
  KernelBodies bodies(module);
  module.main = transform_nested(module.main, [&](const Function& function) {
    return KernelFormer(function, options, bodies).run();
  });
  module.main = lift_scalars(module.main);
  report_kernels(module);
}

}  // namespace graphc
