#include "passes/fusion/prologues.h"

#include <algorithm>
#include <map>

#include "core/support/names.h"
#include "ir/copier.h"
#include "ir/dependencies.h"
#include "ir/nesting.h"
#include "ir/rewrite.h"
#include "passes/analysis/rows.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

const FunctionRef& shared_body_of(const Node& fusion) {
  return fusion.get<attr::Call>().body;
}

// The condition under which the kernel has few enough rows. 0 if it is no such kernel.
Size has_few_rows(const Node& node) {
  if (node.op != Op::kFusion || node.device != Device::kCuda || node.types.size() != 1) return 0;
  const KernelDescription& description = description_of(*shared_body_of(node));
  if (description.kind != KernelKind::kRows || updated_value(shared_body_of(node)->results()[0]))
    return 0;
  const Size rows = description.anchor().type().element_count();
  const int64_t width = reduced_width(description.anchor()).constant().value_or(0);
  if (width < 2 || node.type().element_count() != rows * width) return 0;
  const int64_t fitting = most_staged_rows(width * byte_width(node.type().dtype));
  return fitting == 0 ? 0 : is_less_equal(rows, fitting);
}

// The operand that a matmul's kernel takes as its whole left matrix.
std::optional<int> left_operand(const Node& node) {
  if (node.op != Op::kFusion) return std::nullopt;
  const KernelDescription& description = description_of(*shared_body_of(node));
  if (description.kind != KernelKind::kMatMul) return std::nullopt;
  const Value left = description.anchor().operands[0];
  const Value source = under_view(left);
  if (left.rank() != 2 || !source.is(Op::kParameter) ||
      source.type().element_count() != left.type().element_count() ||
      count_uses(*shared_body_of(node))[source.node->id] != 1) {
    return std::nullopt;
  }
  return source.node->get<attr::Parameter>().position;
}

class PrologueAdder {
 public:
  explicit PrologueAdder(const Function& main) {
    for (const Function* function : callees_first(main)) names_.claim(function->name());
  }

  FunctionRef run(const Function& function) {
    const std::vector<int> uses = count_uses(function);
    std::unordered_map<const Node*, const Node*> prologues;  // by matmul
    std::unordered_map<const Node*, Size> idle_if;           // by prologue
    for (const auto& node : function.nodes()) {
      const std::optional<int> left = left_operand(*node);
      if (!left) continue;
      const Node* source = node->operands[*left].node;
      while (source->op == Op::kView && uses[source->id] == 1) source = source->operands[0].node;
      const Size few = has_few_rows(*source);
      if (few == 0 || uses[source->id] != 1 || source->partition != node->partition) continue;
      prologues[node.get()] = source;
      idle_if[source] = few;
    }
    FunctionCopier copier(function);
    for (const auto& node : function.nodes()) {
      Node copy = *node;
      if (const auto idle = idle_if.find(node.get()); idle != idle_if.end()) {
        std::get<attr::Call>(copy.attributes).body = resting(shared_body_of(*node), idle->second);
      } else if (const auto found = prologues.find(node.get()); found != prologues.end()) {
        const Node& rows = *found->second;
        std::get<attr::Call>(copy.attributes).body =
            with_prologue(shared_body_of(*node), resting(shared_body_of(rows), idle_if.at(&rows)),
                          *left_operand(*node));
        copy.operands.insert(copy.operands.end(), rows.operands.begin(), rows.operands.end());
      }
      copier.copy(std::move(copy));
    }
    return copier.finish();
  }

 private:
  // `add` appends to the copy, and gives the parts that its description gains.
  template <typename Add>
  FunctionRef extended(const Function& body, std::string_view suffix, const Add& add) {
    FunctionCopier copier(body, names_.claim(body.name() + std::string(suffix)));
    copier.copy_rest();
    FunctionRef copy = copier.finish();
    KernelDescription description = description_of(*copy);
    for (const KernelDescription::Part part : add(copier.target()))
      description.parts.push_back(part);
    copier.target().describe(std::move(description));
    return copy;
  }

  const FunctionRef& resting(const FunctionRef& rows, Size condition) {
    FunctionRef& made = resting_[rows.get()];
    if (made) return made;
    return made = extended(*rows, "_of_many", [&](Function& copy) {
             const Node flag{Op::kIndex, {}, {{DType::kI64, {}}}, attr::IndexMap{condition}};
             return std::vector<KernelDescription::Part>{
                 {Role::kIdleIf, copy.append(flag).value()}};
           });
  }

  const FunctionRef& with_prologue(const FunctionRef& product, const FunctionRef& rows, int left) {
    FunctionRef& made = with_prologues_[{product.get(), rows.get()}];
    if (made) return made;
    return made = extended(*product, "_with_rows", [&](Function& copy) {
             Node call{Op::kFusion, {}, {rows->results()[0].type()}, attr::Call{rows}};
             for (const Value parameter : rows->parameters()) {
               call.operands.push_back(copy.append(*parameter.node).value());
             }
             return std::vector<KernelDescription::Part>{
                 {Role::kPrologue, copy.append(std::move(call)).value()},
                 {Role::kStaged, copy.parameters()[left]}};
           });
  }

  UniqueNames names_;
  std::unordered_map<const Function*, FunctionRef> resting_;
  std::map<std::pair<const Function*, const Function*>, FunctionRef> with_prologues_;
};

}  // namespace

FunctionRef add_prologues(const FunctionRef& main) {
  PrologueAdder adder(*main);
  return transform_nested(main, [&](const Function& function) { return adder.run(function); });
}

}  // namespace graphc
