#include "cli/report/diagram.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <unordered_map>

#include "core/size/conditions.h"
#include "core/support/error.h"
#include "core/support/json_text.h"
#include "core/support/patterns.h"
#include "passes/analysis/views.h"

namespace graphc::cli {
namespace {

using Kind = Box::Kind;

template <typename T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

// A function to draw, and what its caller passes it. The model's own function has no caller.
struct Body {
  const Function* function;
  std::string name;
  const Node* caller = nullptr;
  int partition = 0;
  // For each parameter, the weight that it stands for, or an empty string.
  std::vector<std::string> weights;
  // By position: the inputs and outputs around it that were folded into its own.
  std::map<size_t, std::vector<std::string>> inputs;
  std::map<size_t, std::vector<std::string>> outputs;
};

// Makes a box stand for several inputs or outputs, under what their names have in common.
void stand_for(Box& box, const std::vector<std::string>& names) {
  std::string_view prefix = names.front();
  std::string_view suffix = prefix;
  size_t shortest = prefix.size();
  for (const std::string_view name : names) {
    while (!name.starts_with(prefix)) prefix.remove_suffix(1);
    while (!name.ends_with(suffix)) suffix.remove_prefix(1);
    shortest = std::min(shortest, name.size());
  }
  suffix.remove_prefix(std::max(prefix.size() + suffix.size(), shortest) - shortest);
  const bool are_equal = std::ranges::count(names, names.front()) == std::ssize(names);
  box.label = are_equal ? names.front() : as_utf8(fmt::format("{}*{}", prefix, suffix));
  box.calls = static_cast<int>(names.size());
  box.ports = names;
}

struct Drawing {
  const Module& module;
  std::unordered_map<std::string_view, const manifest::Kernel*> kernels;
  std::deque<Body> bodies;
};

class Drawer {
 public:
  Drawer(Drawing& drawing, const Body& body)
      : drawing_(drawing), body_(body), box_of_(body.function->nodes().size(), -1) {}

  Diagram draw() && {
    for (const Value parameter : body_.function->parameters()) add_parameter(*parameter.node);
    for (const auto& node : body_.function->nodes()) add_node(*node);
    const std::vector<Value>& results = body_.function->results();
    for (size_t position = 0; position < results.size(); ++position) {
      Box box = box_for(Kind::kOutput, result_name(position), results[position]);
      if (body_.outputs.contains(position)) stand_for(box, body_.outputs.at(position));
      connect(box, results[position]);
      outputs_[under_views(results[position])].push_back(static_cast<int>(boxes_.size()));
      boxes_.push_back(std::move(box));
    }
    readers_.resize(boxes_.size());
    for (int box = 0; box < std::ssize(boxes_); ++box) {
      for (const int source : boxes_[box].reads) readers_[source].push_back(box);
    }
    is_folded_.resize(boxes_.size());
    for (const auto& [box, calls] : calls_) fold_ports_into(box, calls);
    stack_like_ports();
    return {body_.name, without_folded()};
  }

 private:
  void fold(const std::vector<int>& ports, std::vector<std::string>& names) {
    for (const int port : ports) {
      is_folded_[port] = true;
      names.push_back(boxes_[port].label);
    }
  }

  void fold_ports_into(int block, const std::vector<const Node*>& calls) {
    Body& inside = drawing_.bodies[boxes_[block].bodies[0]];
    for (size_t position = 0; position < calls[0]->operands.size(); ++position) {
      std::vector<int> ports;
      for (const Node* call : calls) {
        const int box = box_of_[under_views(call->operands[position]).node->id];
        if (box >= 0 && boxes_[box].kind == Kind::kInput && readers_[box].size() == 1) {
          add_once(ports, box);
        }
      }
      if (ports.size() > 1) fold(ports, inside.inputs[position]);
    }
    for (int result = 0; result < std::ssize(calls[0]->types); ++result) {
      std::vector<int> ports;
      for (const Node* call : calls) {
        std::ranges::copy(outputs_[call->value(result)], std::back_inserter(ports));
      }
      if (ports.size() > 1) fold(ports, inside.outputs[result]);
    }
  }

  // Those that differ only in a number in their names, such as the caches around a branch.
  void stack_like_ports() {
    constexpr size_t kFewest = 4;
    using Likeness = std::tuple<Kind, std::string, std::string, std::vector<int>, std::vector<int>>;
    std::map<Likeness, std::vector<int>> families;
    for (int port = 0; port < std::ssize(boxes_); ++port) {
      const Box& box = boxes_[port];
      if ((box.kind != Kind::kInput && box.kind != Kind::kOutput) || is_folded_[port] ||
          box.calls > 1)
        continue;
      families[{box.kind, with_any_numbers(box.label), box.type, box.reads, readers_[port]}]
          .push_back(port);
    }
    for (const auto& [likeness, ports] : families) {
      if (ports.size() < kFewest) continue;
      std::vector<std::string> names;
      fold(ports, names);
      stand_for(boxes_[ports[0]], names);
      is_folded_[ports[0]] = false;
    }
  }

  std::vector<Box> without_folded() {
    std::vector<Box> kept;
    std::vector<int> positions;
    for (Box& box : boxes_) {
      positions.push_back(static_cast<int>(kept.size()));
      if (is_folded_[positions.size() - 1]) continue;
      std::erase_if(box.reads, [&](int source) { return is_folded_[source]; });
      for (int& source : box.reads) source = positions[source];
      kept.push_back(std::move(box));
    }
    return kept;
  }

  const Module& module() const { return drawing_.module; }

  std::string parameter_name(size_t position) const {
    if (body_.caller != nullptr) return "in";
    const size_t inputs = module().inputs.size();
    return position < inputs ? module().inputs[position].name
                             : "state " + module().states.at(position - inputs).name;
  }

  std::string result_name(size_t position) const {
    if (body_.caller != nullptr) return "out";
    const size_t outputs = module().outputs.size();
    return position < outputs ? module().outputs[position]
                              : "next " + module().states.at(position - outputs).name;
  }

  std::string weight_of(Value operand) const {
    const Node& node = *under_views(operand).node;
    if (const auto* constant = std::get_if<attr::Constant>(&node.attributes)) {
      return fmt::format("{}: {}", constant->name.empty() ? "constant" : constant->name,
                         node.type().to_string());
    }
    const bool is_passed = node.op == Op::kParameter && body_.caller != nullptr;
    return is_passed ? body_.weights.at(node.get<attr::Parameter>().position) : "";
  }

  static Box box_for(Kind kind, std::string label, Value result) {
    return {kind, std::move(label), result.type().to_string(), result.type().bytes()};
  }

  void connect(Box& box, Value operand) const {
    const int source = box_of_[under_views(operand).node->id];
    if (source >= 0) add_once(box.reads, source);
    if (std::string weight = weight_of(operand); !weight.empty()) add_once(box.weights, weight);
  }

  void add_node(const Node& node) {
    switch (node.op) {
      case Op::kFusion: return add_kernel(node);
      case Op::kCall: return add_call(node);
      case Op::kIf:
        return add_control(node, "if " + condition_text(node.get<attr::If>().condition),
                           {"then", "else"});
      case Op::kWhile: return add_control(node, "while", {"body"});
      case Op::kFor:
        return add_control(node, "for " + node.get<attr::For>().count.to_string(), {"body"});
      case Op::kTransfer:
        add(node, Kind::kCopy, node.device == Device::kHost ? "to the host" : "to the GPU");
        return;
      case Op::kAppend: add(node, Kind::kCopy, "append"); return;
      case Op::kReadSize:
        add(node, Kind::kRead, "read " + node.get<attr::ReadSize>().symbol.name());
        return;
      case Op::kCustom: add(node, Kind::kPlugin, node.get<attr::Custom>().op); return;
      default: return;  // parameters, weights, reshapes and checks
    }
  }

  void add_parameter(const Node& node) {
    if (!weight_of(node.value()).empty()) return;
    box_of_[node.id] = static_cast<int>(boxes_.size());
    const size_t position = node.get<attr::Parameter>().position;
    Box& box = boxes_.emplace_back(box_for(Kind::kInput, parameter_name(position), node.value()));
    if (body_.inputs.contains(position)) stand_for(box, body_.inputs.at(position));
  }

  Box& add(const Node& node, Kind kind, std::string label) {
    Box box = node.types.empty() ? Box{kind, std::move(label)}
                                 : box_for(kind, std::move(label), node.value());
    box.device = node.device;
    box.partition = body_.caller != nullptr ? body_.partition : node.partition;
    boxes_.push_back(std::move(box));
    return absorb(node);
  }

  // Makes `node` a part of the last box.
  Box& absorb(const Node& node) {
    Box& box = boxes_.back();
    const int position = static_cast<int>(boxes_.size()) - 1;
    for (const Value operand : node.operands) {
      if (box_of_[under_views(operand).node->id] != position) connect(box, operand);
    }
    box_of_[node.id] = position;
    if (module().sources.empty() || box.kind == Kind::kCopy) return box;
    for (const int origin : node.origins) box.nodes.push_back(module().sources[origin].name);
    return box;
  }

  void add_kernel(const Node& node) {
    Box& box = add(node, Kind::kKernel, node.get<attr::Call>().body->name());
    // An artifact knows the model's nodes only of each kernel's first launch.
    const auto kernel = drawing_.kernels.find(box.label);
    if (kernel == drawing_.kernels.end()) return;
    if (module().sources.empty()) box.nodes = kernel->second->nodes;
    drawing_.kernels.erase(kernel);
  }

  void add_call(const Node& node) {
    const Function& callee = *node.get<attr::Call>().body;
    if (!boxes_.empty() && boxes_.back().kind == Kind::kBlock &&
        boxes_.back().partition == node.partition &&
        drawing_.bodies[boxes_.back().bodies[0]].function == &callee) {
      ++absorb(node).calls;
    } else {
      add_body(add(node, Kind::kBlock, callee.name()), node, callee, callee.name());
    }
    calls_[box_of_[node.id]].push_back(&node);
  }

  void add_control(const Node& node, std::string label, const std::vector<std::string>& names) {
    Box& box = add(node, Kind::kControl, std::move(label));
    const std::vector<FunctionRef> functions = functions_in(node.attributes);
    for (size_t which = 0; which < functions.size(); ++which) {
      add_body(box, node, *functions[which], names.at(which));
    }
  }

  void add_body(Box& box, const Node& caller, const Function& function, const std::string& name) {
    Body body{&function, name, &caller, box.partition};
    for (const Value operand : caller.operands) body.weights.push_back(weight_of(operand));
    box.bodies.push_back(static_cast<int>(drawing_.bodies.size()));
    drawing_.bodies.push_back(std::move(body));
  }

  Drawing& drawing_;
  const Body& body_;
  std::vector<int> box_of_;  // by node
  std::vector<Box> boxes_;
  std::map<int, std::vector<const Node*>> calls_;        // by the box of a block
  std::unordered_map<Value, std::vector<int>> outputs_;  // the boxes that show a value as a result
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_folded_;
};

}  // namespace

std::string_view to_string(Box::Kind kind) {
  constexpr std::array kNames = {"input", "output", "kernel", "copy",
                                 "read",  "plugin", "block",  "control"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<Diagram> draw(const Module& module, const manifest::Manifest& manifest) {
  Drawing drawing{module};
  for (const manifest::Kernel& kernel : manifest.kernels) drawing.kernels[kernel.name] = &kernel;
  drawing.bodies.push_back({module.main.get(), "model"});
  std::vector<Diagram> diagrams;
  // Drawing one body adds those inside it to the list.
  while (diagrams.size() < drawing.bodies.size()) {
    diagrams.push_back(Drawer(drawing, drawing.bodies[diagrams.size()]).draw());
  }
  return diagrams;
}

}  // namespace graphc::cli
