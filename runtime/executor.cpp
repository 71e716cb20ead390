#include "runtime/executor.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace graphc {
namespace {

using Kind = Operation::Kind;

std::shared_ptr<PluginInstance> start_plugin(const Model& model, const manifest::PluginCall& call) {
  const PluginOperator* op = model.plugins().find(call.op);
  if (op == nullptr || op->device() != call.device) {
    throw InputError("no plugin in the artifact has {} for {}", call.op, to_string(call.device));
  }
  if (call.device == Device::kHost) return std::make_shared<PluginInstance>(*op, nullptr);
  return model.gpu()->own(new PluginInstance(*op, &model.gpu()->driver().library()),
                          std::default_delete<PluginInstance>());
}

void count(const Operation& operation, RunStats& stats) {
  if (operation.kind == Kind::kLaunch) ++stats.kernel_launches;
  if (operation.kind != Kind::kCopy) return;
  const Region& from = operation.regions[0];
  if (from.device == operation.regions[1].device) return;
  (from.device == Device::kHost ? stats.host_to_device_bytes : stats.device_to_host_bytes) +=
      from.bytes;
}

}  // namespace

Executor::Executor(const Model& model, const Workspace& workspace)
    : model_(model), workspace_(workspace), scratch_(model) {
  if (model.gpu() != nullptr) stream_ = model.gpu()->make_stream();
  const std::vector<manifest::Kernel>& kernels = model.manifest().kernels;
  for (int index = 0; index < std::ssize(kernels); ++index) {
    if (kernels[index].device == Device::kCuda && !kernels[index].fault_message.empty()) {
      fallible_kernels_.push_back(index);
    }
  }
  for (const Instruction& instruction : model.program().instructions) {
    const auto* call = std::get_if<manifest::PluginCall>(&instruction);
    if (call != nullptr && !plugins_.contains(call->op)) {
      plugins_[call->op] = start_plugin(model, *call);
    }
  }
}

Gpu::Owned<CUgraphExec> Executor::capture(const Operations& operations) {
  CUgraph graph = nullptr;
  GRAPHC_CUDA(driver(), cuStreamBeginCapture, stream_.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    for (const Operation& operation : operations) enqueue(operation);
    GRAPHC_CUDA(driver(), cuStreamEndCapture, stream_.get(), &graph);
    CUgraphExec instance = nullptr;
    GRAPHC_CUDA(driver(), cuGraphInstantiateWithFlags, &instance, graph, 0);
    Gpu::Owned<CUgraphExec> owned = model_.gpu()->own(instance, driver().cuGraphExecDestroy);
    GRAPHC_CUDA(driver(), cuGraphDestroy, graph);
    return owned;
  } catch (...) {
    // The stream is unusable until its capture has ended.
    if (graph == nullptr) driver().cuStreamEndCapture(stream_.get(), &graph);
    if (graph != nullptr) driver().cuGraphDestroy(graph);
    throw;
  }
}

void Executor::execute(const Stage& stage, RunStats& stats) {
  for (const Operation& operation : stage.host) {
    run_on_host(operation);
    count(operation, stats);
  }
  if (stage.device.empty()) return;
  scratch_.zero_counters(stream_.get());
  if (stage.graph) {
    GRAPHC_CUDA(driver(), cuGraphLaunch, stage.graph.get(), stream_.get());
    ++stats.graph_launches;
  } else {
    for (const Operation& operation : stage.device) enqueue(operation);
  }
  for (const Operation& operation : stage.device) count(operation, stats);
  wait();
  ++stats.synchronizations;
}

void Executor::step_through(const Stage& stage,
                            const std::function<void(const Operation&)>& launch) {
  for (const Operation& operation : stage.host) {
    operation.kind == Kind::kLaunch ? launch(operation) : run_on_host(operation);
  }
  scratch_.zero_counters(stream_.get());
  for (const Operation& operation : stage.device) {
    operation.kind == Kind::kLaunch ? launch(operation) : enqueue(operation);
  }
  if (!stage.device.empty()) wait();
}

void Executor::measure(const Operation& launch, KernelProfile& profile) {
  ++profile.launches;
  if (model_.manifest().kernels[launch.kernel].device == Device::kHost) {
    const auto start = std::chrono::steady_clock::now();
    run_on_host(launch);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    profile.milliseconds = profile.milliseconds.value_or(0) + time.count();
  } else if (driver().is_simulator()) {
    wait();
    const GraphcSimCounters before = driver().simulator_counters();
    enqueue(launch);
    wait();
    if (!profile.simulated) profile.simulated = SimulatedCounts{};
    profile.simulated->add_difference(driver().simulator_counters(), before);
  } else {
    profile.milliseconds = profile.milliseconds.value_or(0) + time_on_device(launch);
  }
}

float Executor::time_on_device(const Operation& launch) {
  const Gpu::Owned<CUevent> start = model_.gpu()->make_event();
  const Gpu::Owned<CUevent> stop = model_.gpu()->make_event();
  GRAPHC_CUDA(driver(), cuEventRecord, start.get(), stream_.get());
  enqueue(launch);
  GRAPHC_CUDA(driver(), cuEventRecord, stop.get(), stream_.get());
  wait();
  float milliseconds = 0;
  GRAPHC_CUDA(driver(), cuEventElapsedTime, &milliseconds, start.get(), stop.get());
  return milliseconds;
}

void Executor::copy(const Region& from, const Region& to) {
  if (from.bytes == 0) return;
  if (from.device == Device::kHost && to.device == Device::kHost) {
    std::memmove(to_pointer(to.address), to_pointer(from.address), from.bytes);
    return;
  }
  enqueue_copy(from, to);
  wait();
}

void Executor::recover() noexcept {
  if (stream_) driver().cuStreamSynchronize(stream_.get());
  scratch_.forget_counters();
  for (int kernel = 0; kernel < std::ssize(model_.manifest().kernels); ++kernel) {
    *workspace_.fault_on_host(kernel) = 0;
  }
}

void Executor::run_on_host(const Operation& operation) {
  if (operation.kind == Kind::kCopy) return copy(operation.regions[0], operation.regions[1]);
  if (operation.kind == Kind::kPlugin) return call_plugin(operation);
  host_arguments_.clear();
  for (const Region& region : operation.regions) {
    host_arguments_.push_back(to_pointer(region.address));
  }
  model_.kernels().host(operation.kernel, operation.variant)(
      host_arguments_.data(), operation.sizes.data(), workspace_.fault_on_host(operation.kernel));
  check_fault(operation.kernel);
}

void Executor::enqueue(const Operation& operation) {
  switch (operation.kind) {
    case Kind::kLaunch: return enqueue_launch(operation);
    case Kind::kCopy: return enqueue_copy(operation.regions[0], operation.regions[1]);
    case Kind::kPlugin: return call_plugin(operation);
    case Kind::kMarkUninitialized: {
      const Region& region = operation.regions[0];
      const int result =
          driver().graphcSimMarkUninitialized(region.address, region.bytes, stream_.get());
      return driver().check(static_cast<CUresult>(result), "graphcSimMarkUninitialized");
    }
  }
}

void Executor::enqueue_launch(const Operation& launch) {
  const manifest::Kernel& kernel = model_.manifest().kernels[launch.kernel];
  const manifest::Variant& variant = kernel.variants[launch.variant];
  // On a little-endian host, a 32-bit parameter is the start of its 64-bit value.
  std::vector<uint64_t> values;
  values.reserve(launch.regions.size() + launch.sizes.size() + 2);
  for (const Region& region : launch.regions) values.push_back(region.address);
  values.insert(values.end(), launch.sizes.begin(), launch.sizes.end());
  if (!kernel.fault_message.empty()) values.push_back(workspace_.fault_on_device(launch.kernel));
  if (kernel.scratch_bytes != 0) values.push_back(scratch_.address(0));
  std::vector<void*> arguments;
  arguments.reserve(values.size());
  for (uint64_t& value : values) arguments.push_back(&value);

  if (driver().is_simulator()) declare_regions(launch);
  try {
    GRAPHC_CUDA(driver(), cuLaunchKernel, model_.kernels().cuda(launch.kernel, launch.variant),
                launch.blocks, 1, 1, variant.threads, 1, 1, variant.shared_bytes, stream_.get(),
                arguments.data(), nullptr);
  } catch (Error& error) {
    error.add_context("kernel " + kernel.name);
    throw;
  }
}

// Without this, the simulator would take the whole arena for one buffer.
void Executor::declare_regions(const Operation& launch) const {
  const manifest::Kernel& kernel = model_.manifest().kernels[launch.kernel];
  std::vector<GraphcSimRegion> regions;
  for (size_t position = 0; position < launch.regions.size(); ++position) {
    const Region& region = launch.regions[position];
    regions.push_back({region.address, static_cast<uint64_t>(region.bytes), region.written ? 1 : 0,
                       kernel.parameters[position].name.c_str()});
  }
  if (!kernel.fault_message.empty()) {
    regions.push_back({workspace_.fault_on_device(launch.kernel), sizeof(int), 1, "fault"});
  }
  if (kernel.scratch_bytes != 0) {
    regions.push_back(
        {scratch_.address(0), static_cast<uint64_t>(kernel.scratch_bytes), 1, "scratch"});
    // What an earlier launch left there must not pass for this one's partial sums.
    const int result = driver().graphcSimMarkUninitialized(
        scratch_.address(0) + manifest::kScratchCounterBytes,
        kernel.scratch_bytes - manifest::kScratchCounterBytes, stream_.get());
    driver().check(static_cast<CUresult>(result), "graphcSimMarkUninitialized");
  }
  driver().graphcSimSetLaunchRegions(regions.data(), regions.size());
}

void Executor::enqueue_copy(const Region& from, const Region& to) {
  CUstream stream = stream_.get();
  if (from.device == Device::kHost) {
    GRAPHC_CUDA(driver(), cuMemcpyHtoDAsync, to.address, to_pointer(from.address), from.bytes,
                stream);
  } else if (to.device == Device::kHost) {
    GRAPHC_CUDA(driver(), cuMemcpyDtoHAsync, to_pointer(to.address), from.address, from.bytes,
                stream);
  } else {
    GRAPHC_CUDA(driver(), cuMemcpyDtoDAsync, to.address, from.address, from.bytes, stream);
  }
}

void Executor::call_plugin(const Operation& operation) {
  const auto& call =
      std::get<manifest::PluginCall>(model_.program().instructions[operation.instruction]);
  std::vector<PluginArgument> arguments;
  auto sizes = operation.sizes.begin();
  for (const auto* tensors : {&call.inputs, &call.outputs}) {
    for (const manifest::PluginTensor& tensor : *tensors) {
      const auto first = std::exchange(sizes, sizes + std::ssize(tensor.shape));
      const Address address = operation.regions[arguments.size()].address;
      arguments.push_back({tensor.dtype, {first, sizes}, to_pointer(address)});
    }
  }
  const std::span<const PluginArgument> all(arguments);
  plugins_.at(call.op)->run(call.attributes, all.first(call.inputs.size()),
                            all.last(call.outputs.size()),
                            call.device == Device::kCuda ? stream_.get() : nullptr);
}

void Executor::wait() {
  GRAPHC_CUDA(driver(), cuStreamSynchronize, stream_.get());
  for (const int kernel : fallible_kernels_) check_fault(kernel);
}

void Executor::check_fault(int kernel) const {
  if (*workspace_.fault_on_host(kernel) == 0) return;
  const manifest::Kernel& failed = model_.manifest().kernels[kernel];
  // The nodes are those of the first launch, so they would mislead if there are more.
  std::string nodes;
  for (size_t node = 0; node < failed.nodes.size() && failed.launches == 1; ++node) {
    nodes += (node == 0 ? ", made from " : ", ") + failed.nodes[node];
  }
  throw InputError("{} (in the kernel {}{})", failed.fault_message, failed.name, nodes);
}

}  // namespace graphc
