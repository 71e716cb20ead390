#include "runtime/session/session.h"

#include <algorithm>
#include <utility>

#include "core/support/error.h"
#include "runtime/execute/branches.h"
#include "runtime/execute/executor.h"
#include "runtime/execute/graph_cache.h"
#include "runtime/session/binding.h"
#include "runtime/session/growth.h"
#include "runtime/session/plan.h"
#include "runtime/session/ports.h"
#include "runtime/session/states.h"
#include "runtime/session/workspace.h"

namespace graphc {
namespace {

using manifest::TensorSpec;

constexpr size_t kMaxPlans = 32;

// Checks the room for the outputs, and says how they and the inputs get to their places.
const Routes& route(Plan& plan, const Model& model, const Ports& ports) {
  ports.check_room(plan.memory());
  const Device target = model.gpu() != nullptr ? Device::kCuda : Device::kHost;
  return plan.router().choose(model.program(), plan.memory(), ports.given(), target);
}

void build_graphs(Recording& recording, Executor& executor) {
  for (RunStage& stage : recording.stages) {
    if (!stage.graph && executor.wants_graph(stage))
      stage.graph = executor.build_graph(stage.device);
  }
}

std::vector<GivenShape> input_shapes(const Model& model, const Ports& ports) {
  std::vector<GivenShape> shapes;
  for (const TensorSpec& spec : model.manifest().inputs) {
    shapes.push_back({&spec, ports.input(shapes.size()).shape});
  }
  return shapes;
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, SessionOptions options)
    : model_(std::move(model)),
      options_(options),
      graphs_(std::make_unique<GraphCache>()),
      growth_(std::make_unique<Growth>(model_->manifest())) {
  in_context(model_->gpu(), [&] {
    workspace_ = std::make_unique<Workspace>(*model_);
    executor_ =
        std::make_unique<Executor>(*model_, *workspace_, options.parallel_branches ? kMaxLanes : 1);
    ports_ = std::make_unique<Ports>(*model_, *workspace_, *executor_);
    states_ = std::make_unique<States>(*model_, *workspace_, *executor_);
  });
  reset_states();
  if (options.threads > 0) set_threads(options.threads);
}

Session::~Session() {
  if (model_->gpu() != nullptr) model_->gpu()->clean_up([&] { executor_->finish(); });
}

void Session::recover() noexcept {
  executor_->recover();
  states_->recover(executor_->take_doubt());
}

template <typename Work>
void Session::guarded(Work&& work) {
  in_context(model_->gpu(), [&] {
    try {
      std::forward<Work>(work)();
    } catch (DeviceFault& fault) {
      recover();
      executor_->advise(fault);
      throw;
    } catch (...) {
      recover();
      throw;
    }
  });
}

template <typename Edit>
void Session::between_runs(Edit&& edit) {
  wait();
  guarded([&] {
    executor_->begin();
    std::forward<Edit>(edit)();
    executor_->wait();
  });
}

void Session::set_threads(int threads) {
  if (threads < 0) throw InputError("the number of threads cannot be negative");
  options_.threads = threads;
  if (model_->device_name() == "sim") model_->gpu()->driver().graphcSimSetThreads(threads);
}

void Session::set_input(std::string_view name, Tensor tensor) {
  const int index = model_->input_index(name);
  TensorView view = TensorView::of(tensor);
  guarded([&] { ports_->set_input(index, std::move(view), std::move(tensor)); });
}

void Session::set_input(std::string_view name, TensorView tensor) {
  const int index = model_->input_index(name);
  guarded([&] { ports_->set_input(index, std::move(tensor)); });
}

void Session::clear_inputs() {
  guarded([&] { ports_->clear_inputs(); });
}

int Session::output_index(int index) const {
  const size_t count = model_->output_names().size();
  if (index >= 0 && static_cast<size_t>(index) < count) return index;
  throw InputError("there is no output {}; the model has {}", index, count);
}

void Session::bind_output(int index, const OutputBuffer& buffer) {
  guarded([&] { ports_->bind_output(output_index(index), buffer); });
}

Plan& Session::plan_for_inputs() {
  if (model_->program().carries) return plan_for_step();
  const size_t inputs = model_->manifest().inputs.size();
  const auto found = std::find_if(plans_.begin(), plans_.end(), [&](const Plan& plan) {
    for (size_t index = 0; index < inputs; ++index) {
      if (plan.key()[index] != ports_->input(index).shape) return false;
    }
    return true;
  });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return *found;
  }
  Plan::Key shapes;
  shapes.reserve(inputs);
  for (size_t index = 0; index < inputs; ++index) shapes.push_back(ports_->input(index).shape);
  plans_.emplace_front(*model_, std::move(shapes), bind_symbols(input_shapes(*model_, *ports_)));
  return count_new_plan();
}

SizeBindings Session::bind_step() {
  std::vector<GivenShape> shapes = input_shapes(*model_, *ports_);
  states_->refuse_if_full(shapes);
  states_->add_shapes(shapes);
  SizeBindings bindings = bind_symbols(shapes);
  for (const manifest::ReadSize& read : model_->program().input_reads) {
    const MemoryRegion input = ports_->input(read.buffer).region();
    const int width = byte_width(read.dtype);
    const int64_t position = read.position.value();
    if (position < 0 || position >= input.bytes / width) {
      throw InputError("input '{}' has no element {}", model_->manifest().inputs[read.buffer].name,
                       position);
    }
    MemoryRegion value{input.address + position * width, width, input.device};
    if (value.device == Device::kCuda) {
      const MemoryRegion mailbox{workspace_->mailbox(), width, Device::kHost, true};
      executor_->copy(std::exchange(value, mailbox), mailbox);
    }
    bind_read(read, to_pointer(value.address), bindings);
  }
  return bindings;
}

Plan& Session::plan_for_step() {
  SizeBindings bindings = bind_step();
  const int64_t longest = states_->size_for_run(bindings);
  if (growth_->observe(bindings, longest)) plans_.clear();
  const auto found = std::ranges::find_if(
      plans_, [&](const Plan& plan) { return plan.key()[0] == growth_->key(); });
  if (found != plans_.end()) {
    if (found->move_to(bindings)) {
      plans_.splice(plans_.begin(), plans_, found);
      return *found;
    }
    plans_.erase(found);
  }
  std::optional<Reach> reach = growth_->reach(bindings);
  if (reach->moving.empty()) reach.reset();
  plans_.emplace_front(*model_, Plan::Key{growth_->key()}, std::move(bindings), std::move(reach));
  return count_new_plan();
}

Plan& Session::count_new_plan() {
  if (plans_.size() > kMaxPlans) plans_.pop_back();
  ++plans_made_;
  return plans_.front();
}

Plan& Session::plan_with_room() {
  has_outputs_ = false;
  if (std::shared_ptr<const Weights> weights = model_->weights();
      weights.get() != &workspace_->weights()) {
    forget_addresses();
    workspace_->use_weights(std::move(weights));
    ports_->renew_defaults();
  }
  Plan& plan = plan_for_inputs();
  if (!workspace_->holds(plan.memory())) {
    forget_addresses();
    workspace_->grow_for(plan.memory());
  }
  if (model_->program().carries) states_->make_room(plan.bindings());
  if (states_->take_moved()) forget_graphs();
  return plan;
}

void Session::forget_addresses() {
  executor_->wait();
  forget_graphs();
}

void Session::forget_graphs() {
  for (Plan& plan : plans_) plan.forget_recordings();
  graphs_->clear();
}

const SizeBindings& Session::sizes() {
  if (model_->program().input_reads.empty()) return plan_for_inputs().bindings();
  const Plan* plan = nullptr;
  guarded([&] {
    executor_->begin();
    plan = &plan_for_inputs();
  });
  return plan->bindings();
}

std::vector<int64_t> Session::predict_shape(int output) {
  const SizeBindings& known = sizes();
  std::vector<int64_t> shape;
  for (const Size size : model_->manifest().outputs[output_index(output)].shape) {
    const bool is_known =
        std::ranges::all_of(size.symbols(), [&](Size symbol) { return known.contains(symbol); });
    shape.push_back(is_known ? size.evaluate(known) : -1);
  }
  return shape;
}

void Session::prepare() {
  guarded([&] {
    executor_->begin();
    Plan& plan = plan_with_room();
    const Routes& routes = route(plan, *model_, *ports_);
    Recording* recording = plan.recording_for(routes, *workspace_, states_->is_swapped());
    if (recording != nullptr) build_graphs(*recording, *executor_);
    if (model_->program().carries) executor_->wait();
  });
}

void Session::execute(std::optional<CUstream> stream, const Launch& launch, bool advances) {
  has_outputs_ = false;
  states_->require_sound();
  executor_->stats() = {};
  executor_->begin(stream);
  Plan& plan = plan_with_room();
  const Routes& routes = route(plan, *model_, *ports_);
  Recording* recording =
      launch ? nullptr : plan.recording_for(routes, *workspace_, states_->is_swapped());
  // Building costs more than launching. So if shapes keep changing, as those of a cache that is
  // passed by hand do, a shape must come twice to get a graph.
  const bool keeps_changing = plans_made_ > kMaxPlans || plan.is_restless();
  if (recording != nullptr && (recording->uses++ > 0 || !keeps_changing)) {
    build_graphs(*recording, *executor_);
  }

  const int64_t late_blocks = workspace_->late_block_count();
  std::optional<HostLibrary::Threads> threads;
  if (const HostLibrary* library = model_->kernels().host_library()) {
    threads.emplace(*library, options_.threads);
  }
  ports_->send_inputs(plan.memory(), routes);
  executor_->send_sizes(plan.bindings());
  if (recording != nullptr) {
    for (const RunStage& stage : recording->stages) executor_->execute(stage);
    ports_->deliver_outputs(recording->outputs);
  } else {
    Interpreter interpreter = plan.interpreter(routes, *workspace_, launch != nullptr);
    if (launch) interpreter.keep_bindings();
    while (std::optional<RunStage> stage = interpreter.next_stage()) {
      if (!launch) graphs_->attach_graph(*stage, plan.history(), *executor_);
      launch ? executor_->step_through(*stage, launch) : executor_->execute(*stage);
    }
    states_->collect(interpreter);
    ports_->deliver_outputs(interpreter.outputs());
  }
  stream ? executor_->leave_running() : executor_->complete();
  if (advances && model_->program().carries) states_->advance();
  stats_ = executor_->stats();
  stats_.allocations += workspace_->late_block_count() - late_blocks;
  has_outputs_ = true;
}

const RunStats& Session::run() {
  const Gpu* gpu = model_->gpu();
  const auto before = gpu != nullptr ? gpu->driver().simulator_counters() : GraphcSimCounters{};
  guarded([&] { execute(std::nullopt); });
  if (gpu != nullptr && gpu->driver().is_simulator()) {
    stats_.simulated = SimulatedCounts{};
    stats_.simulated->add_difference(gpu->driver().simulator_counters(), before);
  }
  return stats_;
}

const RunStats& Session::run_on(CUstream stream) {
  guarded([&] { execute(stream); });
  return stats_;
}

void Session::follow(CUstream stream) {
  guarded([&] { executor_->follow(stream); });
}

void Session::wait() {
  const bool had_outputs = std::exchange(has_outputs_, false);
  guarded([&] { executor_->wait(); });
  has_outputs_ = had_outputs;
}

void Session::step_through(const std::function<void(const Operation&, Executor&)>& launch) {
  guarded([&] {
    execute(
        std::nullopt, [&](const Operation& each) { launch(each, *executor_); }, false);
  });
}

std::vector<LaunchProfile> Session::profile() {
  std::vector<LaunchProfile> profile;
  const auto measure = [&](const Operation& launch) {
    profile.push_back(executor_->measure(launch));
  };
  guarded([&] { execute(std::nullopt, measure); });
  return profile;
}

void Session::trace(const Show& show) {
  const FlatProgram& program = model_->program();
  const auto launch_and_show = [&](const Operation& launch) {
    executor_->measure(launch);
    std::vector<NamedTensor> buffers;
    for (const int slot :
         std::get<manifest::Launch>(program.instructions[launch.instruction]).buffers) {
      const MemoryRegion& region = launch.regions[buffers.size()];
      buffers.push_back({program.slots[slot].name, Tensor::zeros(DType::kU8, {region.bytes})});
      executor_->copy(region, TensorView::of(buffers.back().tensor).region());
    }
    show(launch.kernel, buffers);
  };
  guarded([&] { execute(std::nullopt, launch_and_show); });
}

const TensorView& Session::output(int index) const {
  if (!has_outputs_) throw InputError("there are no outputs until a run has succeeded");
  return ports_->outputs()[output_index(index)];
}

Tensor Session::output_view(int index) const {
  const TensorView& view = output(index);
  GRAPHC_CHECK(view.device == Device::kHost, "output {} is on the device", index);
  return Tensor::borrow(view.dtype, view.shape,
                        {to_pointer(view.address), static_cast<size_t>(view.region().bytes)},
                        nullptr);
}

void Session::copy(const TensorView& tensor, const OutputBuffer& to) {
  const MemoryRegion from = tensor.region();
  const MemoryRegion target{to.address, from.bytes, to.device, true};
  if (to.bytes < from.bytes) {
    throw InputError("the tensor is {}, which has {} bytes, but there is room for {}",
                     type_string(tensor), from.bytes, to.bytes);
  }
  if (from.address == target.address && from.device == target.device) return wait();
  if (conflict(from, target)) throw InputError("the source and the target of a copy overlap");
  wait();
  guarded([&] {
    ports_->check_reachable(from, "the copy's", "source");
    ports_->check_reachable(target, "the copy's", "target");
    executor_->begin();
    executor_->copy(from, target);
  });
}

Tensor Session::download(const TensorView& tensor) {
  Tensor result = Tensor::zeros(tensor.dtype, tensor.shape);
  copy(tensor, {Device::kHost, address_of(result.mutable_data()), result.byte_size()});
  return result;
}

std::vector<NamedTensor> Session::outputs() {
  std::vector<NamedTensor> outputs;
  for (const std::string& name : model_->output_names()) {
    outputs.push_back({name, download(output(static_cast<int>(outputs.size())))});
  }
  return outputs;
}

const std::vector<int64_t>& Session::state_shape(std::string_view name) const {
  return states_->shape(model_->state_index(name));
}

TensorView Session::state(std::string_view name) {
  const int index = model_->state_index(name);
  TensorView view;
  const auto show = [&] { view = states_->show(index); };
  model_->program().carries ? between_runs(show) : show();
  return view;
}

std::vector<NamedTensor> Session::states() {
  std::vector<NamedTensor> states;
  for (const TensorSpec& spec : model_->manifest().states) {
    states.push_back({spec.name, download(state(spec.name))});
    guarded([&] { states_->forget_shown(static_cast<int>(states.size()) - 1); });
  }
  return states;
}

void Session::set_state(std::string_view name, const TensorView& tensor) {
  const int index = model_->state_index(name);
  between_runs([&] {
    ports_->check_reachable(tensor.region(), "the copy's", "source");
    states_->set(index, tensor);
  });
}

void Session::reset_states() {
  if (model_->manifest().states.empty()) return;
  const std::shared_ptr<const Weights> weights = model_->weights();
  between_runs([&] { states_->reset(*weights); });
}

void Session::truncate_states(int64_t length, std::optional<std::string_view> name) {
  const auto index = name ? std::optional(model_->state_index(*name)) : std::nullopt;
  between_runs([&] { states_->truncate(index, length); });
}

void Session::reorder_states(std::span<const int64_t> rows, std::optional<int> axis) {
  between_runs([&] { states_->reorder(rows, axis); });
}

}  // namespace graphc
