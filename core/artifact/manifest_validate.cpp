// manifest::validate, declared in core/artifact/manifest_json.h. What passes here is safe to index
// blindly.
#include <algorithm>

#include "core/artifact/manifest_json.h"
#include "core/artifact/manifest_steps.h"
#include "core/support/error.h"
#include "core/support/limits.h"

namespace graphc::manifest {
namespace {

template <typename List>
const auto& element(const List& list, int index, std::string_view what) {
  if (index < 0 || index >= std::ssize(list)) {
    throw InputError("there is no {} {}; there are {}", what, index, list.size());
  }
  return list[index];
}

void check_path(const std::filesystem::path& path) {
  if (path.is_absolute() || std::find(path.begin(), path.end(), "..") != path.end()) {
    throw InputError("the path {} leaves the artifact", path.string());
  }
}

void check_variants(const Kernel& kernel, const std::vector<Variant>& variants) {
  if (variants.empty() || variants.back().condition != 1) {
    throw InputError("the kernel {} does not end with a variant for all sizes", kernel.name);
  }
  for (const Variant& variant : variants) {
    if (kernel.device == Device::kCuda && (variant.threads < 1 || variant.shared_bytes < 0)) {
      throw InputError("the kernel {} has {} threads and {} bytes of shared memory", variant.entry,
                       variant.threads, variant.shared_bytes);
    }
    for (const TensorMap& map : variant.tensor_maps) {
      element(kernel.parameters, map.parameter, "parameter");
    }
  }
}

void check_kernel(const Manifest& manifest, const Kernel& kernel) {
  check_path(kernel.source);
  check_path(kernel.ptx);
  check_variants(kernel, kernel.variants);
  for (const auto& [name, code] : kernel.targets) {
    const auto target = std::ranges::find(manifest.targets, name, &BuiltTarget::name);
    if (target == manifest.targets.end() || target->device != kernel.device) {
      throw InputError("the kernel {} has code for '{}', which is no {} target of the artifact",
                       kernel.name, name, to_string(kernel.device));
    }
    for (const std::string& path : {code.source, code.cubin, code.ptx}) check_path(path);
    if (!code.variants.empty()) check_variants(kernel, code.variants);
  }
  if (kernel.device != Device::kCuda) {
    if (kernel.divisors.empty() && kernel.scratch_bytes == 0) return;
    throw InputError("the host kernel {} cannot take divisors or scratch", kernel.name);
  }
  if (manifest.target == "cpu")
    throw InputError("a cpu artifact has the CUDA kernel {}", kernel.name);
  if (kernel.scratch_bytes != 0 && kernel.scratch_bytes < kScratchCounterBytes) {
    throw InputError("the kernel {} has {} bytes of scratch, too few for its counters", kernel.name,
                     kernel.scratch_bytes);
  }
}

bool holds_state(const Buffer& buffer) {
  return buffer.storage == Storage::kState || buffer.storage == Storage::kNextState;
}

void check_buffer(const Manifest& manifest, const Buffer& buffer, bool in_main) {
  if (manifest.target == "cpu" && buffer.device == Device::kCuda) {
    throw InputError("a cpu artifact has the CUDA buffer '{}'", buffer.name);
  }
  if (buffer.storage == Storage::kWeight || buffer.storage == Storage::kLocal) return;
  if (in_main == (buffer.storage == Storage::kParameter) || buffer.index < 0) {
    throw InputError("the buffer '{}' has a storage or index that it cannot have here",
                     buffer.name);
  }
  if (buffer.storage == Storage::kInput) element(manifest.inputs, buffer.index, "input");
  if (buffer.storage == Storage::kOutput) element(manifest.outputs, buffer.index, "output");
  if (holds_state(buffer)) element(manifest.states, buffer.index, "state");
}

void check_state(const TensorSpec& state, bool is_replaced) {
  const bool is_fixed = constant_sizes(state.shape).has_value();
  if (!is_fixed && (!state.initial.empty() || state.next_shape.empty())) {
    throw InputError(
        "the state '{}' has the shape {}; unless it is carried, a state needs fixed sizes",
        state.name, to_string(state.shape));
  }
  bool is_sound =
      state.next_shape.size() == state.shape.size() || (is_fixed && state.next_shape.empty());
  for (const int axis : state.growing_axes) {
    is_sound &= !element(state.shape, axis, "axis").is_constant();
  }
  if (state.is_sequence || state.capacity != 0) is_sound &= state.growing_axes.size() == 1;
  if (state.capacity != 0) is_sound &= state.capacity.is_symbol() && !is_replaced;
  // Only where it has room may it change its shape.
  for (size_t axis = 0; is_sound && !is_replaced && axis < state.next_shape.size(); ++axis) {
    is_sound = state.next_shape[axis] == state.shape[axis] ||
               (state.capacity != 0 && state.growing_axes[0] == static_cast<int>(axis));
  }
  if (!is_sound) throw InputError("the state '{}' cannot grow as it says", state.name);
}

void check_outputs_and_states(const Manifest& manifest) {
  std::vector<int> output_buffers(manifest.outputs.size());
  std::map<int, Device> state_devices;
  std::vector<bool> is_replaced(manifest.states.size());
  for (const Buffer& buffer : manifest.functions.front().buffers) {
    if (buffer.storage == Storage::kOutput) ++output_buffers[buffer.index];
    if (buffer.storage == Storage::kNextState) is_replaced[buffer.index] = true;
    if (holds_state(buffer) &&
        state_devices.try_emplace(buffer.index, buffer.device).first->second != buffer.device) {
      throw InputError("the state '{}' is on two devices", manifest.states[buffer.index].name);
    }
  }
  for (size_t state = 0; state < is_replaced.size(); ++state) {
    check_state(manifest.states[state], is_replaced[state]);
  }
  for (size_t output = 0; output < output_buffers.size(); ++output) {
    if (output_buffers[output] != 1) {
      throw InputError("the output '{}' has {} buffers, not one", manifest.outputs[output].name,
                       output_buffers[output]);
    }
  }
}

// Checks one step, whose buffer positions are known to be in range.
struct StepChecker {
  const Manifest& manifest;
  const Function& function;

  void check_device(int position, Device device, std::string_view user) const {
    const Buffer& buffer = function.buffers[position];
    if (buffer.device == device) return;
    throw InputError("{} needs '{}' on {}, but it is on {}", user, buffer.name, to_string(device),
                     to_string(buffer.device));
  }

  static void check_symbol(Size symbol) {
    if (!symbol.is_symbol()) throw InputError("a step binds {}, not a symbol", symbol.to_string());
  }

  void operator()(const Launch& launch) const {
    const Kernel& kernel = element(manifest.kernels, launch.kernel, "kernel");
    if (launch.buffers.size() != kernel.parameters.size()) {
      throw InputError("the kernel {} takes {} buffers, but is given {}", kernel.name,
                       kernel.parameters.size(), launch.buffers.size());
    }
    for (const int buffer : launch.buffers) check_device(buffer, kernel.device, kernel.name);
  }

  void operator()(const Call& call) const {
    const Function& callee = element(manifest.functions, call.function, "function");
    if (call.function == 0) throw InputError("it calls the main function");
    for (const Buffer& buffer : callee.buffers) {
      if (buffer.storage != Storage::kParameter) continue;
      check_device(element(call.buffers, buffer.index, "argument"), buffer.device, callee.name);
    }
  }

  void operator()(const ReadSize& read) const {
    check_symbol(read.symbol);
    if (is_float(read.dtype)) throw InputError("it reads a size of type {}", to_string(read.dtype));
  }

  void operator()(const Bind& bind) const {
    for (const Size symbol : bind.symbols) check_symbol(symbol);
    if (bind.symbols.size() != bind.sizes.size()) {
      throw InputError("a step binds {} symbols to {} sizes", bind.symbols.size(),
                       bind.sizes.size());
    }
  }

  void operator()(const For& loop) const { check_symbol(loop.counter); }

  void operator()(const PluginCall& call) const {
    if (manifest.target == "cpu" && call.device == Device::kCuda) {
      throw InputError("a cpu artifact calls {} on CUDA", call.op);
    }
    for (const int buffer : buffers_of({call})) check_device(buffer, call.device, call.op);
  }

  void operator()(const auto& /*other*/) const {}
};

void check_function(const Manifest& manifest, const Function& function) {
  for (const Buffer& buffer : function.buffers) {
    check_buffer(manifest, buffer, &function == &manifest.functions.front());
  }
  for (const NestedStep& nested : all_steps(function.steps)) {
    for (const int buffer : buffers_of(*nested.step)) element(function.buffers, buffer, "buffer");
    std::visit(StepChecker{manifest, function}, nested.step->action);
  }
}

// Follows calls a level at a time. A cycle shows as nesting without end.
void check_nesting(const Manifest& manifest) {
  std::map<int, int> level = {{0, 0}};  // function -> the greatest depth at which it is entered
  while (!level.empty()) {
    std::map<int, int> next;
    for (const auto& [function, entered_at] : level) {
      for (const NestedStep& nested : all_steps(manifest.functions[function].steps)) {
        const int depth = entered_at + nested.depth;
        if (!limits::kStepNesting.allows(depth)) {
          throw InputError("the function {} calls itself, or steps nest more than {} deep",
                           manifest.functions[function].name, limits::kStepNesting.most);
        }
        if (const auto* call = std::get_if<Call>(&nested.step->action)) {
          next[call->function] = std::max(next[call->function], depth + 1);
        }
      }
    }
    level = std::move(next);
  }
}

}  // namespace

void validate(const Manifest& manifest) {
  if (manifest.target != "cuda" && manifest.target != "cpu") {
    throw InputError("the target '{}' is neither cuda nor cpu", manifest.target);
  }
  if (manifest.functions.empty()) throw InputError("there is no main function");
  for (const BuiltTarget& target : manifest.targets) check_path(target.library);
  for (const std::string& plugin : manifest.plugins) check_path(plugin);
  for (const Kernel& kernel : manifest.kernels) check_kernel(manifest, kernel);
  for (const Function& function : manifest.functions) {
    try {
      check_function(manifest, function);
    } catch (Error& error) {
      error.add_context("in the function " + function.name);
      throw;
    }
  }
  check_outputs_and_states(manifest);
  check_nesting(manifest);
}

}  // namespace graphc::manifest
