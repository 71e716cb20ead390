// What `graphc inspect` has found out about a model or an artifact, and its ways to print it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/report/diagram.h"
#include "core/artifact/manifest.h"

namespace graphc::cli {

struct Sections {
  bool overview = false;
  bool partitions = false;
  bool subgraphs = false;
  bool kernels = false;
  bool costs = false;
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

// What is alive on the model's device at each launch and copy of a run.
struct MemoryTimeline {
  struct Moment {
    int64_t live_bytes = 0;
    int kernel = -1;  // -1 for a copy or a plugin's operator
  };

  MemoryUse use;
  bool sizes_are_examples = false;
  bool complete = true;  // false without the buffers whose sizes the run reads from data
  std::vector<Moment> moments;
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

  // For --html and --dot.
  std::vector<Diagram> diagrams;
  std::map<std::string, std::string> sources;  // of the kernels, by path
  MemoryTimeline timeline;
};

// The inputs and the states, whose shapes bind the symbols.
std::vector<manifest::TensorSpec> given_tensors(const manifest::Manifest& manifest);
// From the texts of --dim and --shape.
SizeBindings bind_sizes(const manifest::Manifest& manifest, const std::vector<std::string>& dims,
                        const std::vector<std::string>& shapes);
// `sizes` may leave symbols unbound. Sets `memory`, or else `largest_memory` if it can.
void measure_memory(Inspection& inspection, SizeBindings sizes);
// Gives each symbol that `sizes` leaves unbound an example value.
MemoryTimeline trace_memory(const manifest::Manifest& manifest, SizeBindings sizes);

// Without `in_full`, long tables and lists are cut short.
std::string to_tables(const Inspection& inspection, const Sections& sections, bool in_full);
std::string to_json(const Inspection& inspection, const Sections& sections);
// All that the page of to_html() shows.
std::string to_page_json(const Inspection& inspection);
// One page that needs no network.
std::string to_html(const Inspection& inspection);
// For Graphviz.
std::string to_dot(const Inspection& inspection);

}  // namespace graphc::cli
