// Walks FX graphs in program order, and builds each node.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "ir/import/context.h"
#include "ir/import/fx/memory.h"
#include "ir/import/fx/operators.h"
#include "ir/import/fx/program.h"
#include "ir/import/fx/symbols.h"
#include "ir/import/fx/vmap.h"

namespace graphc::fx {

using Bindings = std::unordered_map<std::string, Object>;

class Interpreter {
 public:
  // `random_state` is a u64 scalar that differs in each run; none if no node draws.
  Interpreter(ImportContext& context, Memory& memory, Symbols& symbols, Value random_state);

  // `inputs` holds the main graph's parameters, and the attributes that any subgraph may read.
  Object run(const Program& program, Bindings inputs);

  static bool is_higher_order(std::string_view target) { return find_handler(target) != nullptr; }

 private:
  // What a subgraph inherits from its caller.
  struct Setting {
    std::string prefix;  // of source node names
    // The records of an invoke_subgraph's body may be those of another call.
    bool trusts_records = true;
    std::optional<DType> autocast;
    Value random_state;
  };
  struct Frame {
    Setting setting;
    Bindings values;
  };
  // A call of a higher-order operator.
  struct Invocation {
    const Node& node;
    List arguments;
    Setting setting;  // for its subgraphs

    std::string source_name() const { return setting.prefix.substr(0, setting.prefix.size() - 1); }
    const Object& at(size_t position) const;
    const Graph& graph(size_t position) const;
    List from(size_t position) const;  // the arguments from there on, flattened
  };
  using Handler = Object (Interpreter::*)(Invocation&);

  Object run_nodes(const Graph& graph, Frame& frame);
  Object run_node(const Node& node, Frame& frame);
  // `items` counts what has been copied.
  Object resolve(const Object& object, const Frame& frame, int64_t& items) const;
  // Nothing if an operand is no number.
  std::optional<Object> run_number_function(const Node& node, const List& arguments);
  Object run_operator(const Node& node, const Setting& setting, OperatorTable::Entry entry,
                      const std::vector<Argument>& arguments);
  // python/run_python.cpp. A call may switch the autocast of `setting`.
  Object run_python(const Node& node, Setting& setting, const std::vector<Argument>& arguments);
  Object run_custom(const Node& node, const std::vector<Argument>& arguments);
  Object adopt(const Object& result, const Record& record, const Call* call, int traits);

  // higher_order.cpp
  static Handler find_handler(std::string_view target);
  Object call(const Graph& graph, const List& operands, const Setting& setting);
  std::vector<Value> call_isolated(const Graph& graph, const List& operands,
                                   const Setting& setting);
  List with_values(const List& objects);
  Object call_plainly(Invocation& invocation);
  Object call_with_grad_mode(Invocation& invocation);
  Object call_with_autocast(Invocation& invocation);
  Object invoke_subgraph(Invocation& invocation);
  Object cond(Invocation& invocation);
  Object while_loop(Invocation& invocation);
  Object map(Invocation& invocation);
  Object scan(Invocation& invocation);
  Object scan_over(Invocation& invocation, const List& initial, const List& sequences,
                   const List& captured);
  // flex_attention.cpp
  Object flex_attention(Invocation& invocation);

  ImportContext& context_;
  Builder& b_;
  Memory& memory_;
  Symbols& symbols_;
  Value random_state_;
  Vmap vmap_{b_};
  uint64_t random_streams_ = 0;
  int64_t bound_items_ = 0;
  const Program* program_ = nullptr;
  const Bindings* attributes_ = nullptr;
  bool records_went_stale_ = false;
  bool error_is_located_ = false;
};

}  // namespace graphc::fx
