#include "cli/report/diagram.h"

#include <algorithm>
#include <array>
#include <deque>
#include <unordered_map>

#include "core/size/conditions.h"
#include "core/support/error.h"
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
};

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
      connect(box, results[position]);
      boxes_.push_back(std::move(box));
    }
    return {body_.name, std::move(boxes_)};
  }

 private:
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
    boxes_.push_back(
        box_for(Kind::kInput, parameter_name(node.get<attr::Parameter>().position), node.value()));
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
