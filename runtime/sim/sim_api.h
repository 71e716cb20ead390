// What libgraphc_sim.so exports besides the CUDA driver's entry points. The runtime finds these
// with dlsym; a real driver has none of them.
#pragma once

#include <cstdint>

extern "C" {

// Totals since the library was loaded. Subtract two readings to count one run.
struct GraphcSimCounters {
  uint64_t global_load_bytes;
  uint64_t global_store_bytes;
  uint64_t global_sectors;        // 32-byte sectors touched, summed over warp-level requests
  uint64_t global_ideal_sectors;  // the fewest sectors that could hold each request's bytes
  uint64_t shared_wavefronts;     // passes through the banks, conflicts included
  uint64_t shared_ideal_wavefronts;
  uint64_t tensor_core_flops;
  uint64_t scalar_flops;
  uint64_t warp_instructions;
  // Of kernels whose PTX lets ptxas choose whether to fuse a product into a sum.
  uint64_t contractible_launches;
  uint64_t live_device_bytes;  // a level, not a total
  // Also a level: allocations, modules, streams, events, graphs and context references.
  uint64_t live_objects;
};

void graphcSimReadCounters(GraphcSimCounters* counters);

// Explains the latest failed call or kernel fault, naming kernel and thread. Never null.
const char* graphcSimLastError();

// Host threads that run blocks. 0, the default, means one for each core.
void graphcSimSetThreads(int threads);

// A range of device memory that a kernel may touch.
struct GraphcSimRegion {
  uint64_t address;
  uint64_t bytes;
  int writable;
  const char* name;  // for messages; copied during the call
};

// Confines this thread's next launch to `regions`, which may overlap or be empty. A graph captures
// them with the launch. They must cover all that the kernel touches, mapped host memory included;
// a module's own variables are exempt. Without this call, allocations are the bounds.
void graphcSimSetLaunchRegions(const GraphcSimRegion* regions, uint64_t count);

// Makes a range read as never written, as a fresh allocation does. Ordered and captured like a
// memset on `stream`, a CUstream. Returns a CUresult.
int graphcSimMarkUninitialized(uint64_t address, uint64_t bytes, void* stream);

// The same, just before the next kernel that this thread launches or the next node that it adds to
// a graph. It costs a graph no node, so the graph is the one that a GPU would get.
void graphcSimMarkBeforeNext(uint64_t address, uint64_t bytes);

// Makes the `nth` driver call from now (1 is the next) do nothing and return the CUresult `code`.
// 0 cancels. cuGetErrorName and cuGetErrorString are not counted. Returns how many calls the
// previous request still had to wait for: 0 if it fired.
uint64_t graphcSimFailCall(uint64_t nth, int code);

// Forgets a kernel fault. On a device, that takes a new process.
void graphcSimClearFault();
}
