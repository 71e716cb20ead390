#include "codegen/program/steps.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/program/placement.h"
#include "core/support/error.h"
#include "ir/carried.h"
#include "ir/dependencies.h"
#include "ir/kernel_description.h"

namespace graphc {
namespace {

using manifest::Steps;
using manifest::Storage;

// Shared by every function of the program.
struct ProgramState {
  const Module& module;
  Catalog& catalog;
  std::deque<manifest::Function> functions;
  std::unordered_map<const Function*, int> positions;
  int loops = 0;
  int resizables = 0;
};

int position_of_callee(ProgramState& program, const Node& call, const Lifetimes& around);

// Binds the symbols of a branch or a loop to the sizes that these values have.
void bind_axes(const Node& node, const std::vector<Value>& values, Steps& steps) {
  manifest::Bind bind;
  for (const BoundAxis& bound : bound_axes(node)) {
    bind.symbols.push_back(bound.symbol);
    bind.sizes.push_back(values[bound.value].size(bound.axis));
  }
  if (!bind.symbols.empty()) steps.push_back({std::move(bind)});
}

// Lowers one function, branch or loop body into a list of steps.
class BodyLowering : public Placement {
 public:
  BodyLowering(ProgramState& program, Buffers& buffers, const Function& body, Steps& steps)
      : Placement(buffers, body, steps, program.resizables), program_(program) {}

  void lower_nodes() {
    for (const auto& node : body_.nodes()) lower(*node);
  }

 private:
  void lower(const Node& node) {
    switch (node.op) {
      case Op::kParameter:
      case Op::kConstant:
      case Op::kEmpty:
      case Op::kView: return;
      case Op::kFusion: return lower_launch(node);
      case Op::kCall: return lower_call(node);
      case Op::kIf: return lower_if(node);
      case Op::kWhile:
      case Op::kFor: return lower_loop(node);
      case Op::kCustom: return lower_custom(node);
      case Op::kAppend: return append(node);
      case Op::kTransfer:
        return add_copy({operand_buffers(node)[0], allocate(node.value()), node.type().bytes()});
      case Op::kRequire: {
        const auto& check = node.get<attr::Require>();
        return steps_.push_back({manifest::Require{check.condition, check.message}});
      }
      case Op::kReadSize: {
        const auto& read = node.get<attr::ReadSize>();
        const Value source = node.operands[0];
        return steps_.push_back(
            {manifest::ReadSize{buffer_of(source, Device::kHost), source.dtype(), read.position,
                                read.symbol, read.about}});
      }
      default: throw InternalError("{} is outside a fusion", info(node.op).name);
    }
  }

  void lower_launch(const Node& node) {
    if (idle_condition(*node.get<attr::Call>().body) == 1 ||
        std::ranges::all_of(node.types, [](const Type& type) { return type.bytes() == 0; })) {
      result_buffers(node);
      return;
    }
    manifest::Launch launch{program_.catalog.kernel_for(node), {}};
    const kernel::Emitted& emitted = program_.catalog.kernel(launch.kernel);
    for (const Size limit : emitted.index_limits) require_narrow_index(limit);
    for (const int position : emitted.read_operands) {
      launch.buffers.push_back(buffer_of(node.operands[position], node.device));
    }
    for (int result = 0; result < std::ssize(node.types); ++result) {
      const Value value = node.value(result);
      const std::optional<int> updated = lifetimes_.updated_operand(value);
      launch.buffers.push_back(updated ? update_target(value, *updated, launch.buffers)
                                       : allocate(value));
    }
    if (emitted.workspace_bytes != 0) {
      launch.buffers.push_back(buffers_.add_local(node.device, emitted.workspace_bytes));
    }
    if (emitted.phases == 1) return steps_.push_back({std::move(launch)});
    steps_.push_back(
        {manifest::For{kernel::phase_symbol(), emitted.phases, {{std::move(launch)}}}});
  }

  void require_narrow_index(Size limit) {
    if (std::any_of(checked_limits_.begin(), checked_limits_.end(),
                    [&](Size checked) { return provably_less_equal(limit, checked); })) {
      return;
    }
    checked_limits_.push_back(limit);
    steps_.push_back({manifest::Require{
        is_less_equal(limit, kernel::kLargestNarrowIndex),
        fmt::format("{} elements are too many for 32-bit indices; compile with --wide-index",
                    limit.to_string())}});
  }

  // A result may share a buffer that the call already has.
  void lower_call(const Node& node) {
    constexpr int kPending = -1;
    manifest::Call call{position_of_callee(program_, node, lifetimes_),
                        std::vector<int>(node.operands.size())};
    for (int result = 0; result < std::ssize(node.types); ++result) {
      if (const auto updated = lifetimes_.updated_operand(node.value(result))) {
        call.buffers[*updated] = kPending;
      }
    }
    for (size_t which = 0; which < node.operands.size(); ++which) {
      if (call.buffers[which] == kPending) continue;
      call.buffers[which] = buffer_of(node.operands[which], node.device);
    }
    for (int result = 0; result < std::ssize(node.types); ++result) {
      const Value value = node.value(result);
      if (const auto updated = lifetimes_.updated_operand(value)) {
        call.buffers[*updated] = update_target(value, *updated, call.buffers);
      } else if (lifetimes_.owner(value) == value) {
        call.buffers.push_back(allocate(value));
      }
    }
    steps_.push_back({std::move(call)});
  }

  void lower_if(const Node& node) {
    const auto& attributes = node.get<attr::If>();
    const std::vector<int> operands = operand_buffers(node);
    std::vector<int> results;
    results.reserve(node.types.size());
    for (int result = 0; result < std::ssize(node.types); ++result) {
      results.push_back(branch_target(node.value(result), operands));
    }
    const auto lower_branch = [&](const Function& branch) {
      Steps steps;
      BodyLowering lowering(program_, buffers_, branch, steps);
      for (size_t which = 0; which < operands.size(); ++which)
        lowering.bind(which, operands[which], std::ranges::count(results, operands[which]) > 0);
      for (size_t which = 0; which < results.size(); ++which)
        lowering.deliver(which, results[which]);
      lowering.lower_nodes();
      lowering.finish();
      bind_axes(node, branch.results(), steps);
      return steps;
    };
    steps_.push_back({manifest::If{attributes.condition, lower_branch(*attributes.then_branch),
                                   lower_branch(*attributes.else_branch)}});
  }

  // The carried values that a kernel still reads while it writes the next one. A short counted loop
  // keeps each in two buffers, which trade places in every turn. Other loops copy it back.
  static std::vector<size_t> alternating_values(const Node& node) {
    constexpr int kMostKernels = 16;
    const auto* loop = std::get_if<attr::For>(&node.attributes);
    if (loop == nullptr) return {};
    const Function& body = *loop->body;
    const auto is_kernel = [](const auto& inner) { return inner->op == Op::kFusion; };
    const auto nests = [](const auto& inner) {
      return inner->op != Op::kFusion && inner->kind() == OpKind::kNested;
    };
    if (std::ranges::any_of(body.nodes(), nests) ||
        std::ranges::count_if(body.nodes(), is_kernel) > kMostKernels) {
      return {};
    }
    const Lifetimes inside(body);
    std::vector<size_t> values;
    for (int which = 0; which < loop->carried; ++which) {
      const Value next = inside.owner(body.results()[which]);
      if (next.is(Op::kFusion) && !inside.updated_operand(next) &&
          inside.last_reader(body.parameters()[which]) >= next.node->id) {
        values.push_back(which);
      }
    }
    return values;
  }

  // One turn, from the buffers `now` to `next`, which stacked results follow.
  Steps lower_turn(const Node& node, size_t carried, const std::vector<int>& now,
                   const std::vector<int>& next) {
    const FunctionRef body = functions_in(node.attributes)[0];
    Steps steps;
    BodyLowering lowering(program_, buffers_, *body, steps);
    for (size_t which = 0; which < node.operands.size(); ++which) {
      const bool is_carried = which < carried;
      lowering.bind(which, is_carried ? now[which] : buffer_of(node.operands[which], node.device),
                    is_carried);
      if (is_carried) lowering.deliver(which, next[which]);
    }
    lowering.lower_nodes();
    for (size_t which = carried; which < next.size(); ++which) {
      const Value slice = body->results()[which];
      const Size bytes = slice.type().bytes();
      lowering.add_copy({lowering.buffer_of(slice, node.device), next[which], bytes,
                         node.get<attr::For>().counter * bytes});
    }
    lowering.finish();
    bind_axes(node, body->results(), steps);
    return steps;
  }

  // The loop's results double as its variables.
  void lower_loop(const Node& node) {
    const auto* counted = std::get_if<attr::For>(&node.attributes);
    const size_t carried = carried_count(node);
    const FunctionRef body = functions_in(node.attributes)[0];
    std::vector<int> results;
    for (size_t which = 0; which < node.types.size(); ++which) {
      const Type& inside = which < carried ? body->parameters()[which].type() : node.types[which];
      results.push_back(nested_target(node.value(static_cast<int>(which)), inside));
    }
    std::vector<int> others = results;
    for (const size_t which : alternating_values(node)) {
      if (buffers_.is_resizable(results[which])) continue;
      others[which] = buffers_.add_local(node.device, node.types[which].bytes());
    }
    for (size_t which = 0; which < carried; ++which) {
      const Value operand = node.operands[which];
      if (operand.is(Op::kEmpty) && !buffers_.is_resizable(results[which])) continue;
      const int first = operand.is(Op::kEmpty) ? results[which] : buffer_of(operand, node.device);
      const manifest::Copy copy{first, results[which], operand.type().bytes()};
      if (others[which] == results[which]) {
        overwrite(copy);
      } else {
        // So that the last turn writes the result.
        const manifest::Copy other{first, others[which], copy.bytes};
        steps_.push_back({manifest::If{mod(counted->count, 2), {{other}}, {{copy}}}});
      }
    }
    bind_axes(node, node.operands, steps_);
    Steps steps = lower_turn(node, carried, others, results);
    if (others != results) {
      steps = {{manifest::If{mod(counted->count - counted->counter, 2), std::move(steps),
                             lower_turn(node, carried, results, others)}}};
    }
    if (counted != nullptr) {
      steps_.push_back({manifest::For{counted->counter, counted->count, std::move(steps)}});
      return;
    }
    const Size going = Size::symbol(fmt::format("loop{}_continues", ++program_.loops), {0, 1});
    const manifest::ReadSize read{results[0], DType::kBool, 0, going, "a loop's condition"};
    steps.push_back({read});
    steps_.push_back({read});
    steps_.push_back({manifest::While{going, std::move(steps)}});
  }

  void lower_custom(const Node& node) {
    const auto& custom = node.get<attr::Custom>();
    manifest::PluginCall call{custom.op, custom.attributes, node.device};
    for (const Value operand : node.operands) {
      call.inputs.push_back({buffer_of(operand, node.device), operand.dtype(), operand.shape()});
    }
    for (const int buffer : result_buffers(node)) {
      const Type& type = node.types[call.outputs.size()];
      call.outputs.push_back({buffer, type.dtype, type.shape});
    }
    steps_.push_back({std::move(call)});
  }

  ProgramState& program_;
  std::vector<Size> checked_limits_;
};

// A callee takes its operands, and then a buffer for each result that neither shares nor updates
// one.
int position_of_callee(ProgramState& program, const Node& call, const Lifetimes& around) {
  const Function& callee = *call.get<attr::Call>().body;
  const auto [entry, is_new] = program.positions.try_emplace(&callee, program.functions.size());
  const int position = entry->second;
  if (!is_new) return position;
  manifest::Function& function = program.functions.emplace_back();
  function.name = callee.name();
  Buffers buffers(program.module, program.catalog, function);
  BodyLowering lowering(program, buffers, callee, function.steps);
  std::unordered_set<Value> shared(callee.parameters().begin(), callee.parameters().end());
  int index = 0;
  const auto add_parameter = [&](std::string_view stem, Value value) {
    std::string name = fmt::format("{}{}", stem, index);
    return buffers.add(std::move(name), Storage::kParameter, index++, call.device,
                       value.type().bytes());
  };
  for (size_t which = 0; which < callee.parameters().size(); ++which) {
    const Value parameter = callee.parameters()[which];
    lowering.bind(which, add_parameter(parameter.node->get<attr::Parameter>().name, parameter),
                  false);
  }
  for (size_t which = 0; which < callee.results().size(); ++which) {
    const Value owner = lowering.lifetimes().owner(callee.results()[which]);
    if (const auto updated = around.updated_operand(call.value(static_cast<int>(which)))) {
      lowering.bind(*updated, *updated, true);
      lowering.deliver(which, *updated);
    } else if (!shared.contains(owner)) {
      lowering.deliver(which, add_parameter("result", owner));
    }
    shared.insert(owner);
  }
  lowering.lower_nodes();
  lowering.finish();
  return position;
}

}  // namespace

std::vector<manifest::Function> lower_to_steps(const Module& module, Catalog& catalog) {
  ProgramState program{module, catalog};
  manifest::Function& function = program.functions.emplace_back();
  function.name = "main";
  const Function& main = *module.main;
  Buffers buffers(module, catalog, function);
  BodyLowering lowering(program, buffers, main, function.steps);
  const size_t inputs = module.inputs.size();
  const size_t outputs = module.outputs.size();
  for (int which = 0; which < std::ssize(module.states); ++which) {
    const Value state = main.parameters()[inputs + which];
    const int buffer = buffers.add(module.states[which].name, Storage::kState, which,
                                   state.node->device, state.type().bytes());
    const Carried* carried = module.states[which].carried.get();
    const bool is_replaced = carried != nullptr && carried->is_replaced;
    lowering.bind(inputs + which, buffer, !is_replaced);
    lowering.deliver(outputs + which,
                     !is_replaced ? buffer
                                  : buffers.add("next " + module.states[which].name,
                                                Storage::kNextState, which, state.node->device,
                                                main.results()[outputs + which].type().bytes()));
  }
  for (int which = 0; which < std::ssize(module.outputs); ++which) {
    const Value output = main.results()[which];
    const Node& owner = *lowering.lifetimes().owner(output).node;
    // An output that is an input or a weight never needs to visit the GPU.
    const bool is_given = owner.op == Op::kConstant ||
                          (owner.op == Op::kParameter &&
                           owner.get<attr::Parameter>().position < std::ssize(module.inputs));
    lowering.deliver(which,
                     buffers.add(module.outputs[which], Storage::kOutput, which,
                                 is_given ? Device::kHost : owner.device, output.type().bytes()));
  }
  lowering.lower_nodes();
  lowering.finish();
  return {std::make_move_iterator(program.functions.begin()),
          std::make_move_iterator(program.functions.end())};
}

}  // namespace graphc
