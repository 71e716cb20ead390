#include "passes/fusion/chains.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/support/names.h"
#include "ir/copier.h"
#include "ir/equality.h"
#include "ir/index_map.h"
#include "ir/nesting.h"
#include "ir/rewrite.h"
#include "passes/analysis/reach.h"
#include "passes/analysis/views.h"

namespace graphc {
namespace {

// A smaller image stays in the level 2 caches anyway.
constexpr int64_t kLeastImageBytes = 700 << 10;
// Each band reads the weights again.
constexpr int64_t kMostWeightBytes = 400 << 10;
constexpr int64_t kLeastLines = 12;
constexpr size_t kMostStages = 6;
constexpr size_t kMostBuffers = 32;  // of a stage, as chain.h has it
// Where a thread starts, it computes again the lines that it shares with another.
constexpr int64_t kLeastLinesForEachShared = 6;

const Function& body_of(const Node& fusion) {
  return *fusion.get<attr::Call>().body;
}

// Whether its emitter can compute some of its lines alone.
bool can_be_stage(const Node& node) {
  if (node.op != Op::kFusion || node.device != Device::kHost ||
      node.operands.size() + node.types.size() > kMostBuffers) {
    return false;
  }
  const Function& body = body_of(node);
  const Lines lines = lines_of(body);
  const auto is_scatter = [](Value result) { return result.is(Op::kScatter); };
  if (typical_value(lines.count) < kLeastLines || std::ranges::any_of(body.results(), is_scatter)) {
    return false;
  }
  const KernelDescription& description = description_of(body);
  if (description.kind == KernelKind::kMap) return true;
  const Value anchor = description.part(Role::kAnchor);
  switch (description.kind) {
    case KernelKind::kRows:
      return exact_quotient(anchor.type().element_count(), lines.total()).has_value();
    case KernelKind::kConvolution:
      return anchor.size(0) == lines.images && anchor.size(1) == lines.count;
    case KernelKind::kMatMul:
      return !description.part(Role::kSweptColumns) && !description.part(Role::kChosenRows) &&
             anchor.type().element_count() == anchor.size(-2) * anchor.size(-1) &&
             exact_quotient(anchor.size(-2), lines.total());
    default: return false;
  }
}

int64_t weight_bytes_of(const Node& fusion) {
  const Value anchor = description_of(body_of(fusion)).part(Role::kAnchor);
  if (!anchor || anchor.node->kind() != OpKind::kContraction) return 0;
  return typical_value(anchor.node->operands.back().type().bytes());
}

struct Link {
  int operand = -1;  // that the stage before gives
  Reach reach;
};

struct Chain {
  std::vector<const Node*> stages;
  std::vector<Link> links;  // of each stage
  bool is_closed = false;
};

class Chainer {
 public:
  explicit Chainer(const Function& main) {
    for (const Function* function : callees_first(main)) names_.claim(function->name());
  }

  FunctionRef run(const Function& function) {
    note_readers(function);
    std::unordered_map<const Node*, Chain> chains;  // by last stage
    std::unordered_set<const Node*> absorbed;
    for (const auto& node : function.nodes()) {
      if (!can_be_stage(*node)) continue;
      Chain chain = {{node.get()}, {{}}};
      for (int operand = 0; operand < std::ssize(node->operands); ++operand) {
        const auto before = chains.find(under_views(node->operands[operand]).node);
        if (before == chains.end() || !extend(before->second, *node, operand)) continue;
        absorbed.insert(before->first);
        chain = std::move(before->second);
        chains.erase(before);
        break;
      }
      chains[node.get()] = std::move(chain);
    }
    FunctionCopier copier(function);
    std::vector<const Node*> waiting;  // reshapes of what a later chain stores
    for (const auto& node : function.nodes()) {
      if (absorbed.contains(node.get())) continue;
      const auto chain = chains.find(node.get());
      if (node->op == Op::kView && !copier.has_copied(*node->operands[0].node)) {
        waiting.push_back(node.get());
      } else if (chain == chains.end() || chain->second.stages.size() == 1) {
        copier.copy(*node);
      } else {
        add_chain(chain->second, copier);
        std::erase_if(waiting, [&](const Node* view) {
          if (copier.has_copied(*view->operands[0].node)) copier.copy(*view);
          return copier.has_copied(*view);
        });
      }
    }
    return copier.finish();
  }

 private:
  // The views between kernels are reshapes, so they are looked through.
  void note_readers(const Function& function) {
    readers_.clear();
    for (const auto& node : function.nodes()) {
      if (node->op == Op::kView) continue;
      for (const Value operand : node->operands) {
        readers_[under_views(operand).node].push_back(node.get());
      }
    }
    for (const Value result : function.results()) {
      readers_[under_views(result).node].push_back(nullptr);
    }
  }

  bool goes_to_memory(const Node& stage) const { return readers_.at(&stage).size() > 1; }

  bool extend(Chain& chain, const Node& next, int operand) const {
    const Node& last = *chain.stages.back();
    const Lines lines = lines_of(body_of(last));
    const int64_t bytes =
        typical_value(lines.count * lines.elements) * byte_width(last.type().dtype);
    if (chain.is_closed || chain.stages.size() == kMostStages || last.types.size() != 1 ||
        last.partition != next.partition || bytes < kLeastImageBytes ||
        std::ranges::count(readers_.at(&last), &next) != 1 ||
        updated_value(body_of(last).results()[0]) || updates_what_is_read(chain, next, operand)) {
      return false;
    }
    int64_t weights = weight_bytes_of(next);
    for (const Node* stage : chain.stages) weights += weight_bytes_of(*stage);
    if (weights > kMostWeightBytes) return false;
    const std::optional<Reach> reach = reach_of(body_of(next), operand, lines);
    if (!reach || (goes_to_memory(last) && !can_ride(last, next, *reach))) return false;
    Chain longer = chain;
    longer.stages.push_back(&next);
    longer.links.push_back({operand, *reach});
    longer.is_closed = goes_to_memory(last);
    if (shares_too_much(longer)) return false;
    chain = std::move(longer);
    return true;
  }

  // A value that goes to memory anyway takes only its statistics along. Each of its lines must be
  // computed once, and before anything else reads it.
  bool can_ride(const Node& stored, const Node& next, const Reach& reach) const {
    const auto is_earlier = [&](const Node* reader) {
      return reader != nullptr && reader->id < next.id;
    };
    const Lines lines = lines_of(body_of(next));
    return description_of(body_of(next)).kind == KernelKind::kRows &&
           typical_value(lines.elements) < typical_value(lines_of(body_of(stored)).elements) &&
           reach.first == reach_line() && reach.last == reach_line() &&
           lines.count == lines_of(body_of(stored)).count &&
           std::ranges::none_of(readers_.at(&stored), is_earlier);
  }

  // That could no longer be done in place.
  static bool updates_what_is_read(const Chain& chain, const Node& next, int operand) {
    return std::ranges::any_of(body_of(next).results(), [&](Value result) {
      const Value data = updated_value(result);
      if (!data) return false;
      const int position = data.node->get<attr::Parameter>().position;
      const auto is_it = [&](Value read) {
        return under_views(read) == under_views(next.operands[position]);
      };
      return position == operand || std::ranges::any_of(chain.stages, [&](const Node* stage) {
               return std::ranges::any_of(stage->operands, is_it);
             });
    });
  }

  static bool shares_too_much(const Chain& chain) {
    int64_t first = typical_value(lines_of(body_of(*chain.stages.back())).count) / 2;
    int64_t last = first - 1;
    for (size_t stage = chain.stages.size() - 1; stage > 0; --stage) {
      first =
          chain.links[stage].reach.first.evaluate({{reach_line(), std::max<int64_t>(first, 0)}});
      last = chain.links[stage].reach.last.evaluate({{reach_line(), std::max<int64_t>(last, 0)}});
      const Size lines = lines_of(body_of(*chain.stages[stage - 1])).count;
      if ((last + 1 - first) * kLeastLinesForEachShared > typical_value(lines)) return true;
    }
    return false;
  }

  // Fills `operands` with what the body takes.
  FunctionRef build(const Chain& chain, std::string name, std::vector<Value>& operands) const {
    auto body = std::make_shared<Function>(std::move(name));
    KernelDescription description{KernelKind::kChain};
    std::vector<Value> results;
    Value before;
    operands.clear();
    for (size_t position = 0; position < chain.stages.size(); ++position) {
      const Node& stage = *chain.stages[position];
      const Link& link = chain.links[position];
      const auto add = [&](Op op, std::vector<Value> from, Type type, Attributes attributes) {
        return body
            ->append(
                {op, std::move(from), {std::move(type)}, std::move(attributes), {}, Device::kHost})
            .value();
      };
      Node call{Op::kFusion, stage.operands, stage.types, stage.attributes, {}, Device::kHost};
      for (int which = 0; which < std::ssize(call.operands); ++which) {
        Value& operand = call.operands[which];
        if (which == link.operand) {
          const Size position_kept = linearize(coordinates(operand.shape()), operand.shape());
          operand = operand.type() == before.type()
                        ? before
                        : add(Op::kView, {before}, operand.type(), attr::IndexMap{position_kept});
          continue;
        }
        const auto known = std::ranges::find(operands, operand) - operands.begin();
        if (known == std::ssize(operands)) {
          operands.push_back(operand);
          body->append(*body_of(stage).parameters()[which].node);
        }
        operand = body->parameters()[known];
      }
      if (position > 0) {
        const Shape lines = {lines_of(body_of(stage)).count};
        for (const auto& [role, line] : {std::pair(Role::kFirstLine, link.reach.first),
                                         std::pair(Role::kLastLine, link.reach.last)}) {
          const attr::IndexMap map{line.substitute({{reach_line(), coordinates(lines)[0]}})};
          description.parts.push_back({role, add(Op::kIndex, {}, {DType::kI64, lines}, map)});
        }
      }
      const Node& added = body->append(std::move(call));
      before = added.value();
      if (&stage != chain.stages.back() && !goes_to_memory(stage)) continue;
      for (int result = 0; result < std::ssize(stage.types); ++result) {
        results.push_back(added.value(result));
      }
    }
    description.parts.insert(description.parts.begin(), {Role::kAnchor, before});
    body->set_results(std::move(results));
    body->describe(std::move(description));
    return body;
  }

  void add_chain(const Chain& chain, FunctionCopier& copier) {
    const Node& last = *chain.stages.back();
    Node call{Op::kFusion, {}, {}, last.attributes, {}, Device::kHost, last.partition};
    FunctionRef body = bodies_.find(*build(chain, "", call.operands));
    if (!body) {
      body = build(chain, names_.claim(body_of(*chain.stages[0]).name() + "_chain"), call.operands);
      bodies_.add(body);
    }
    for (const Value result : body->results()) call.types.push_back(result.type());
    for (const Node* stage : chain.stages) merge_into(call.origins, stage->origins);
    std::get<attr::Call>(call.attributes).body = std::move(body);
    call.operands = copier.copies_of(std::move(call.operands));
    const Node& added = copier.target().append(std::move(call));
    int next = 0;
    for (const Node* stage : chain.stages) {
      if (stage != &last && !goes_to_memory(*stage)) continue;
      copier.redirect(*stage, added.value(next));
      next += static_cast<int>(stage->types.size());
    }
  }

  UniqueNames names_;
  FunctionInterner bodies_;
  // Null stands for the function's results.
  std::unordered_map<const Node*, std::vector<const Node*>> readers_;
};

}  // namespace

FunctionRef chain_kernels(const FunctionRef& main) {
  Chainer chainer(*main);
  return transform_nested(main, [&](const Function& function) { return chainer.run(function); });
}

}  // namespace graphc
