#include "runtime/session.h"

#include <algorithm>

#include "core/error.h"
#include "runtime/binding.h"
#include "runtime/executor.h"
#include "runtime/graph_cache.h"
#include "runtime/interpreter.h"
#include "runtime/workspace.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

constexpr size_t kMaxPlans = 32;

std::string type_string(const TensorSpec& spec) {
  return fmt::format("{}{}", to_string(spec.dtype), to_string(spec.shape));
}

Region region_of(const Tensor& tensor) {
  return {address_of(tensor.bytes().data()), std::ssize(tensor.bytes()), Device::kHost};
}

Region region_of(const Workspace::State& state) {
  return {state.memory.address(), state.memory.bytes(), state.device};
}

Tensor copy_of(const Tensor& tensor) {
  return Tensor::copy_of(tensor.dtype(), tensor.shape(), tensor.bytes());
}

bool reads_sizes(const FlatProgram& program) {
  return std::any_of(program.instructions.begin(), program.instructions.end(),
                     [](const auto& at) { return std::holds_alternative<manifest::ReadSize>(at); });
}

// Sizes that the model refuses may be negative or huge, so they must not reach the allocator.
void enforce_leading_checks(const FlatProgram& program, const SizeBindings& bindings) {
  for (const Instruction& at : program.instructions) {
    if (std::holds_alternative<manifest::ReadSize>(at) || std::holds_alternative<JumpUnless>(at) ||
        std::holds_alternative<BeginFor>(at)) {
      return;
    }
    if (const auto* require = std::get_if<manifest::Require>(&at)) enforce(*require, bindings);
  }
}

}  // namespace

// What one set of input shapes needs.
struct Session::Plan {
  std::vector<std::vector<int64_t>> input_shapes;
  SizeBindings bindings;
  MemoryPlan memory;
  // The whole run, if the shapes alone decide it. Otherwise each run is interpreted.
  std::optional<std::vector<Stage>> recording;
  GraphCache::History history;
  std::vector<Interpreter::Output> outputs;
};

Session::Session(std::shared_ptr<const Model> model, SessionOptions options)
    : model_(std::move(model)), options_(options), graphs_(std::make_unique<GraphCache>()) {
  for (const TensorSpec& spec : model_->manifest().inputs) {
    inputs_.emplace_back();
    if (!spec.initial.empty()) inputs_.back() = model_->weight(spec.initial);
  }
  in_context(model_->gpu(), [&] {
    workspace_ = std::make_unique<Workspace>(*model_);
    executor_ = std::make_unique<Executor>(*model_, *workspace_);
  });
  reset_states();
  if (options.threads > 0 && model_->device_name() == "sim") {
    model_->gpu()->driver().graphcSimSetThreads(options.threads);
  }
}

Session::~Session() = default;

template <typename Work>
void Session::guarded(Work&& work) {
  in_context(model_->gpu(), [&] {
    try {
      std::forward<Work>(work)();
    } catch (...) {
      executor_->recover();
      throw;
    }
  });
}

void Session::set_input(std::string_view name, Tensor tensor) {
  const int index = model_->input_index(name);
  const TensorSpec& spec = model_->manifest().inputs[index];
  if (tensor.dtype() != spec.dtype) {
    throw InputError("input '{}' is {}, but the model expects {}: convert it to {}", name,
                     tensor.type_string(), type_string(spec), to_string(spec.dtype));
  }
  // An output of the last run would be overwritten before it is read.
  if (workspace_->owns(address_of(tensor.bytes().data()))) tensor = copy_of(tensor);
  inputs_[index] = std::move(tensor);
}

const Tensor& Session::input(size_t index) const {
  if (inputs_[index]) return *inputs_[index];
  std::string missing;
  int count = 0;
  for (size_t other = index; other < inputs_.size(); ++other) {
    if (inputs_[other]) continue;
    const TensorSpec& spec = model_->manifest().inputs[other];
    missing += fmt::format("{}'{}' ({})", count++ > 0 ? ", " : "", spec.name, type_string(spec));
  }
  throw InputError("no value is given for the input{} {}", count > 1 ? "s" : "", missing);
}

Session::Plan& Session::plan_for_inputs() {
  finished_ = nullptr;
  const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const Plan& plan) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (plan.input_shapes[index] != input(index).shape()) return false;
    }
    return true;
  });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
  } else {
    plans_.push_front(make_plan());
    if (plans_.size() > kMaxPlans) plans_.pop_back();
  }
  return plans_.front();
}

Session::Plan Session::make_plan() {
  Plan plan;
  std::vector<GivenShape> given;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    plan.input_shapes.push_back(input(index).shape());
    given.push_back({&model_->manifest().inputs[index], input(index).shape()});
  }
  plan.bindings = bind_symbols(given);
  enforce_leading_checks(model_->program(), plan.bindings);
  plan.memory = plan_memory(model_->program(), plan.bindings);
  if (!workspace_->holds(plan.memory)) {
    plans_.clear();
    graphs_->clear();
    workspace_->grow_for(plan.memory);
  }
  if (!reads_sizes(model_->program())) record(plan);
  return plan;
}

void Session::record(Plan& plan) {
  Interpreter interpreter(*model_, *workspace_, plan.memory, plan.bindings);
  std::vector<Stage> stages;
  size_t operations = 0;
  while (std::optional<Stage> stage = interpreter.next_stage()) {
    operations += stage->host.size() + stage->device.size();
    if (operations >= kMaxStageOperations) return;
    stages.push_back(std::move(*stage));
  }
  for (Stage& stage : stages) {
    if (!stage.device.empty()) stage.graph = executor_->capture(stage.device);
  }
  plan.outputs = interpreter.outputs();
  plan.recording = std::move(stages);
}

void Session::stage_inputs(const Plan& plan) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const int slot = model_->program().inputs[index];
    if (slot < 0) continue;
    const Region given = region_of(input(index));
    if (given.bytes != plan.memory.bytes[slot]) {
      throw InputError("the manifest has {} bytes for the input '{}', which is {}",
                       plan.memory.bytes[slot], model_->manifest().inputs[index].name,
                       input(index).type_string());
    }
    const Address staged = workspace_->arena(Device::kHost) + plan.memory.offsets[slot];
    executor_->copy(given, {staged, given.bytes, Device::kHost});
  }
}

void Session::execute(const std::function<void(const Operation&)>& launch) {
  Plan& plan = plan_for_inputs();
  stats_ = {};
  const int64_t late_blocks = workspace_->late_block_count();
  if (options_.threads > 0) model_->kernels().set_host_threads(options_.threads);
  stage_inputs(plan);

  const auto carry_out = [&](const Stage& stage) {
    launch ? executor_->step_through(stage, launch) : executor_->execute(stage, stats_);
  };
  if (plan.recording) {
    for (const Stage& stage : *plan.recording) carry_out(stage);
  } else {
    Interpreter interpreter(*model_, *workspace_, plan.memory, plan.bindings);
    while (std::optional<Stage> stage = interpreter.next_stage()) {
      if (!launch) graphs_->attach_graph(*stage, plan.history, *executor_, stats_);
      carry_out(*stage);
    }
    plan.outputs = interpreter.outputs();
  }
  stats_.allocations = workspace_->late_block_count() - late_blocks;
  finished_ = &plan;
}

void Session::prepare() {
  guarded([&] { plan_for_inputs(); });
}

const RunStats& Session::run() {
  const Gpu* gpu = model_->gpu();
  const auto before = gpu != nullptr ? gpu->driver().simulator_counters() : GraphcSimCounters{};
  guarded([&] { execute(); });
  if (gpu != nullptr && gpu->driver().is_simulator()) {
    stats_.simulated = SimulatedCounts{};
    stats_.simulated->add_difference(gpu->driver().simulator_counters(), before);
  }
  return stats_;
}

std::vector<KernelProfile> Session::profile() {
  std::vector<KernelProfile> profile(model_->manifest().kernels.size());
  const auto measure = [&](const Operation& launch) {
    executor_->measure(launch, profile[launch.kernel]);
  };
  guarded([&] { execute(measure); });
  return profile;
}

void Session::trace(const std::function<void(int, const std::vector<NamedTensor>&)>& show) {
  const FlatProgram& program = model_->program();
  const auto launch_and_show = [&](const Operation& launch) {
    KernelProfile unused;
    executor_->measure(launch, unused);
    std::vector<NamedTensor> buffers;
    for (const int slot :
         std::get<manifest::Launch>(program.instructions[launch.instruction]).buffers) {
      const Region& region = launch.regions[buffers.size()];
      buffers.push_back({program.slots[slot].name, Tensor::zeros(DType::kU8, {region.bytes})});
      executor_->copy(region, region_of(buffers.back().tensor));
    }
    show(launch.kernel, buffers);
  };
  guarded([&] { execute(launch_and_show); });
}

Tensor Session::output_view(int index) const {
  if (finished_ == nullptr) throw InputError("there are no outputs until a run has succeeded");
  if (index < 0 || index >= std::ssize(finished_->outputs)) {
    throw InputError("there is no output {}; the model has {}", index, finished_->outputs.size());
  }
  const auto& [region, shape] = finished_->outputs[index];
  return Tensor::borrow(model_->manifest().outputs[index].dtype, shape,
                        {to_pointer(region.address), static_cast<size_t>(region.bytes)}, nullptr);
}

std::vector<NamedTensor> Session::outputs() const {
  std::vector<NamedTensor> outputs;
  for (const std::string& name : model_->output_names()) {
    outputs.push_back({name, copy_of(output_view(static_cast<int>(outputs.size())))});
  }
  return outputs;
}

std::vector<NamedTensor> Session::states() {
  std::vector<NamedTensor> states;
  for (const TensorSpec& spec : model_->manifest().states) {
    const Region stored = region_of(workspace_->state(static_cast<int>(states.size())));
    states.push_back({spec.name, Tensor::zeros(spec.dtype, evaluate(spec.shape, {}))});
    guarded([&] { executor_->copy(stored, region_of(states.back().tensor)); });
  }
  return states;
}

void Session::set_state(std::string_view name, const Tensor& tensor) {
  const int index = model_->state_index(name);
  const TensorSpec& spec = model_->manifest().states[index];
  if (tensor.dtype() != spec.dtype || tensor.shape() != evaluate(spec.shape, {})) {
    throw InputError("state '{}' is {}, but the model expects {}", name, tensor.type_string(),
                     type_string(spec));
  }
  guarded([&] { executor_->copy(region_of(tensor), region_of(workspace_->state(index))); });
}

void Session::reset_states() {
  for (const TensorSpec& spec : model_->manifest().states) {
    set_state(spec.name, spec.initial.empty() ? Tensor::zeros(spec.dtype, evaluate(spec.shape, {}))
                                              : model_->weight(spec.initial));
  }
}

}  // namespace graphc
