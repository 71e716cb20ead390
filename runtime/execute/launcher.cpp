#include "runtime/execute/launcher.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/support/error.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/execute/rows.h"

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

}  // namespace

Launcher::Launcher(const Model& model, const Workspace& workspace)
    : model_(model), workspace_(workspace), scratch_(model), size_table_(model) {
  for (const Instruction& instruction : model.program().instructions) {
    const auto* call = std::get_if<manifest::PluginCall>(&instruction);
    if (call != nullptr && !plugins_.contains(call->op)) {
      plugins_[call->op] = start_plugin(model, *call);
    }
  }
}

void Launcher::run_on_host(const Operation& operation) {
  if (operation.kind == Kind::kPlugin) return call_plugin(operation, nullptr);
  const std::vector<MemoryRegion>& regions = operation.regions;
  if (operation.kind == Kind::kCopy) {
    std::memmove(to_pointer(regions[1].address), to_pointer(regions[0].address), regions[0].bytes);
    return;
  }
  arguments_.clear();
  for (const MemoryRegion& region : regions) arguments_.push_back(to_pointer(region.address));
  model_.kernels().host(operation.kernel, operation.variant)(
      arguments_.data(), operation.sizes.data(), workspace_.fault_on_host(operation.kernel));
}

bool Launcher::overlaps(const Operation* operation) const {
  return operation != nullptr && operation->kind == Kind::kLaunch &&
         model_.kernels().starts_early(operation->kernel);
}

template <typename Issue>
void Launcher::issue_launch(const Operation& launch, int lane, Issue&& issue) {
  const manifest::Variant& variant = kernel_of(launch).variants[launch.variant];
  const int64_t most_blocks = variant.persistent ? model_.gpu()->multiprocessors() : launch.blocks;
  try {
    gather_arguments(launch, lane);
    if (driver().is_simulator()) confine_on_simulator(launch, lane);
    issue(CUDA_KERNEL_NODE_PARAMS{
        .func = model_.kernels().cuda(launch.kernel, launch.variant),
        .gridDimX = static_cast<unsigned>(std::min(launch.blocks, most_blocks)),
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = static_cast<unsigned>(variant.threads),
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = static_cast<unsigned>(variant.shared_bytes),
        .kernelParams = arguments_.data()});
  } catch (const DeviceFault&) {
    throw;  // It is that of an earlier kernel.
  } catch (Error& error) {
    error.add_context("kernel " + kernel_of(launch).name);
    throw;
  }
}

void Launcher::enqueue(const Operation& operation, CUstream stream) {
  const std::vector<MemoryRegion>& regions = operation.regions;
  switch (operation.kind) {
    case Kind::kLaunch:
      if (needs_stream(operation)) return call_library(operation, stream);
      return issue_launch(operation, 0, [&](const CUDA_KERNEL_NODE_PARAMS& launch) {
        GRAPHC_CUDA(driver(), cuLaunchKernel, launch.func, launch.gridDimX, 1, 1, launch.blockDimX,
                    1, 1, launch.sharedMemBytes, stream, launch.kernelParams, nullptr);
      });
    case Kind::kCopy: return enqueue_copy(regions[0], regions[1], stream);
    case Kind::kPlugin: return call_plugin(operation, stream);
    case Kind::kMarkUninitialized: return mark_uninitialized(regions[0], stream);
  }
}

bool Launcher::needs_stream(const Operation& operation) const {
  return operation.kind == Kind::kPlugin ||
         (operation.kind == Kind::kLaunch &&
          model_.stand_ins().library_matmul(operation.kernel) != nullptr);
}

CUgraphNode Launcher::add_node(const Operation& operation, GraphBuilder& graph, int lane,
                               GraphBuilder::Nodes after, const Operation* before) {
  if (operation.kind == Kind::kCopy) {
    return graph.add_copy(operation.regions[0], operation.regions[1], after);
  }
  provide_for(operation, lane);
  CUgraphNode node = nullptr;
  issue_launch(operation, lane, [&](const CUDA_KERNEL_NODE_PARAMS& launch) {
    node = overlaps(before) && overlaps(&operation) ? graph.add_overlapping_kernel(launch, after[0])
                                                    : graph.add_kernel(launch, after);
  });
  return node;
}

void Launcher::mark_before_next_node(const MemoryRegion& region) const {
  driver().graphcSimMarkBeforeNext(region.address, region.bytes);
}

void Launcher::provide_for(const Operation& operation, int lane) {
  if (operation.kind != Kind::kLaunch) return;
  if (kernel_of(operation).scratch_bytes != 0) scratch_.provide(lane);
  const tuning::PlainMatmul* problem = model_.stand_ins().library_matmul(operation.kernel);
  if (problem == nullptr || library_matmuls_.contains(operation.kernel)) return;
  const CublasLt& library = model_.stand_ins().cublaslt();
  if (!cublaslt_) cublaslt_ = library.create(*model_.gpu());
  library_matmuls_.emplace(operation.kernel, library.plan(cublaslt_, *problem, operation.regions));
}

void Launcher::call_library(const Operation& launch, CUstream stream) {
  provide_for(launch, 0);
  model_.stand_ins().cublaslt().enqueue(*library_matmuls_.at(launch.kernel), launch.regions,
                                        scratch_.address(0) + manifest::kScratchCounterBytes,
                                        stream);
}

void Launcher::gather_arguments(const Operation& launch, int lane) {
  const manifest::Kernel& kernel = kernel_of(launch);
  const std::vector<manifest::TensorMap>& maps = kernel.variants[launch.variant].tensor_maps;
  const std::span<const int64_t> sizes(launch.sizes);
  std::span<const int64_t> map_sizes = sizes.last(maps.size() * kSizesOfTensorMap);
  // On a little-endian host, a 32-bit parameter is the start of its 64-bit value.
  values_.clear();
  for (const MemoryRegion& region : launch.regions) values_.push_back(region.address);
  for (size_t position = 0; position < sizes.size() - map_sizes.size(); ++position) {
    if (!size_table_.holds(launch.kernel, position)) values_.push_back(sizes[position]);
  }
  if (!kernel.fault_message.empty()) values_.push_back(workspace_.fault_on_device(launch.kernel));
  if (kernel.scratch_bytes != 0) values_.push_back(scratch_.address(lane));
  if (kernel.size_table) values_.push_back(size_table_.part_of(launch.kernel).address);
  tensor_maps_.clear();
  for (const manifest::TensorMap& map : maps) {
    tensor_maps_.push_back(
        encode_tensor_map(driver(), map, launch.regions[map.parameter].address, map_sizes));
    map_sizes = map_sizes.subspan(kSizesOfTensorMap);
  }
  arguments_.clear();
  for (uint64_t& value : values_) arguments_.push_back(&value);
  for (CUtensorMap& map : tensor_maps_) arguments_.push_back(&map);
}

// Without this, the simulator would take the whole arena for one buffer.
void Launcher::confine_on_simulator(const Operation& launch, int lane) const {
  const manifest::Kernel& kernel = kernel_of(launch);
  std::vector<GraphcSimRegion> regions;
  for (size_t position = 0; position < launch.regions.size(); ++position) {
    const MemoryRegion& region = launch.regions[position];
    regions.push_back({region.address, static_cast<uint64_t>(region.bytes), region.written ? 1 : 0,
                       kernel.parameters[position].name.c_str()});
  }
  if (!kernel.fault_message.empty()) {
    regions.push_back({workspace_.fault_on_device(launch.kernel), sizeof(int), 1, "fault"});
  }
  if (kernel.scratch_bytes != 0) {
    const Address scratch = scratch_.address(lane);
    regions.push_back({scratch, static_cast<uint64_t>(kernel.scratch_bytes), 1, "scratch"});
    // What an earlier launch left there must not pass for this one's partial sums.
    driver().graphcSimMarkBeforeNext(scratch + manifest::kScratchCounterBytes,
                                     kernel.scratch_bytes - manifest::kScratchCounterBytes);
  }
  if (kernel.size_table) {
    const MemoryRegion table = size_table_.part_of(launch.kernel);
    regions.push_back({table.address, static_cast<uint64_t>(table.bytes), 0, "table"});
  }
  driver().graphcSimSetLaunchRegions(regions.data(), regions.size());
}

void Launcher::mark_uninitialized(const MemoryRegion& region, CUstream stream) const {
  const int result = driver().graphcSimMarkUninitialized(region.address, region.bytes, stream);
  driver().check(static_cast<CUresult>(result), "graphcSimMarkUninitialized");
}

void Launcher::enqueue_copy(const MemoryRegion& from, const MemoryRegion& to,
                            CUstream stream) const {
  graphc::enqueue_copy(driver(), {from.address, from.device, 1, from.bytes},
                       {to.address, to.device, 1, from.bytes}, stream);
}

void Launcher::call_plugin(const Operation& operation, CUstream stream) {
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
                            all.last(call.outputs.size()), stream);
}

}  // namespace graphc
