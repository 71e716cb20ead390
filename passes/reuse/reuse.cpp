#include "passes/reuse/reuse.h"

#include <algorithm>
#include <map>

#include "ir/copier.h"
#include "passes/reuse/blocks.h"

namespace graphc {
namespace {

// A block as a function, with what each call passes and gets.
struct Outline {
  FunctionRef body;
  std::vector<std::vector<Value>> arguments;  // by call
  std::vector<std::pair<int, int>> results;   // that leave: a step of the block, and its result
};

class Outliner {
 public:
  Outliner(const Function& function, BlockChoice choice)
      : function_(function), choice_(std::move(choice)), copier_(function) {
    for (const Node* step : choice_.steps) {
      for (const Value operand : step->operands) last_reader_[operand] = step->id;
    }
    for (const Value result : function.results()) last_reader_[result] = INT32_MAX;
  }

  FunctionRef run() {
    std::vector<Outline> outlines;
    std::map<int, std::pair<size_t, size_t>> calls;  // by start: the block, and which call of it
    for (const Block& block : choice_.blocks) {
      for (size_t call = 0; call < block.starts.size(); ++call) {
        calls[block.starts[call]] = {outlines.size(), call};
      }
      outlines.push_back(outline(block));
    }
    for (const Value parameter : function_.parameters()) copier_.copy(*parameter.node);
    for (int step = 0; step < std::ssize(choice_.steps);) {
      const auto found = calls.find(step);
      if (found == calls.end()) {
        copier_.copy(*choice_.steps[step++]);
        continue;
      }
      const auto [block, call] = found->second;
      add_call(choice_.blocks[block], outlines[block], call);
      step += choice_.blocks[block].length;
    }
    return copier_.finish();
  }

 private:
  const Node& step_of(const Block& block, size_t call, int step) const {
    return *choice_.steps[block.starts[call] + step];
  }

  Outline outline(const Block& block) const {
    const size_t calls = block.starts.size();
    auto body = std::make_shared<Function>(block.name);
    Outline outline{body, std::vector<std::vector<Value>>(calls), {}};
    // Two operands share a parameter only if they are one value in every call.
    std::map<std::vector<std::pair<int, int>>, Value> parameters;
    std::unordered_map<const Node*, const Node*> copies;
    std::vector<Value> results;
    for (int step = 0; step < block.length; ++step) {
      Node copy = step_of(block, 0, step);
      copy.partition = 0;
      for (size_t which = 0; which < copy.operands.size(); ++which) {
        Value& operand = copy.operands[which];
        if (const auto inside = copies.find(operand.node); inside != copies.end()) {
          operand = inside->second->value(operand.result);
          continue;
        }
        std::vector<std::pair<int, int>> key;
        for (size_t call = 0; call < calls; ++call) {
          const Value argument = step_of(block, call, step).operands[which];
          key.emplace_back(argument.node->id, argument.result);
        }
        Value& parameter = parameters[key];
        if (!parameter) {
          const attr::Parameter name{0, operand.is(Op::kConstant) ? "weight" : "x"};
          parameter = body->append({Op::kParameter, {}, {operand.type()}, name}).value();
          for (size_t call = 0; call < calls; ++call) {
            outline.arguments[call].push_back(step_of(block, call, step).operands[which]);
          }
        }
        operand = parameter;
      }
      const Node& added = body->append(std::move(copy));
      copies[&step_of(block, 0, step)] = &added;
      for (int result = 0; result < std::ssize(added.types); ++result) {
        if (!leaves_some_call(block, step, result)) continue;
        outline.results.emplace_back(step, result);
        results.push_back(added.value(result));
      }
    }
    body->set_results(std::move(results));
    return outline;
  }

  bool leaves_some_call(const Block& block, int step, int result) const {
    for (size_t call = 0; call < block.starts.size(); ++call) {
      const int last = step_of(block, call, block.length - 1).id;
      const auto reader = last_reader_.find(step_of(block, call, step).value(result));
      if (reader != last_reader_.end() && reader->second > last) return true;
    }
    return false;
  }

  void add_call(const Block& block, const Outline& outline, size_t call) {
    const Node& first = step_of(block, call, 0);
    std::vector<Type> types;
    for (const Value result : outline.body->results()) types.push_back(result.type());
    const Node& added = copier_.target().append(
        {Op::kCall, copier_.copies_of(outline.arguments[call]), std::move(types),
         attr::Call{outline.body}, origins_of(choice_, block.starts[call], block.length),
         first.device, first.partition});
    for (int result = 0; result < std::ssize(outline.results); ++result) {
      const auto [step, own] = outline.results[result];
      copier_.redirect(step_of(block, call, step).value(own), added.value(result));
    }
  }

  const Function& function_;
  BlockChoice choice_;
  std::unordered_map<Value, int> last_reader_;
  FunctionCopier copier_;
};

SubgraphReport report_of(const BlockChoice& choice, const Block& block) {
  const auto steps = std::span(choice.steps).subspan(block.starts.back(), block.length);
  return {.name = block.name,
          .nodes = std::ssize(origins_of(choice, block.starts.back(), block.length)),
          .launches = std::count_if(steps.begin(), steps.end(),
                                    [](const Node* step) { return step->op == Op::kFusion; }),
          .calls = std::ssize(block.starts),
          .note = block.note};
}

}  // namespace

void reuse_blocks(Module& module) {
  BlockChoice choice = choose_blocks(*module.main, module);
  if (choice.blocks.empty()) return;
  for (const Block& block : choice.blocks) {
    module.report.subgraphs.push_back(report_of(choice, block));
  }
  module.main = Outliner(*module.main, std::move(choice)).run();
}

}  // namespace graphc
