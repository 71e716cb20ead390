#include "ir/import/fx/survey.h"

#include <algorithm>
#include <unordered_map>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/interpreter.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/operators.h"
#include "ir/import/fx/python/callee.h"

namespace graphc::fx {
namespace {

// The parameters and attributes whose storage a value may share.
using Roots = std::set<std::string>;

struct Summary {
  Roots written;
  Roots returned;
  int64_t expanded_nodes = 0;
  int height = 0;  // of the calls under it
};

// Many models draw a number for layer dropout, and never look at it when in eval mode.
bool is_read(const Graph& graph, const Node& producer) {
  const auto names_result = [&](const Object& item) {
    const auto* name = item.get<Name>();
    return name && (name->text == producer.name ||
                    std::ranges::count(producer.results, name->text, &Record::name) > 0);
  };
  const auto reads = [&](const Object& object) {
    return std::ranges::any_of(flatten(object), names_result);
  };
  for (const Node* node = &producer + 1; node != graph.nodes.data() + graph.nodes.size(); ++node) {
    if (std::ranges::any_of(node->arguments, reads, &Argument::value)) return true;
  }
  return reads(graph.result);
}

class Surveyor {
 public:
  Survey run(const Program& program) {
    main_ = &program.main;
    survey_.written_inputs = summarize(program.main, 0).written;
    return std::move(survey_);
  }

 private:
  struct Scope {
    const Graph* graph;
    int depth;
    std::unordered_map<std::string, Roots> roots;  // of the nodes' results
    std::unordered_map<std::string, const Graph*> graphs;
    Summary summary;
  };

  const Summary& summarize(const Graph& graph, int depth) {
    if (const auto done = summaries_.find(&graph); done != summaries_.end()) return done->second;
    limits::kNesting.check(depth);
    Scope scope{&graph, depth};
    for (const Node& node : graph.nodes) {
      for (const Argument& argument : node.arguments) note_uses(scope, argument.value);
      const Roots roots = visit(scope, node);
      scope.roots[node.name] = roots;
      for (const Record& result : node.results) scope.roots[result.name] = roots;
      if (!limits::kNodes.allows(++scope.summary.expanded_nodes)) {
        throw InputError("node '{}': {}", node.name, limits::kNodes.refusal());
      }
    }
    note_uses(scope, graph.result);
    scope.summary.returned = roots_of(scope, graph.result);
    return summaries_[&graph] = std::move(scope.summary);
  }

  void note_uses(const Scope& scope, const Object& object) {
    for (const Object& item : flatten(object)) {
      const auto* name = item.get<Name>();
      if (!name || scope.roots.contains(name->text)) continue;
      if (scope.graph == main_ || name->text.starts_with("self.")) {
        survey_.used_inputs.insert(name->text);
      }
    }
  }

  static Roots roots_of(const Scope& scope, const Object& object) {
    Roots roots;
    for (const Object& item : flatten(object)) {
      const auto* name = item.get<Name>();
      if (!name) continue;
      const auto found = scope.roots.find(name->text);
      if (found == scope.roots.end()) {
        roots.insert(name->text);
      } else {
        roots.insert(found->second.begin(), found->second.end());
      }
    }
    return roots;
  }

  static const Graph* graph_of(const Scope& scope, const Object& object) {
    if (const auto* graph = object.get<const Graph*>()) return *graph;
    const auto* name = object.get<Name>();
    const auto found = name ? scope.graphs.find(name->text) : scope.graphs.end();
    return found == scope.graphs.end() ? nullptr : found->second;
  }

  Roots visit(Scope& scope, const Node& node) {
    const Object first = node.arguments.empty() ? Object() : node.arguments.front().value;
    if (node.target == kIdentity || node.target == kGetItem) {
      if (const Graph* graph = graph_of(scope, first)) scope.graphs[node.name] = graph;
      return roots_of(scope, first);
    }
    if (Interpreter::is_higher_order(node.target)) return visit_call(scope, node);
    const auto entry = OperatorTable::instance().find(node.target);
    if (!entry) return visit_python(scope, node);
    const Operator& op = *entry->op;
    const bool in_place = entry->form == OperatorTable::Form::kInPlace;
    if (in_place && !op.is(kView)) scope.summary.written.merge(roots_of(scope, first));
    if (op.is(kRandom) || op.is(kUpdatesStatistics))
      visit_training_operator(scope, node, op, in_place);
    const bool aliases = in_place || (op.is(kView) && entry->form != OperatorTable::Form::kCopy);
    return aliases ? roots_of(scope, first) : Roots();
  }

  Roots visit_python(Scope& scope, const Node& node) {
    const std::optional<python::Effects> effects = python::effects_of(node);
    if (!effects) {
      if (!is_number_function(node.target)) survey_.unknown_operators.push_back(node.target);
      return {};
    }
    const bool writes = !std::ranges::all_of(effects->written, &Object::is_none);
    if (effects->draws) note_draw(scope, node, writes);
    scope.summary.written.merge(roots_of(scope, effects->written));
    return roots_of(scope, effects->aliased);
  }

  void note_draw(const Scope& scope, const Node& node, bool in_place) {
    if (survey_.random_node.empty() && (in_place || is_read(*scope.graph, node))) {
      survey_.random_node = fmt::format("'{}' ({})", node.name, node.target);
    }
  }

  void visit_training_operator(Scope& scope, const Node& node, const Operator& op, bool in_place) {
    List bound;
    try {
      bound = op.bind(node.arguments);
    } catch (const InputError&) {
      return;  // building the node reports it, with the node's name
    }
    if (op.is_inference(bound)) return;
    if (op.is(kRandom)) note_draw(scope, node, in_place);
    for (size_t i = 0; i < bound.size(); ++i) {
      if (op.parameters[i].name.starts_with("running_")) {
        scope.summary.written.merge(roots_of(scope, bound[i]));
      }
    }
  }

  // Every higher-order operator passes its subgraphs the values that follow the last of them.
  Roots visit_call(Scope& scope, const Node& node) {
    std::vector<const Graph*> callees;
    List operands;
    for (const Argument& argument : node.arguments) {
      for (Object& item : flatten(argument.value)) {
        if (const Graph* graph = graph_of(scope, item)) {
          callees.push_back(graph);
          operands.clear();
        } else if (!item.is<std::string>()) {
          operands.push_back(std::move(item));
        }
      }
    }
    Roots returned;
    for (const Graph* callee : callees) {
      const Summary& summary = summarize(*callee, scope.depth + 1);
      scope.summary.expanded_nodes += summary.expanded_nodes;
      scope.summary.height = std::max(scope.summary.height, summary.height + 1);
      limits::kNesting.check(scope.summary.height);
      const auto to_caller = [&](Roots roots) {
        Roots outer;
        for (size_t i = 0; i < callee->parameters.size(); ++i) {
          const bool is_root = roots.erase(callee->parameters[i]) > 0;
          if (is_root && i < operands.size()) outer.merge(roots_of(scope, operands[i]));
        }
        outer.merge(roots);  // attributes
        return outer;
      };
      scope.summary.written.merge(to_caller(summary.written));
      returned.merge(to_caller(summary.returned));
    }
    return returned;
  }

  const Graph* main_ = nullptr;
  Survey survey_;
  std::unordered_map<const Graph*, Summary> summaries_;
};

}  // namespace

Survey survey(const Program& program) {
  return Surveyor().run(program);
}

}  // namespace graphc::fx
