// Entry points for modules, functions and launches.
#include <cstring>

#include "runtime/sim/driver/persona.h"
#include "runtime/sim/driver/tasks.h"

using graphc::CudaRelease;
using namespace graphc::sim;

namespace {

using DeclaredRegion = Declarations::Region;
using DeclaredRegions = std::optional<std::vector<DeclaredRegion>>;

Declarations& next_declarations() {
  thread_local Declarations declarations;
  return declarations;
}

bool is_binary(const char* image) {
  return std::strncmp(image, "\177ELF", 4) == 0 || std::strncmp(image, "\x50\xed\x55\xba", 4) == 0;
}

std::string ptx_of(const char* image, const Device& device) {
  if (is_binary(image)) return persona::ptx_of_binary(image, device);
  const std::optional<CudaRelease> compiler = CudaRelease::of_ptx(image);
  if (compiler && !device.release.loads_ptx_of(*compiler)) {
    throw Failure(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                  "the PTX is for CUDA {}, and the driver for {}", compiler->text(),
                  device.release.text());
  }
  return image;
}

CUresult load_module(const char* name, CUmodule* handle, const void* image) {
  return driver_call(name, [&](Device& device) {
    CUmodule& result = out(handle);
    const std::string text = ptx_of(&out(static_cast<const char*>(image)), device);
    LoadedModule loaded{
        std::make_shared<Module>(text, device.architecture.capability, device.memory)};
    for (const Kernel& kernel : loaded.module->kernels()) {
      loaded.functions[kernel.name] = device.functions.add(
          {loaded.module, &kernel, kDefaultSharedBytes - kernel.static_shared_bytes});
    }
    result = device.modules.add(std::move(loaded));
  });
}

uint64_t max_threads(const Kernel& kernel) {
  if (kernel.max_threads == 0) return kMaxThreadsPerBlock;
  return std::min<uint64_t>(kernel.max_threads, kMaxThreadsPerBlock);
}

void check_size(const Kernel& kernel, std::string_view what, const Dim3& size, const Dim3& limit) {
  for (int axis = 0; axis < 3; ++axis) {
    if (size[axis] == 0 || size[axis] > limit[axis]) {
      throw Failure(CUDA_ERROR_INVALID_VALUE, "kernel {}: the {}'s {} size is {}, outside 1 to {}",
                    kernel.name, what, "xyz"[axis], size[axis], limit[axis]);
    }
  }
}

void check_limits(const Launch& launch, const LoadedFunction& function) {
  const Kernel& kernel = *launch.kernel;
  check_size(kernel, "grid", launch.grid, kMaxGridSize);
  check_size(kernel, "block", launch.block, kMaxBlockSize);
  if (volume(launch.block) > max_threads(kernel)) {
    throw Failure(CUDA_ERROR_INVALID_VALUE,
                  "kernel {}: a block of {} threads is above its limit, {}", kernel.name,
                  volume(launch.block), max_threads(kernel));
  }
  if (volume(kernel.required_block) != 0 && launch.block != kernel.required_block) {
    throw Failure(CUDA_ERROR_INVALID_VALUE, "kernel {}: the block size differs from its .reqntid",
                  kernel.name);
  }
  if (launch.dynamic_shared_bytes > function.max_dynamic_shared_bytes) {
    throw Failure(CUDA_ERROR_INVALID_VALUE,
                  "kernel {}: {} bytes of dynamic shared memory are above its limit, {}, which "
                  "cuFuncSetAttribute raises",
                  kernel.name, launch.dynamic_shared_bytes, function.max_dynamic_shared_bytes);
  }
}

std::vector<uint8_t> copy_parameters(const Kernel& kernel, void** values) {
  std::vector<uint8_t> bytes(kernel.parameter_bytes);
  for (const ByteRange& parameter : kernel.parameters) {
    std::memcpy(&bytes[parameter.offset], &out(static_cast<char*>(out(values++))), parameter.bytes);
  }
  return bytes;
}

std::vector<Region> find_regions(const DeviceMemory& memory, const DeclaredRegions& declared) {
  if (!declared) return memory.all_regions();
  std::vector<Region> regions;
  for (const DeclaredRegion& each : *declared) {
    Region& region =
        regions.emplace_back(each.bytes == 0 ? Region{.address = each.address}
                                             : memory.region(each.address, each.bytes));
    region.writable = each.writable;
    region.name = each.name;
  }
  return regions;
}

// Mapped host memory is left out: any number of kernels may raise one flag there.
Touches touches_of(const DeviceMemory& memory, const Kernel& kernel,
                   const DeclaredRegions& declared) {
  Touches touches{.name = "kernel " + kernel.name, .kind = Touches::Kind::kKernel};
  if (!declared) return touches;
  for (const Region& region : find_regions(memory, declared)) {
    if (memory.find_pinned(region.data, 1) != nullptr) continue;
    touches.ranges.push_back({region.address, region.bytes, region.writable});
  }
  return touches;
}

// Memory and code are looked up now, not when the launch was issued or captured.
void run(Device& device, Launch launch, const std::weak_ptr<const Module>& owner,
         const DeclaredRegions& declared) {
  const std::shared_ptr<const Module> module = owner.lock();
  if (!module) throw Failure(CUDA_ERROR_INVALID_VALUE, "a kernel's module has been unloaded");
  launch.regions = find_regions(device.memory, declared);
  launch.regions.insert(launch.regions.end(), module->variables().begin(),
                        module->variables().end());
  device.runner.run(launch, the_system().counters);
}

bool may_start_early(const Device& device, const CUlaunchConfig& config) {
  bool early = false;
  for (unsigned i = 0; i < config.numAttrs; ++i) {
    const CUlaunchAttribute& attribute = (&out(config.attrs))[i];
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_IGNORE) continue;
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      throw Failure(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no launch attribute {}",
                    static_cast<int>(attribute.id));
    }
    early = attribute.value.programmaticStreamSerializationAllowed != 0;
  }
  if (early) device.require_early_starts();
  return early;
}

CUresult launch_kernel(const char* name, const CUlaunchConfig* given, CUfunction handle,
                       void** parameters, void** extra) {
  const Declarations declared = Declarations::take();
  return driver_call(name, [&](Device& device) {
    const CUlaunchConfig& config = out(given);
    Task task =
        kernel_task(device,
                    {handle, config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX,
                     config.blockDimY, config.blockDimZ, config.sharedMemBytes, parameters, extra},
                    declared);
    if (may_start_early(device, config)) {
      const Touches& before = device.streams.latest_touches(config.hStream);
      if (before.kind == Touches::Kind::kKernel) task.launch->contested = before.ranges;
    }
    device.streams.enqueue(config.hStream, after_marks(device, declared.marks, std::move(task)));
  });
}

}  // namespace

Declarations Declarations::take() {
  return std::exchange(next_declarations(), {});
}

Task graphc::sim::kernel_task(Device& device, const CUDA_KERNEL_NODE_PARAMS& given,
                              const Declarations& declared) {
  const LoadedFunction& function = device.functions[given.func];
  if (given.extra != nullptr)
    throw Failure(CUDA_ERROR_NOT_SUPPORTED, "pass arguments in kernelParams");
  const auto launch =
      std::make_shared<Launch>(Launch{function.kernel,
                                      {given.gridDimX, given.gridDimY, given.gridDimZ},
                                      {given.blockDimX, given.blockDimY, given.blockDimZ},
                                      given.sharedMemBytes,
                                      copy_parameters(*function.kernel, given.kernelParams)});
  check_limits(*launch, function);
  return {[&device, launch, module = function.module, regions = declared.regions] {
            run(device, *launch, module, regions);
          },
          touches_of(device.memory, *function.kernel, declared.regions), launch};
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return load_module(__func__, module, image);
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned int /*option_count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return load_module(__func__, module, image);
}

CUresult cuModuleUnload(CUmodule module) {
  return driver_call(__func__, [&](Device& device) {
    device.streams.finish_all_work();
    for (const auto& [name, function] : device.modules[module].functions) {
      device.functions.remove(function);
    }
    device.modules.remove(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return driver_call(__func__, [&](Device& device) {
    const auto& functions = device.modules[module].functions;
    const auto entry = functions.find(&out(name));
    if (entry == functions.end())
      throw Failure(CUDA_ERROR_NOT_FOUND, "there is no kernel {}", name);
    out(function) = entry->second;
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return driver_call(__func__, [&](Device& device) {
    LoadedFunction& function = device.functions[handle];
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      throw Failure(CUDA_ERROR_INVALID_VALUE, "attribute {} cannot be set", int{attribute});
    }
    const uint32_t limit =
        device.architecture.block_shared_bytes() - function.kernel->static_shared_bytes;
    if (static_cast<uint32_t>(value) > limit) {
      throw Failure(CUDA_ERROR_INVALID_VALUE,
                    "kernel {} has room for {} bytes of dynamic shared memory, not {}",
                    function.kernel->name, limit, value);
    }
    function.max_dynamic_shared_bytes = value;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return driver_call(__func__, [&](Device& device) {
    const LoadedFunction& function = device.functions[handle];
    const Kernel& kernel = *function.kernel;
    out(value) = static_cast<int>([&]() -> uint64_t {
      switch (attribute) {
        case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return max_threads(kernel);
        case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel.static_shared_bytes;
        case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return kernel.local_bytes;
        case CU_FUNC_ATTRIBUTE_PTX_VERSION:
        case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return device.architecture.capability;
        case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
          return function.max_dynamic_shared_bytes;
        default:
          throw Failure(CUDA_ERROR_NOT_SUPPORTED, "PTX does not tell attribute {}", int{attribute});
      }
    }());
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                        void** parameters, void** extra) {
  const CUlaunchConfig config{grid_x,  grid_y,  grid_z,       block_x,
                              block_y, block_z, shared_bytes, stream};
  return launch_kernel(__func__, &config, handle, parameters, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** parameters,
                          void** extra) {
  return launch_kernel(__func__, config, handle, parameters, extra);
}

void graphcSimSetLaunchRegions(const GraphcSimRegion* regions, uint64_t count) {
  std::vector<DeclaredRegion>& declared = next_declarations().regions.emplace();
  for (const GraphcSimRegion* region = regions; region != regions + count; ++region) {
    declared.push_back({region->address, region->bytes, region->writable != 0,
                        region->name != nullptr ? region->name : ""});
  }
}

void graphcSimMarkBeforeNext(uint64_t address, uint64_t bytes) {
  if (bytes > 0) next_declarations().marks.push_back({address, bytes, true});
}
