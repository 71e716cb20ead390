#include "runtime/execute/executor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/support/error.h"
#include "runtime/session/stopwatch.h"

namespace graphc {
namespace {

using Kind = Operation::Kind;

constexpr const char* kOneByOne = "GRAPHC_ONE_BY_ONE";

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

// A kernel knows the model's nodes of its first launch only.
std::string made_from(const manifest::Kernel& kernel) {
  if (kernel.nodes.empty()) return "";
  return fmt::format(", made from {}{}", fmt::join(kernel.nodes, ", "),
                     kernel.launches > 1 ? ", or from a later repeat of these" : "");
}

}  // namespace

Executor::Executor(const Model& model, const Workspace& workspace, int lanes)
    : model_(model),
      workspace_(workspace),
      launcher_(model, workspace),
      lanes_(lanes),
      one_by_one_(is_switched_on(kOneByOne)) {
  if (model.gpu() == nullptr) return;
  own_stream_ = model.gpu()->make_stream();
  left_ = model.gpu()->make_event(CU_EVENT_DISABLE_TIMING);
  const std::vector<manifest::Kernel>& kernels = model.manifest().kernels;
  for (int index = 0; index < std::ssize(kernels); ++index) {
    if (kernels[index].device == Device::kCuda && !kernels[index].fault_message.empty()) {
      fallible_kernels_.push_back(index);
    }
  }
}

void Executor::begin(std::optional<CUstream> stream) {
  if (model_.gpu() == nullptr) return;
  stream_ = stream.value_or(own_stream_.get());
  if (stream) refuse_if_capturing(*stream);
  if (!left_running_) return;
  // The host is about to reuse the memory that the earlier batch copies from.
  if (uses_host_memory_ || has_fault()) return wait();
  GRAPHC_CUDA(driver(), cuStreamWaitEvent, stream_, left_.get(), 0);
}

bool Executor::has_fault() const {
  return std::any_of(fallible_kernels_.begin(), fallible_kernels_.end(),
                     [&](int kernel) { return *workspace_.fault_on_host(kernel) != 0; });
}

void Executor::refuse_if_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  GRAPHC_CUDA(driver(), cuStreamIsCapturing, stream, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    throw InputError("the stream is capturing, and a run is a graph that cannot join another");
  }
}

void Executor::follow(CUstream stream) {
  if (model_.gpu() == nullptr) return;
  refuse_if_capturing(stream);
  begin();
  busy_ = true;
  GRAPHC_CUDA(driver(), cuEventRecord, left_.get(), stream);
  GRAPHC_CUDA(driver(), cuStreamWaitEvent, stream_, left_.get(), 0);
  leave_running();
}

void Executor::leave_running() {
  if (busy_) {
    GRAPHC_CUDA(driver(), cuEventRecord, left_.get(), stream_);
    busy_ = false;
    left_running_ = true;
    left_changing_states_ += changes_states_ ? 1 : 0;
  }
  changes_states_ = false;
}

void Executor::wait() {
  if (!busy_ && !left_running_) return;
  if (busy_) {
    GRAPHC_CUDA(driver(), cuStreamSynchronize, stream_);
  } else {
    GRAPHC_CUDA(driver(), cuEventSynchronize, left_.get());
  }
  ++stats_.synchronizations;
  const bool may_be_earlier = std::exchange(left_running_, false);
  busy_ = uses_host_memory_ = false;
  tables_sent_ = 0;
  try {
    for (const int kernel : fallible_kernels_) check_fault(kernel);
  } catch (Error& error) {
    if (may_be_earlier) error.add_context("in a run since the last wait");
    throw;
  }
  left_changing_states_ = 0;
}

void Executor::complete() {
  wait();
  changes_states_ = false;
}

void Executor::recover() noexcept {
  doubt_.this_run |= std::exchange(changes_states_, false);
  if (left_running_ && !busy_) return;  // what an earlier batch reports is still to be heard
  // If this batch has failed on the host alone, the earlier ones stand.
  if (busy_ && driver().cuStreamSynchronize(stream_) == CUDA_SUCCESS && !has_fault()) {
    left_changing_states_ = 0;
  }
  doubt_.earlier_runs += std::exchange(left_changing_states_, 0);
  busy_ = left_running_ = uses_host_memory_ = false;
  launcher_.scratch().forget_counters();
  for (const int kernel : fallible_kernels_) *workspace_.fault_on_host(kernel) = 0;
}

void Executor::finish() noexcept {
  if (left_running_) driver().cuEventSynchronize(left_.get());
}

std::shared_ptr<const StageGraph> Executor::build_graph(const Operations& operations) {
  ++stats_.graph_captures;
  StageGraph::Builder builder(*model_.gpu(), launcher_, lanes_);
  builder.add(operations);
  return std::make_shared<StageGraph>(std::move(builder).finish());
}

void Executor::execute(const RunStage& stage) {
  for (const Operation& operation : stage.host) run_on_host(operation);
  if (stage.device.empty()) return;
  if (stage.graph) {
    busy_ = true;
    for (const Operation& operation : stage.device) count(operation);
    stats_.graph_launches += stage.graph->launch(launcher_, stream_);
  } else {
    for (const Operation& operation : stage.device) enqueue(operation);
  }
  if (!stage.is_last) wait();
}

void Executor::step_through(const RunStage& stage,
                            const std::function<void(const Operation&)>& launch) {
  for (const Operation& operation : stage.host) {
    operation.kind == Kind::kLaunch ? launch(operation) : run_on_host(operation);
  }
  for (const Operation& operation : stage.device) {
    operation.kind == Kind::kLaunch ? launch(operation) : enqueue(operation);
  }
  wait();
}

LaunchProfile Executor::measure(const Operation& launch, int repeats, const Memory& sweep) {
  const manifest::Kernel& kernel = model_.manifest().kernels[launch.kernel];
  LaunchProfile profile{launch.kernel, launch.variant, launch.blocks};
  for (const MemoryRegion& region : launch.regions) profile.bytes += region.bytes;
  profile.operations = kernel.operations.evaluate(*launch.bindings);
  if (kernel.device == Device::kHost) {
    const auto start = std::chrono::steady_clock::now();
    run_on_host(launch);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    profile.milliseconds = time.count();
    return profile;
  }
  wait();
  busy_ = true;
  const GraphcSimCounters before = driver().simulator_counters();
  profile.milliseconds = time_launch(*model_.gpu(), launcher_, launch, stream_, repeats, sweep);
  count(launch);
  wait();
  if (driver().is_simulator()) {
    profile.simulated = SimulatedCounts{};
    profile.simulated->add_difference(driver().simulator_counters(), before);
  }
  return profile;
}

void Executor::start_copy(const MemoryRegion& from, const MemoryRegion& to) {
  if (from.bytes == 0) return;
  if (from.device == Device::kHost && to.device == Device::kHost) {
    std::memmove(to_pointer(to.address), to_pointer(from.address), from.bytes);
  } else {
    busy_ = true;
    launcher_.enqueue_copy(from, to, stream_);
  }
  count_copy(from, to);
}

void Executor::copy(const MemoryRegion& from, const MemoryRegion& to) {
  start_copy(from, to);
  if (busy_) wait();
}

void Executor::start_copy(const Rows& from, const Rows& to) {
  if (from.is_empty()) return;
  if (from.device == Device::kHost && to.device == Device::kHost) {
    wait();
    for (int64_t row = 0; row < from.count; ++row) {
      std::memmove(to_pointer(to.row(row)), to_pointer(from.row(row)), from.bytes);
    }
  } else {
    busy_ = true;
    enqueue_copy(driver(), from, to, stream_);
  }
  count_copy({from.address, from.count * from.bytes, from.device}, {.device = to.device});
}

void Executor::start_clearing(const Rows& rows) {
  if (rows.is_empty()) return;
  if (rows.device == Device::kCuda) {
    busy_ = true;
    return enqueue_clearing(driver(), rows, stream_);
  }
  wait();
  for (int64_t row = 0; row < rows.count; ++row) {
    std::memset(to_pointer(rows.row(row)), 0, rows.bytes);
  }
}

void Executor::send_sizes(const SizeBindings& bindings) {
  SizeTable& table = launcher_.size_table();
  if (table.is_empty()) return;
  if (tables_sent_ >= SizeTable::kPlaces) wait();
  ++tables_sent_;
  busy_ = true;
  launcher_.enqueue_copy(table.write(bindings), table.region(), stream_);
  stats_.host_to_device_bytes += table.region().bytes;
}

void Executor::run_on_host(const Operation& operation) {
  count(operation);
  launcher_.run_on_host(operation);
  if (operation.kind == Kind::kLaunch) check_fault(operation.kernel);
}

void Executor::enqueue(const Operation& operation) {
  busy_ = true;
  launcher_.scratch().zero_counters(stream_);
  count(operation);
  launcher_.enqueue(operation, stream_);
  if (!one_by_one_ || operation.kind == Kind::kMarkUninitialized) return;
  try {
    wait();
  } catch (DeviceFault& fault) {
    fault.add_context(describe(operation));
    throw;
  }
}

std::string Executor::describe(const Operation& operation) const {
  if (operation.kind == Kind::kCopy) return "in a copy";
  const Instruction& instruction = model_.program().instructions[operation.instruction];
  if (operation.kind == Kind::kPlugin) {
    return "in the plugin's operator " + std::get<manifest::PluginCall>(instruction).op;
  }
  const manifest::Kernel& kernel = model_.manifest().kernels[operation.kernel];
  const std::vector<int>& buffers = std::get<manifest::Launch>(instruction).buffers;
  std::vector<std::string> results;
  for (size_t position = 0; position < buffers.size(); ++position) {
    if (!operation.regions[position].written) continue;
    results.push_back(model_.program().slots[buffers[position]].name);
  }
  return fmt::format("in launch {} of the run, where the kernel {} ({}{}) writes {}",
                     stats_.kernel_launches, kernel.name,
                     kernel.variants[operation.variant].schedule, made_from(kernel),
                     fmt::join(results, ", "));
}

void Executor::advise(DeviceFault& fault) const {
  if (one_by_one_) return;
  fault = DeviceFault("{}. To find the kernel and its nodes, run again with {}=1", fault.what(),
                      kOneByOne);
}

void Executor::count_copy(const MemoryRegion& from, const MemoryRegion& to) {
  if (from.device == to.device) {
    (from.device == Device::kHost ? stats_.host_to_host_bytes : stats_.device_to_device_bytes) +=
        from.bytes;
    return;
  }
  uses_host_memory_ = true;
  (from.device == Device::kHost ? stats_.host_to_device_bytes : stats_.device_to_host_bytes) +=
      from.bytes;
}

void Executor::count(const Operation& operation) {
  changes_states_ |= operation.changes_state;
  if (operation.kind == Kind::kLaunch) ++stats_.kernel_launches;
  if (operation.kind == Kind::kCopy) count_copy(operation.regions[0], operation.regions[1]);
}

void Executor::check_fault(int kernel) const {
  if (std::exchange(*workspace_.fault_on_host(kernel), 0) == 0) return;
  const manifest::Kernel& failed = model_.manifest().kernels[kernel];
  throw InputError("{} (in the kernel {}{})", failed.fault_message, failed.name, made_from(failed));
}

}  // namespace graphc
