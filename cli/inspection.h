// What `graphc inspect` has found out about a model or an artifact, and its two ways to print it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/manifest.h"

namespace graphc::cli {

struct Sections {
  bool overview = false;
  bool partitions = false;
  bool subgraphs = false;
  bool kernels = false;
  bool memory = false;
  bool ops = false;
  bool ir = false;

  bool operator==(const Sections&) const = default;
};

struct LiveBuffer {
  std::string name;
  int64_t bytes = 0;
};

// Of the device that the model is compiled for.
struct MemoryUse {
  std::string sizes;  // the values of the symbols, such as "batch=1, seq=128"
  int64_t arena_bytes = 0;
  int64_t peak_live_bytes = 0;
  int64_t host_arena_bytes = 0;  // beside a GPU
  std::string peak_kernel;
  std::vector<LiveBuffer> at_peak;  // largest first
};

struct Inspection {
  std::string subject;
  // For a model, only as much is filled in as the sections need.
  manifest::Manifest manifest;
  bool fused = false;  // the partitions know their kernels
  bool built = false;  // the kernels know their registers
  std::optional<MemoryUse> memory;
  std::optional<MemoryUse> largest_memory;  // if sizes are not known, but bounded
  std::string ir;
};

// `sizes` may leave symbols unbound. Sets `memory`, or else `largest_memory` if it can.
void measure_memory(Inspection& inspection, SizeBindings sizes);

// Without `in_full`, long tables and lists are cut short.
std::string to_tables(const Inspection& inspection, const Sections& sections, bool in_full);
std::string to_json(const Inspection& inspection, const Sections& sections);

}  // namespace graphc::cli
