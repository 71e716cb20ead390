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
  uint64_t live_device_bytes;  // a level, not a total
};

void graphcSimReadCounters(GraphcSimCounters* counters);

// Explains the latest failed call or kernel fault, naming kernel and thread. Never null.
const char* graphcSimLastError();

// Host threads that run blocks. 0, the default, means one for each core.
void graphcSimSetThreads(int threads);
}
