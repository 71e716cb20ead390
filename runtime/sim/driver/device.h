// The simulated devices, and what every entry point does around its own work: locking, checking
// that the call is allowed, and turning an exception into a CUresult.
#pragma once

#include <array>

#include "runtime/sim/driver/architecture.h"
#include "runtime/sim/driver/streams.h"
#include "runtime/sim/machine/grid_runner.h"
#include "runtime/sim/ptx/module.h"

namespace graphc::sim {

// Those of every architecture.
constexpr uint32_t kMaxThreadsPerBlock = 1024;
constexpr Dim3 kMaxBlockSize = {1024, 1024, 64};
constexpr Dim3 kMaxGridSize = {INT32_MAX, 65535, 65535};
constexpr uint32_t kDefaultSharedBytes = 48 << 10;

struct LoadedFunction {
  std::weak_ptr<const Module> module;
  const Kernel* kernel = nullptr;
  uint32_t max_dynamic_shared_bytes = 0;
};

struct LoadedModule {
  std::shared_ptr<const Module> module;
  std::map<std::string_view, CUfunction> functions;
};

struct GraphDraft {
  Graph graph;
  std::map<CUgraphNode, WorkId> ids;
  std::vector<CUevent> events;  // that its nodes record
};

struct ExecutableGraph {
  std::vector<Action> actions;  // in the order in which they run
  std::vector<CUevent> events;
};

struct Device {
  // Everything that the primary context owns.
  void destroy_context();
  size_t object_count();
  // These throw Failure if the driver, or the GPU, is too old for a call.
  void require_release(CudaRelease since) const;
  void require_early_starts() const;

  Target architecture = ptx_target();  // until cuInit
  CudaRelease release;
  int context_references = 0;

  DeviceMemory memory;
  Streams streams;
  GridRunner runner;
  HandleTable<CUmodule, LoadedModule> modules{"module"};
  HandleTable<CUfunction, LoadedFunction> functions{"function"};
  HandleTable<CUgraph, GraphDraft> graphs{"graph"};
  HandleTable<CUgraphExec, std::shared_ptr<const ExecutableGraph>> executable_graphs{
      "executable graph"};
};

// What the driver knows beyond one device.
struct System {
  bool has_context() const;
  // These throw Failure.
  Device& device(CUdevice ordinal);
  CUdevice ordinal_of(CUcontext retained) const;
  static CUcontext primary_context(CUdevice ordinal);

  int device_count = 0;  // until cuInit
  std::array<Device, kMostDevices> devices;
  GraphcSimCounters counters{};
  uint64_t calls_until_failure = 0;
  CUresult planned_failure = CUDA_SUCCESS;
};

// For the body of a driver call, which holds the lock.
System& the_system();

// This thread's contexts, which are all primary ones. It has no destructor: callers may still free
// things from their own.
struct ContextStack {
  void push(CUdevice ordinal);
  CUdevice top() const { return ordinals[depth - 1]; }

  std::array<CUdevice, 64> ordinals;
  size_t depth;
};
ContextStack& context_stack();

// Explains this thread's latest error.
const char* last_error();

enum class Needs : uint8_t {
  kNothing,
  kInitialization,
  kContext,  // current on this thread, and without a fault
};

// Runs the body of an entry point, which is named `name` in messages, on the device of the current
// context, or else on the first.
CUresult driver_call(const char* name, Needs needs, const std::function<void(Device&)>& body);
inline CUresult driver_call(const char* name, const std::function<void(Device&)>& body) {
  return driver_call(name, Needs::kContext, body);
}

// For the simulator's own controls, which cannot fail and are not counted as driver calls.
void with_system(const std::function<void(System&)>& body);

// An output parameter.
template <typename T>
T& out(T* pointer) {
  if (pointer == nullptr) throw Failure(CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return *pointer;
}

}  // namespace graphc::sim
