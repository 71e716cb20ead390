#include "codegen/cuda/forms/reading.h"

#include <algorithm>

#include "codegen/kernel/lowering.h"
#include "core/support/error.h"
#include "ir/dependencies.h"
#include "ir/index_map.h"

namespace graphc {

Reading::Reading(const Function& body, std::span<const Value> values) {
  kernel::Lowering lowering({});
  position_ = lowering.loop_index("position", values[0].type().element_count());
  for (const auto& node : body.nodes()) {
    if (node->op == Op::kReduce) lowering.give(*node, {"total", node->type().dtype});
  }
  for (const Value value : values) lowering.element(value, position_);
  program_ = lowering.program();
}

int64_t Reading::evaluate(Size expression, int64_t position) const {
  constexpr int64_t kSampleSize = 64;
  SizeBindings bindings;
  for (const Size symbol : expression.symbols()) {
    int64_t& value = bindings[symbol];
    if (symbol == position_) {
      value = position;
    } else if (!symbol.index_extent()) {
      value = std::clamp(kSampleSize, symbol.range().min, symbol.range().max);
    } else {
      const auto named =
          std::ranges::find(program_.variables, symbol.name(), &kernel::Variable::name);
      if (named == program_.variables.end()) continue;
      const auto* coordinate = std::get_if<kernel::Coordinate>(&named->definition);
      if (coordinate != nullptr) value = evaluate(coordinate->expression, position);
    }
  }
  return expression.evaluate(bindings);
}

std::vector<Reading::Step> Reading::steps(Size distance) const {
  std::vector<Step> steps;
  for (const kernel::Variable& variable : program_.variables) {
    const auto* load = std::get_if<kernel::Load>(&variable.definition);
    if (load == nullptr) continue;
    Step& step = steps.emplace_back(Step{0, byte_width(variable.dtype)});
    try {
      step.elements = evaluate(load->offset, evaluate(distance, 0)) - evaluate(load->offset, 0);
    } catch (const InputError&) {
      step.elements = 0;  // the sample sizes of very many symbols overflow
    }
  }
  return steps;
}

int64_t Reading::scattered_loads(Size distance) const {
  return std::ranges::count_if(steps(distance), &Step::scatters);
}

std::vector<Value> sources_in_order(const Function& body, std::span<const Value> roots) {
  const std::vector<int> uses = count_uses(body);
  std::vector<int> uses_in_order(uses.size());
  for (const Value root : roots) ++uses_in_order[root.node->id];
  std::vector<Value> sources;
  for (size_t id = uses.size(); id-- > 0;) {
    const Node& node = *body.nodes()[id];
    if (uses[id] == 0 || uses_in_order[id] != uses[id]) continue;
    if (node.kind() == OpKind::kElementwise || is_reshape(node)) {
      for (const Value operand : node.operands) ++uses_in_order[operand.node->id];
    } else {
      sources.push_back(node.value());
    }
  }
  return sources;
}

}  // namespace graphc
