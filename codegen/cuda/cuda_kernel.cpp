#include "codegen/cuda/cuda_kernel.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/cuda/schedule.h"
#include "ir/kernel_description.h"

namespace graphc {

CudaKernel::CudaKernel(const Function& body, const CudaOptions& options)
    : body_(body), options_(options), signature_(body, Device::kCuda, options.wide_index) {
  include("scalar.h");
  include("vector.cuh");
}

void CudaKernel::include(std::string_view name) {
  emitted_.includes.insert(fmt::format("graphc/{}", name));
}

CudaKernel::Entry& CudaKernel::add_entry(std::string schedule, Size condition, const Target* gpu) {
  if (gpu != nullptr && (own_entries_.empty() || own_entries_.back().first != gpu)) {
    own_entries_.emplace_back(gpu, Entries());
  }
  Entry& entry = (gpu != nullptr ? own_entries_.back().second : entries_).emplace_back();
  entry.variant.schedule = std::move(schedule);
  entry.variant.condition = condition;
  return entry;
}

void CudaKernel::launch(Entry& entry, Size blocks, int threads) {
  entry.variant.blocks = blocks;
  entry.variant.threads = threads;
  // These have a long path for large angles, which does not fit the usual share of registers.
  entry.takes_all_registers |= std::ranges::any_of(body_.nodes(), [](const auto& node) {
    return node->op == Op::kSin || node->op == Op::kCos || node->op == Op::kTan;
  });
  if (std::ranges::any_of(options_.targets,
                          [](auto& gpu) { return gpu.has(Feature::kEarlyStart); })) {
    include("overlap.cuh");
    entry.code.line("await_earlier_kernels();");
  }
}

void CudaKernel::distribute(Entry& entry, std::string_view name, Size count, int threads_each,
                            int block_threads) {
  const int each_block = block_threads / threads_each;
  launch(entry, ceil_div(count, each_block), block_threads);
  signature_.must_hold(count);
  kernel::SourceWriter& out = entry.code;
  const std::string_view index = signature_.index_type();
  if (each_block == 1) {
    out.line("const {} {} = blockIdx.x;", index, name);
    return;
  }
  out.line("const {0} {1} = {0}(blockIdx.x) * {2} + threadIdx.x{3};", index, name, each_block,
           threads_each == 1 ? "" : fmt::format(" / {}", threads_each));
  if (!exact_quotient(count, each_block)) {
    out.line("if ({} >= {}) return;", name, signature_.index(count));
  }
  out.line("assume_nonnegative({});", name);
}

int CudaKernel::most_lanes() const {
  int64_t count = 0;
  for (const Value result : body_.results()) {
    count = std::max(count, typical_value(stored_value(result).type().element_count()));
  }
  int widest = 1;
  for (const std::vector<Value>* tensors : {&body_.results(), &body_.parameters()}) {
    for (const Value tensor : *tensors) {
      if (typical_value(tensor.type().element_count()) < count / 4) continue;
      widest = std::max(widest, byte_width(tensor.dtype()));
    }
  }
  return std::clamp(kVectorBytes / widest, 2, 8);
}

kernel::Emitted CudaKernel::finish(const std::vector<std::string>& source_nodes) {
  const auto name_variants = [&](Entries& entries, std::vector<manifest::Variant>& variants) {
    for (Entry& entry : entries) {
      entry.variant.entry =
          entries.size() == 1 ? body_.name() : fmt::format("{}_v{}", body_.name(), variants.size());
      entry.variant.blocks *= 1 - idle_condition(body_);
      variants.push_back(entry.variant);
    }
  };
  signature_.describe(emitted_.kernel);
  name_variants(entries_, emitted_.kernel.variants);
  for (auto& [gpu, entries] : own_entries_) {
    name_variants(entries, emitted_.kernel.targets[gpu->name].variants);
  }
  emitted_.kernel.size_table = options_.growing.suit(emitted_.kernel);
  emitted_.read_operands = signature_.read_operands();
  emitted_.code = assemble(source_nodes);
  return std::move(emitted_);
}

void CudaKernel::print_entry(const Entry& entry, kernel::SourceWriter& file) const {
  file.line("extern \"C\" __global__ void __launch_bounds__({}{}) {}(", entry.variant.threads,
            entry.takes_all_registers ? ", 1" : "", entry.variant.entry);
  std::vector<kernel::Parameter> parameters = signature_.parameters();
  const std::vector<std::string> table_reads =
      read_size_table(options_.growing, emitted_.kernel, entry.variant, parameters);
  for (const std::string& name : entry.tensor_maps) {
    parameters.push_back({"const __grid_constant__ TensorMap", name});
  }
  for (const kernel::Parameter& parameter : parameters) {
    // Other blocks write the scratch memory, which `__restrict__` would deny.
    const bool is_private = parameter.type.ends_with('*') && parameter.type != "void*";
    file.line("    {}{} {}{}{}", parameter.type, is_private ? " __restrict__" : "", parameter.name,
              &parameter == &parameters.back() ? ") {" : ",",
              parameter.comment.empty() ? "" : "  // " + parameter.comment);
  }
  for (const std::string& line : table_reads) file.line("  {}", line);
  if (const auto sizes = signature_.unsigned_sizes(); !sizes.empty()) {
    file.line("  assume_nonnegative({});", fmt::join(sizes, ", "));
  }
  for (const std::string& line : signature_.offset_definitions()) file.line("  {}", line);
  file.append(entry.code);
  file.line("}}");
}

void CudaKernel::print_entries(const Entries& entries, const std::vector<std::string>& source_nodes,
                               kernel::SourceWriter& file) const {
  for (const Entry& entry : entries) {
    const bool is_first = &entry == &entries.front();
    if (!is_first) file.blank();
    file.line("// Schedule: {}", entry.variant.schedule);
    if (&entry == &entries_.front()) file.list_comment("Source nodes:", source_nodes);
    print_entry(entry, file);
  }
}

std::string CudaKernel::assemble(const std::vector<std::string>& source_nodes) const {
  kernel::SourceWriter file;
  file.append(preamble_);
  for (auto own = own_entries_.rbegin(); own != own_entries_.rend(); ++own) {
    file.line("{}", own->first->directive_for_others());
  }
  print_entries(entries_, source_nodes, file);
  for (const auto& [gpu, entries] : own_entries_) {
    file.line("#else  // for {} GPUs", gpu->family);
    print_entries(entries, source_nodes, file);
    file.line("#endif");
  }
  return file.text();
}

}  // namespace graphc
