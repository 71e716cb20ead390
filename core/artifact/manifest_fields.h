// The keys of manifest.json, stated once for both the reader and the writer. Each `fields` function
// shows `io` the members of one struct:
//   io.field(key, member)           always written
//   io.optional(key, member)        left out when it has its type's zero value
//   io.optional(key, member, usual) left out when it is `usual`, the struct's default
//   io.reference(key, member, list) a position in a list, written as a name where that is unique
#pragma once

#include <array>
#include <string_view>

#include "core/artifact/manifest.h"

namespace graphc::manifest {

enum class List : uint8_t { kKernels, kFunctions, kBuffers };

inline constexpr std::array<std::string_view, 7> kStorageNames = {
    "input", "output", "state", "weight", "parameter", "local", "next_state"};
// The key that tells which kind a step is, in the order of Step::action.
inline constexpr std::array<std::string_view, 10> kStepKeys = {
    "launch", "copy", "call", "read_size", "require", "if", "while", "for", "plugin", "bind"};
static_assert(kStepKeys.size() == std::variant_size_v<decltype(Step::action)>);

void fields(auto& io, TensorSpec& tensor) {
  io.field("name", tensor.name);
  io.field("dtype", tensor.dtype);
  io.field("shape", tensor.shape);
  io.optional("initial", tensor.initial);
  io.optional("next_shape", tensor.next_shape);
  io.optional("growing_axes", tensor.growing_axes);
  io.optional("capacity", tensor.capacity);
  io.optional("kept", tensor.kept);
  io.optional("is_sequence", tensor.is_sequence);
}

void fields(auto& io, Buffer& buffer) {
  io.field("name", buffer.name);
  io.field("storage", buffer.storage);
  if (buffer.storage != Storage::kWeight && buffer.storage != Storage::kLocal) {
    io.field("index", buffer.index);
  }
  io.field("device", buffer.device);
  io.field("bytes", buffer.bytes);
}

void fields(auto& io, KernelParameter& parameter) {
  io.field("name", parameter.name);
  io.optional("written", parameter.written);
}

void fields(auto& io, TensorMap& map) {
  io.field("parameter", map.parameter);
  io.optional("offset", map.offset);
  io.field("lines", map.lines);
  io.field("length", map.length);
  io.field("pitch", map.pitch);
  io.field("box_lines", map.box_lines);
}

void fields(auto& io, Variant& variant) {
  io.field("entry", variant.entry);
  io.optional("condition", variant.condition, Size(1));
  io.field("blocks", variant.blocks);
  io.optional("threads", variant.threads);
  io.optional("shared_bytes", variant.shared_bytes);
  io.optional("schedule", variant.schedule);
  io.optional("persistent", variant.persistent);
  io.optional("tensor_maps", variant.tensor_maps);
}

void fields(auto& io, TargetCode& code) {
  io.optional("variants", code.variants);
  io.optional("source", code.source);
  io.optional("sizes", code.sizes);
  io.optional("cubin", code.cubin);
  io.optional("ptx", code.ptx);
  io.optional("starts_early", code.starts_early);
}

void fields(auto& io, Kernel& kernel) {
  io.field("name", kernel.name);
  io.field("device", kernel.device);
  io.field("parameters", kernel.parameters);
  io.optional("sizes", kernel.sizes);
  io.optional("divisors", kernel.divisors);
  io.optional("wide_index", kernel.wide_index);
  io.optional("size_table", kernel.size_table);
  io.optional("fault_message", kernel.fault_message);
  io.optional("scratch_bytes", kernel.scratch_bytes);
  io.field("variants", kernel.variants);
  io.optional("source", kernel.source);
  io.optional("ptx", kernel.ptx);
  io.optional("targets", kernel.targets);
  io.optional("nodes", kernel.nodes);
  io.optional("fusion_stop", kernel.fusion_stop);
  io.optional("encoding", kernel.encoding);
  io.optional("launches", kernel.launches);
  io.optional("operations", kernel.operations);
  io.optional("tensor_cores", kernel.tensor_cores);
  io.optional("registers", kernel.registers);
  io.optional("spill_bytes", kernel.spill_bytes);
}

void fields(auto& io, Launch& launch) {
  io.reference("launch", launch.kernel, List::kKernels);
  io.reference("buffers", launch.buffers, List::kBuffers);
}

void fields(auto& io, Copy& copy) {
  io.reference("copy", copy.from, List::kBuffers);
  io.reference("to", copy.to, List::kBuffers);
  io.field("bytes", copy.bytes);
  io.optional("to_offset", copy.to_offset);
}

void fields(auto& io, Call& call) {
  io.reference("call", call.function, List::kFunctions);
  io.reference("buffers", call.buffers, List::kBuffers);
}

void fields(auto& io, ReadSize& read) {
  io.field("read_size", read.symbol);
  io.reference("from", read.buffer, List::kBuffers);
  io.field("dtype", read.dtype);
  io.optional("position", read.position);
  io.optional("about", read.about);
}

void fields(auto& io, Bind& bind) {
  io.field("bind", bind.symbols);
  io.field("to", bind.sizes);
}

void fields(auto& io, Require& require) {
  io.field("require", require.condition);
  io.field("message", require.message);
}

void fields(auto& io, If& branch) {
  io.field("if", branch.condition);
  io.field("then", branch.then_steps);
  io.optional("else", branch.else_steps);
}

void fields(auto& io, While& loop) {
  io.field("while", loop.condition);
  io.field("body", loop.body);
}

void fields(auto& io, For& loop) {
  io.field("for", loop.counter);
  io.field("count", loop.count);
  io.field("body", loop.body);
}

void fields(auto& io, PluginTensor& tensor) {
  io.reference("buffer", tensor.buffer, List::kBuffers);
  io.field("dtype", tensor.dtype);
  io.field("shape", tensor.shape);
}

void fields(auto& io, PluginCall& call) {
  io.field("plugin", call.op);
  io.optional("attributes", call.attributes);
  io.field("device", call.device);
  io.field("inputs", call.inputs);
  io.field("outputs", call.outputs);
}

void fields(auto& io, Function& function) {
  io.field("name", function.name);
  io.field("buffers", function.buffers);
  io.field("steps", function.steps);
}

void fields(auto& io, PartitionReport& partition) {
  io.field("device", partition.device);
  io.optional("after", partition.after);
  io.optional("forced_by", partition.forced_by);
  io.optional("reason", partition.reason);
  io.optional("bytes_in", partition.bytes_in);
  io.optional("launches", partition.launches);
  io.optional("kernels", partition.kernels);
  io.optional("nodes", partition.nodes);
}

void fields(auto& io, SubgraphReport& subgraph) {
  io.field("name", subgraph.name);
  io.field("nodes", subgraph.nodes);
  io.field("launches", subgraph.launches);
  io.field("calls", subgraph.calls);
  io.optional("note", subgraph.note);
}

void fields(auto& io, OperatorReport& op) {
  io.field("name", op.name);
  io.field("count", op.count);
  io.optional("on_host", op.on_host);
  io.optional("removed", op.removed);
  io.field("supported", op.supported);
}

void fields(auto& io, Report& report) {
  io.optional("partitions", report.partitions);
  io.optional("subgraphs", report.subgraphs);
  io.optional("operators", report.operators);
}

void fields(auto& io, BuiltTarget& target) {
  io.field("name", target.name);
  io.field("device", target.device);
  io.optional("extensions", target.extensions);
  io.optional("library", target.library);
}

void fields(auto& io, Manifest& manifest) {
  io.field("target", manifest.target);
  io.field("precision", manifest.precision);
  io.optional("targets", manifest.targets);
  io.field("inputs", manifest.inputs);
  io.field("outputs", manifest.outputs);
  io.optional("states", manifest.states);
  io.optional("growing", manifest.growing);
  io.field("weights_bytes", manifest.weights_bytes);
  io.optional("plugins", manifest.plugins);
  io.field("kernels", manifest.kernels);
  io.field("functions", manifest.functions);
  io.field("report", manifest.report);
}

}  // namespace graphc::manifest
