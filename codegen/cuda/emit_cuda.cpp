#include "codegen/cuda/emit_cuda.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "codegen/cuda/product_kernel.h"
#include "core/support/error.h"

namespace graphc {
namespace {

using kernel::Printer;

constexpr int kVectorBytes = 16;
constexpr int kMapThreads = 256;
constexpr int kRowBlockThreads = 128;
constexpr int kWarp = 32;
constexpr int kMostRowThreads = 512;
constexpr int64_t kMostKeptSteps = 4;

// A warp for each row, or part of one for a short row. A row too long for a warp to hold in
// registers gets a block.
int threads_for_row(Size columns) {
  const auto vectors = static_cast<uint64_t>(std::max<int64_t>(typical_value(columns), 1));
  const uint64_t threads =
      std::max(std::min<uint64_t>(vectors, kWarp), (vectors + kMostKeptSteps - 1) / kMostKeptSteps);
  return static_cast<int>(std::bit_ceil(std::min<uint64_t>(threads, kMostRowThreads)));
}

// How many vectors each thread takes, if they are few and their number is known.
std::optional<int64_t> unrolled_steps(Size columns, int threads) {
  const auto count = columns.constant();
  if (!count || *count < 1 || *count > kMostKeptSteps * threads) return std::nullopt;
  return (*count + threads - 1) / threads;
}

class CudaEmitter {
 public:
  CudaEmitter(const Function& body, const CudaOptions& options)
      : body_(body), options_(options), signature_(body, Device::kCuda, options.wide_index) {
    emitted_.includes = {"graphc/scalar.h", "graphc/vector.cuh"};
  }

  kernel::Emitted run(const std::vector<std::string>& source_nodes) {
    const KernelDescription& description = description_of(body_);
    if (!description.is_product() && !options_.forced.empty()) {
      throw InputError("there is no schedule '{}'", options_.forced[0].name);
    }
    switch (description.kind) {
      case KernelKind::kMap: emit_map(); break;
      case KernelKind::kRows: emit_rows(); break;
      case KernelKind::kMatMul:
      case KernelKind::kAttention: emit_product(); break;
      case KernelKind::kScatter: emit_scatter(description.anchor()); break;
      case KernelKind::kScan: emit_scan(); break;
      case KernelKind::kSort: emit_sort(description.anchor()); break;
      case KernelKind::kConvolution: throw InternalError("a convolution was not legalized");
    }
    if (entries_.empty()) entries_.push_back({variant_, out_});
    signature_.describe(emitted_.kernel);
    for (const Entry& entry : entries_) emitted_.kernel.variants.push_back(entry.variant);
    for (const auto& [gpu, entries] : own_entries_) {
      for (const Entry& entry : entries)
        emitted_.kernel.targets[gpu->name].variants.push_back(entry.variant);
    }
    emitted_.read_operands = signature_.read_operands();
    emitted_.code = assemble(source_nodes);
    return std::move(emitted_);
  }

  const kernel::Signature& signature() const { return signature_; }

 private:
  struct Entry {
    manifest::Variant variant;
    kernel::SourceWriter code;
    bool takes_all_registers = false;      // rather than spill to fit more blocks
    std::vector<std::string> tensor_maps;  // the names of the variant's
  };

  // Four lanes of f32, or eight if every tensor of the result's size is narrower.
  int most_lanes() const {
    int64_t count = 0;
    for (const Value result : body_.results()) {
      count = std::max(count, typical_value(stored_value(result).type().element_count()));
    }
    int widest = 1;
    for (const std::vector<Value>* tensors : {&body_.results(), &body_.parameters()}) {
      for (const Value tensor : *tensors) {
        if (typical_value(tensor.type().element_count()) < count) continue;
        widest = std::max(widest, byte_width(tensor.dtype()));
      }
    }
    return std::clamp(kVectorBytes / widest, 2, 8);
  }

  // Gives each of `count` things to `threads_each` adjacent threads, as the variable `name`.
  void distribute(std::string_view name, Size count, int threads_each, int block_threads) {
    const int each_block = block_threads / threads_each;
    variant_.threads = block_threads;
    variant_.blocks = ceil_div(count, each_block);
    signature_.must_hold(count);
    if (std::ranges::any_of(options_.targets,
                            [](auto& gpu) { return gpu.has(Feature::kEarlyStart); })) {
      emitted_.includes.insert("graphc/overlap.cuh");
      out_.line("await_earlier_kernels();");
    }
    const std::string_view index = signature_.index_type();
    if (each_block == 1) {
      out_.line("const {} {} = blockIdx.x;", index, name);
      return;
    }
    out_.line("const {0} {1} = {0}(blockIdx.x) * {2} + threadIdx.x{3};", index, name, each_block,
              threads_each == 1 ? "" : fmt::format(" / {}", threads_each));
    if (!exact_quotient(count, each_block)) {
      out_.line("if ({} >= {}) return;", name, signature_.index(count));
    }
    out_.line("assume_nonnegative({});", name);
  }

  void emit_map() {
    const kernel::MapForm form = kernel::lower_map(body_, {most_lanes()}, kernel::kAllAxes);
    variant_.schedule = fmt::format("elementwise, {} a thread", form.program.lanes);
    distribute("item", form.sweep.vectors(), 1, kMapThreads);
    Printer(form.program, signature_, out_).print_with_stores(form.block);
  }

  void emit_scatter(const Node& scatter) {
    const kernel::ScatterForm form = kernel::lower_scatter(scatter);
    variant_.schedule = form.combiner ? "scatter, atomic" : "scatter";
    distribute("item", form.updates.sweep.run, 1, kMapThreads);
    Printer printer(form.updates.program, signature_, out_);
    printer.print(form.updates.block.loop);
    if (form.address.guard != kernel::kNone) {
      out_.line("if (!{}) return;", printer.read(form.address.guard, DType::kBool));
    }
    const DType dtype = signature_.output_dtype(0);
    const std::string target = fmt::format("out[{}]", signature_.index(form.address.position));
    const std::string value = printer.read(form.updates.block.result, dtype);
    if (!form.combiner) {
      out_.line("store_relaxed(&{}, {});", target, value);
    } else if (form.combiner == Op::kAdd && dtype == DType::kF32) {
      out_.line("atomicAdd(&{}, {});", target, value);
    } else {
      emitted_.includes.insert("graphc/collectives.cuh");
      out_.line("combine_atomically<op::{}<{}>>(&{}, {});", info(*form.combiner).name,
                kernel::type_name(dtype), target, value);
    }
  }

  void emit_rows() {
    const auto keeps = [](Size columns) {
      return unrolled_steps(columns, threads_for_row(columns)).has_value();
    };
    kernel::RowForm form = kernel::lower_rows(body_, {most_lanes()}, keeps);
    // Where neighbouring rows are neighbours in memory, as in pooling, a thread takes a whole row,
    // unless that would leave most of the GPU idle through long rows.
    const int64_t width = typical_value(form.width);
    const bool alone = !form.contiguous && (width <= 64 || typical_value(form.rows) >= 16 * width);
    if (alone) form = kernel::lower_side_by_side_rows(body_, {most_lanes()}, kernel::kAllAxes);
    const int threads = alone ? 1 : threads_for_row(form.columns);
    const auto steps = alone ? std::nullopt : unrolled_steps(form.columns, threads);
    variant_.schedule = fmt::format("rows, {} thread{} each", threads, threads > 1 ? "s" : "");

    const Size rows = form.side_by_side ? form.side_by_side->vectors() : form.rows;
    distribute("row", rows, threads, threads > kWarp ? threads : kRowBlockThreads);
    signature_.must_hold(form.width);
    Printer printer(form.program, signature_, out_);
    if (threads > 1) {
      emitted_.includes.insert("graphc/collectives.cuh");
      out_.line("const int member = threadIdx.x % {};", threads);
    }
    if (steps) printer.declare_kept(*steps);
    for (const kernel::RowPass& pass : form.passes) {
      out_.blank();
      printer.print(pass.block.outer);
      printer.declare_total(pass);
      const int terms_in_column = form.side_by_side ? 1 : form.program.lanes;
      if (kernel::is_float_sum(form, pass) &&
          form.columns.range().max / threads > kernel::kLongestFloatSum / terms_in_column) {
        print_long_sum(form, pass, threads, printer);
      } else {
        open_row_loop(form.columns, threads, steps);
        printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
        out_.close();
      }
      if (threads == 1) continue;
      out_.line("{0} = reduce_across<{1}, {2}>({0});", form.program.variables[pass.total].name,
                threads, printer.combiner_of(pass));
    }
    out_.blank();
    if (form.each_element) {
      printer.print(form.each_element->outer);
      open_row_loop(form.columns, threads, steps);
      printer.print_with_stores(*form.each_element);
      out_.close();
    }
    if (!form.each_row) return;
    printer.print(form.each_row->outer);
    if (form.side_by_side) return printer.print_with_stores(*form.each_row);
    printer.print_row_stores(form, threads > 1 ? "if (member == 0) " : "");
  }

  void print_long_sum(const kernel::RowForm& form, const kernel::RowPass& pass, int threads,
                      Printer& printer) {
    constexpr int kColumnsInStretch = 256;  // for each thread
    const kernel::Variable& total = form.program.variables[pass.total];
    const std::string_view index = signature_.index_type();
    const std::string columns = signature_.index(form.columns);
    const int stretch = kColumnsInStretch * threads;
    const kernel::Accumulator recent{total.name + "_recent", total.dtype,
                                     total.is_vector ? form.program.lanes : 0};
    printer.declare_total(pass, recent);
    out_.line("#pragma unroll 1");
    out_.open("for ({} first = {}; first < {}; first += {})", index, threads > 1 ? "member" : "0",
              columns, stretch);
    out_.line("const {0} end = op::min<{0}>(first + {1}, {2});", index, stretch, columns);
    out_.open("for ({} column = first; column < end; column += {})", index, threads);
    printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass, recent, "lane"); });
    out_.close();
    for (int lane = 0; lane < std::max(recent.lanes, 1); ++lane) {
      out_.line("op::bank({0}{2}, {1}{2});", recent.name, total.name,
                total.is_vector ? fmt::format("[{}]", lane) : "");
    }
    out_.close();
  }

  void open_row_loop(Size columns, int threads, std::optional<int64_t> steps) {
    const std::string_view index = signature_.index_type();
    if (steps) {
      out_.line("#pragma unroll");
      out_.open("for (int step = 0; step < {}; ++step)", *steps);
      out_.line("const {} column = step * {} + {};", index, threads, threads > 1 ? "member" : "0");
      if (columns != *steps * threads) out_.line("if (column >= {}) break;", columns.value());
    } else if (threads > 1) {
      out_.open("for ({} column = member; column < {}; column += {})", index,
                signature_.index(columns), threads);
    } else {
      // A small window unrolls into constant offsets.
      constexpr int64_t kLargestWindow = 32;
      if (columns.range().max <= kLargestWindow && columns.is_constant())
        out_.line("#pragma unroll");
      out_.open("for ({} column = 0; column < {}; ++column)", index, signature_.index(columns));
    }
  }

  void emit_scan() {
    const kernel::RowForm form = kernel::lower_scan(body_);
    const kernel::RowPass& pass = form.passes[0];
    const kernel::Variable& total = form.program.variables[pass.total];
    variant_.schedule = "scan, a warp for each row";
    emitted_.includes.insert("graphc/collectives.cuh");
    distribute("row", form.rows, kWarp, kRowBlockThreads);
    Printer printer(form.program, signature_, out_);
    const std::string width = signature_.index(form.width);
    const std::string_view type = kernel::type_name(total.dtype);
    const std::string identity = kernel::literal_text(identity_of(pass.combiner, total.dtype));
    const bool banks = kernel::is_float_sum(form, pass) && form.width.range().max > kWarp * kWarp;
    out_.line("{} carry = {};", type, identity);
    if (banks) out_.line("float banked = {};", identity);
    out_.open("for ({} first = 0; first < {}; first += {})", signature_.index_type(), width, kWarp);
    out_.line("const {} column = first + threadIdx.x % {};", signature_.index_type(), kWarp);
    printer.declare_total(pass);
    out_.open("if (column < {})", width);
    printer.print_loop_body(pass.block, [&] { return printer.accumulate(pass); });
    out_.close();
    out_.line("{0} = scan_warp<{1}>({0}, carry);", total.name, printer.combiner_of(pass));
    if (banks) {
      out_.line("{} += banked;", total.name);
      out_.line("op::bank(carry, banked);");
    }
    out_.line("if (column < {}) {}", width, printer.store(form.each_element->stores[0]));
    out_.close();
  }

  void emit_sort(const Node& sort) {
    const std::span<const Size> shape = sort.type().shape;
    const auto length =
        static_cast<uint64_t>(std::max<int64_t>(typical_value(shape.back()), kWarp));
    const auto threads =
        static_cast<int>(std::bit_ceil(std::min<uint64_t>(length, kMostRowThreads)));
    variant_.schedule = "bitonic sort, a block for each row";
    emitted_.includes.insert("graphc/collectives.cuh");
    distribute("row", product(shape.first(shape.size() - 1)), threads, threads);
    out_.line("{}", kernel::sort_row_call(sort, signature_));
  }

  void emit_product() {
    const auto calls = ProductKernel(body_, options_).print(signature_, preamble_);
    entries_ = entries_for(calls.portable);
    for (const auto& [gpu, own] : calls.own) own_entries_.emplace_back(gpu, entries_for(own));
  }

  std::vector<Entry> entries_for(const std::vector<ProductKernel::Call>& calls) {
    std::vector<Entry> entries;
    for (const auto& [schedule, statement, tensor_maps] : calls) {
      const std::string name =
          calls.size() == 1 ? body_.name() : fmt::format("{}_v{}", body_.name(), entries.size());
      Entry entry{{name, schedule.condition, schedule.blocks(), schedule.threads,
                   schedule.shared_bytes, schedule.name, schedule.warpgroups.has_value()},
                  kernel::SourceWriter(1),
                  true};
      entry.code.line("{}", statement);
      for (const auto& [parameter, map] : tensor_maps) {
        entry.tensor_maps.push_back(parameter);
        entry.variant.tensor_maps.push_back(map);
      }
      entries.push_back(std::move(entry));
      emitted_.kernel.tensor_cores |= schedule.tensor_cores;
      emitted_.includes.insert(schedule.header);
    }
    return entries;
  }

  void print_entry(const Entry& entry, kernel::SourceWriter& file) const {
    file.line("extern \"C\" __global__ void __launch_bounds__({}{}) {}(", entry.variant.threads,
              entry.takes_all_registers ? ", 1" : "", entry.variant.entry);
    std::vector<kernel::Parameter> parameters = signature_.parameters();
    for (const std::string& name : entry.tensor_maps) {
      parameters.push_back({"const __grid_constant__ TensorMap", name});
    }
    for (const kernel::Parameter& parameter : parameters) {
      // Other blocks write the scratch memory, which `__restrict__` would deny.
      const bool is_private = parameter.type.ends_with('*') && parameter.type != "void*";
      file.line("    {}{} {}{}{}", parameter.type, is_private ? " __restrict__" : "",
                parameter.name, &parameter == &parameters.back() ? ") {" : ",",
                parameter.comment.empty() ? "" : "  // " + parameter.comment);
    }
    if (const auto sizes = signature_.unsigned_sizes(); !sizes.empty()) {
      file.line("  assume_nonnegative({});", fmt::join(sizes, ", "));
    }
    for (const std::string& line : signature_.offset_definitions()) file.line("  {}", line);
    file.append(entry.code);
    file.line("}}");
  }

  void print_entries(const std::vector<Entry>& entries,
                     const std::vector<std::string>& source_nodes,
                     kernel::SourceWriter& file) const {
    for (const Entry& entry : entries) {
      const bool is_first = &entry == &entries.front();
      if (!is_first) file.blank();
      file.line("// Schedule: {}", entry.variant.schedule);
      if (&entry == &entries_.front()) file.list_comment("Source nodes:", source_nodes);
      print_entry(entry, file);
    }
  }

  std::string assemble(const std::vector<std::string>& source_nodes) const {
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

  const Function& body_;
  CudaOptions options_;
  kernel::Signature signature_;
  kernel::Emitted emitted_;
  kernel::SourceWriter preamble_;
  std::vector<Entry> entries_;
  std::vector<std::pair<const Target*, std::vector<Entry>>> own_entries_;
  // The only entry of a kernel without a product.
  manifest::Variant variant_{body_.name()};
  kernel::SourceWriter out_{1};
};

// An unbounded size is checked at launch instead, unless it is large already or is a value read
// from data, which may be anything.
bool needs_wide_index(const std::optional<Size>& extreme) {
  if (!extreme) return true;
  const Range range = extreme->range();
  if (range.max != kUnbounded) return range.max > kernel::kLargestNarrowIndex;
  const auto symbols = extreme->symbols();
  return range.min > kernel::kLargestNarrowIndex ||
         std::any_of(symbols.begin(), symbols.end(), [](Size s) { return s.range().min < 0; });
}

// Drops the limits that cannot be reached, or that another limit covers.
std::vector<Size> binding_limits(const std::vector<std::optional<Size>>& extremes) {
  std::vector<Size> limits;
  for (const std::optional<Size>& extreme : extremes) {
    const auto covers = [&](Size limit) { return provably_less_equal(*extreme, limit); };
    if (covers(kernel::kLargestNarrowIndex) || std::any_of(limits.begin(), limits.end(), covers)) {
      continue;
    }
    std::erase_if(limits, [&](Size limit) { return provably_less_equal(limit, *extreme); });
    limits.push_back(*extreme);
  }
  return limits;
}

}  // namespace

kernel::Emitted emit_cuda(const Function& body, const std::vector<std::string>& source_nodes,
                          const CudaOptions& options) {
  CudaEmitter emitter(body, options);
  kernel::Emitted emitted = emitter.run(source_nodes);
  const std::vector<std::optional<Size>>& extremes = emitter.signature().extremes();
  if (std::any_of(extremes.begin(), extremes.end(), needs_wide_index)) {
    CudaOptions wide = options;
    wide.wide_index = true;
    return CudaEmitter(body, wide).run(source_nodes);
  }
  emitted.index_limits = binding_limits(extremes);
  return emitted;
}

double least_gain_for(const std::vector<const Function*>& bodies, const CudaOptions& options) {
  // Each takes NVRTC about a fifth of a second for each architecture.
  constexpr size_t kMostFurtherVariants = 12;
  std::vector<double> gains;
  for (const Function* body : bodies) {
    const KernelDescription& description = description_of(*body);
    if (!description.is_product() || constant_sizes(description.anchor().type().shape)) continue;
    for (const double gain : ProductKernel(*body, options).variant_gains()) {
      gains.push_back(gain);
    }
  }
  if (gains.size() <= kMostFurtherVariants) return kLeastGain;
  std::ranges::sort(gains, std::greater());
  return std::max(gains[kMostFurtherVariants], kLeastGain);
}

std::vector<std::string> candidate_schedules(const Function& body, const CudaOptions& options,
                                             const SizeBindings& sizes, const Target& gpu) {
  std::vector<std::string> names;
  if (!description_of(body).is_product()) return names;
  for (Schedule& schedule : ProductKernel(body, options).candidates(sizes, gpu)) {
    names.push_back(std::move(schedule.name));
  }
  return names;
}

}  // namespace graphc
