// The manifest: everything that the runtime needs to know of a compiled model. It is a small
// program of launches and copies over untyped buffers, whose sizes are expressions.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "core/artifact/report.h"
#include "core/size/size.h"
#include "core/target/device.h"
#include "core/tensor/dtype.h"

namespace graphc::manifest {

inline constexpr int kFormatVersion = 2;

// An input, an output or a state tensor. Input shapes bind symbols: a dimension may be a symbol,
// or linear in one new symbol (2*n + 1), or any expression of symbols bound elsewhere.
struct TensorSpec {
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;
  std::string initial;  // the weight that holds an input's default or a state's first value

  // The rest is for a state that --carry made, which has no `initial`. Its `shape` binds symbols
  // too.
  Shape next_shape;               // after a run
  std::vector<int> growing_axes;  // along these it starts empty
  Size capacity;  // a symbol: the stored length of its one growing axis; 0 if it is stored densely
  Size kept;      // with a capacity: how much of that axis a run leaves as it is
  bool is_sequence = false;  // its one growing axis counts steps, so it can be cut back
};

enum class Storage : uint8_t {
  kInput,      // inputs[index], uploaded before the run if `device` is kCuda
  kOutput,     // outputs[index], downloaded after it; each output is exactly one buffer
  kState,      // states[index], kept between runs; each state lives on one device
  kWeight,     // the tensor `name` in weights.safetensors, uploaded once
  kParameter,  // the caller's argument `index`
  kLocal,      // in the arena from the first step that names it to the last
  kNextState,  // replaces states[index] once the run has succeeded
};

// Every buffer is aligned to at least 16 bytes. Only `main` has inputs, outputs and states.
struct Buffer {
  std::string name;
  Storage storage = Storage::kLocal;
  int index = 0;
  Device device = Device::kCuda;
  Size bytes;
};

struct KernelParameter {
  std::string name;
  bool written = false;
};

// A matrix of 16-bit elements in a parameter's buffer, for a GPU's copy engine. That copies
// boxes of `box_lines` lines by kBoxLength elements. All sizes count elements.
struct TensorMap {
  static constexpr int kBoxLength = 64;

  int parameter = 0;
  Size offset;
  Size lines;
  Size length;  // of a line
  Size pitch;   // from one line to the next
  int box_lines = 0;

  bool operator==(const TensorMap&) const = default;
};

// One way to launch a kernel. All variants of a kernel take the same arguments, then their own
// `tensor_maps`, and live in its one source file. Grid and block are one-dimensional.
struct Variant {
  std::string entry;   // the function's name
  Size condition = 1;  // the first variant whose condition is not 0 is launched; the last's is 1
  Size blocks;         // a launch of no blocks is skipped, on the host too
  int threads = 0;
  int shared_bytes = 0;  // dynamic shared memory
  std::string schedule;  // for reports, such as "matmul 128x128x32, 3 stages"
  // Fewer blocks can do the work of `blocks`, so it gets at most one for each multiprocessor.
  bool persistent = false;
  std::vector<TensorMap> tensor_maps;
};

// What a kernel has for one of the manifest's `targets`.
struct TargetCode {
  std::vector<Variant> variants;  // if there are any, in place of the kernel's

  // A level of processor may have a source of its own, which takes these sizes.
  std::string source;
  std::vector<Size> sizes;

  std::string cubin;
  std::string ptx;            // if it is not the kernel's; for the simulator
  bool starts_early = false;  // it may start before the kernel ahead of it ends, and then waits
};

// A kernel's scratch starts with this many bytes of counters. They are zero at every launch, and
// the kernel leaves them so. The rest holds nothing from one launch to the next.
inline constexpr int64_t kScratchCounterBytes = 4096;

// A CUDA kernel takes one pointer for each parameter, then its sizes (32-bit unless `wide_index`),
// then a `Divisor` (runtime/execute/divisor.h) for each of `divisors`, then `int* fault` if it has
// a `fault_message`, then `void* scratch` if it has `scratch_bytes`. A host kernel is: void
// entry(void* const* buffers, const int64_t* sizes, int* fault). A kernel reports bad data, such as
// an index out of range, by writing 1 to its `fault`.
struct Kernel {
  std::string name;
  Device device = Device::kCuda;
  std::vector<KernelParameter> parameters;
  std::vector<Size> sizes;
  std::vector<Size> divisors;  // each below 2^31
  bool wide_index = false;
  // Its growing sizes come from memory: its last argument before the tensor maps is `const int64_t*
  // table`.
  bool size_table = false;
  std::string fault_message;
  int64_t scratch_bytes = 0;  // counters included; aligned to 128 bytes, and this launch's alone
  std::vector<Variant> variants;

  // Paths inside the artifact.
  std::string source;
  std::string ptx;  // for every GPU

  std::map<std::string, TargetCode> targets;  // by name

  // For reports.
  std::vector<std::string> nodes;  // the source nodes of its first launch
  std::string fusion_stop;         // why its result goes to memory
  std::string encoding;            // of a product's operands
  int64_t launches = 0;            // in one run, with a loop body counted once
  Size operations;                 // in one launch, counting a multiply-add as two
  bool tensor_cores = false;
  int registers = 0;  // the worst over the variants and architectures
  int spill_bytes = 0;
};

struct Step;
using Steps = std::vector<Step>;

// Buffers are positions in the enclosing function's list.
struct Launch {
  int kernel = 0;
  std::vector<int> buffers;
};

// Within a device, or between the two.
struct Copy {
  int from = 0;
  int to = 0;
  Size bytes;
  Size to_offset;
};

struct Call {
  int function = 0;
  std::vector<int> buffers;
};

// Reads one integer or bool and binds `symbol`, refusing a value outside the symbol's range.
// Reading from the device waits for it; reading from the host does not.
struct ReadSize {
  int buffer = 0;
  DType dtype = DType::kI64;
  Size position;  // in elements
  Size symbol;
  std::string about;  // what the value is, for messages
};

// Binds each symbol to its size, all at once.
struct Bind {
  std::vector<Size> symbols;
  std::vector<Size> sizes;
};

// Refuses the run if `condition` is 0. The runtime adds the values of the symbols to the message.
struct Require {
  Size condition;
  std::string message;
};

struct If {
  Size condition;
  Steps then_steps;
  Steps else_steps;
};

// Repeats while `condition` is not 0. The body rebinds the condition's symbol.
struct While {
  Size condition;
  Steps body;
};

// Binds `counter` to 0, 1, ... count - 1. It waits for nothing, so it unrolls into one CUDA graph.
struct For {
  Size counter;
  Size count;
  Steps body;
};

struct PluginTensor {
  int buffer = 0;
  DType dtype = DType::kF32;
  Shape shape;
};

struct PluginCall {
  std::string op;
  std::string attributes;  // a JSON object
  Device device = Device::kHost;
  std::vector<PluginTensor> inputs;
  std::vector<PluginTensor> outputs;
};

struct Step {
  std::variant<Launch, Copy, Call, ReadSize, Require, If, While, For, PluginCall, Bind> action;
};

struct Function {
  std::string name;
  std::vector<Buffer> buffers;
  Steps steps;
};

// A kind of GPU, or a level of processor, that the artifact holds code for.
struct BuiltTarget {
  std::string name;  // as in core/target/target.h
  Device device = Device::kCuda;
  std::vector<std::string> extensions;  // that a processor needs
  std::string library;                  // holds every host kernel
};

struct Manifest {
  std::string target;                // "cuda" or "cpu"
  std::string precision;             // "fp32", "tf32", "fp16" or "bf16"
  std::vector<BuiltTarget> targets;  // of each device, the least demanding first
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<TensorSpec> states;
  std::vector<Size> growing;  // the symbols that may change from step to step under one CUDA graph
  std::vector<Kernel> kernels;
  std::vector<Function> functions;  // the first is `main`
  int64_t weights_bytes = 0;
  std::vector<std::string> plugins;  // shared libraries inside the artifact

  Report report;
};

}  // namespace graphc::manifest
