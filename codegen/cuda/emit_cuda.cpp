#include "codegen/cuda/emit_cuda.h"

#include <algorithm>

#include "codegen/cuda/cuda_kernel.h"
#include "codegen/cuda/forms/elementwise.h"
#include "codegen/cuda/forms/prologue.h"
#include "codegen/cuda/forms/rows.h"
#include "codegen/cuda/forms/scan.h"
#include "codegen/cuda/product_kernel.h"
#include "codegen/routines/routine.h"
#include "core/support/error.h"

namespace graphc {
namespace {

void add_calls(CudaKernel& cuda, const std::vector<ProductKernel::Call>& calls, const Target* gpu) {
  for (const auto& [schedule, statement, tensor_maps, opening] : calls) {
    CudaKernel::Entry& entry = cuda.add_entry(schedule.name, schedule.condition, gpu);
    entry.variant.blocks = schedule.blocks();
    entry.variant.threads = schedule.threads;
    entry.variant.shared_bytes = schedule.shared_bytes;
    entry.variant.persistent = schedule.warpgroups.has_value();
    entry.takes_all_registers = true;
    for (const std::string& line : opening) entry.code.line("{}", line);
    entry.code.line("{}", statement);
    for (const auto& [parameter, map] : tensor_maps) {
      entry.tensor_maps.push_back(parameter);
      entry.variant.tensor_maps.push_back(map);
    }
    cuda.emitted().kernel.tensor_cores |= schedule.tensor_cores;
    cuda.emitted().includes.insert(schedule.header);
    if (schedule.takes_runs) cuda.emitted().includes.insert("graphc/chosen_matrices.cuh");
  }
}

void emit_product(CudaKernel& cuda) {
  const Size few = prologue_condition(cuda.body());
  ProductKernel::Calls calls;
  if (few != 1) {
    calls = ProductKernel(cuda.body(), cuda.options()).print(cuda.signature(), cuda.preamble());
  }
  if (few != 0) {
    const ProductKernel::Call first = call_with_prologue(cuda);
    calls.portable.insert(calls.portable.begin(), first);
    for (auto& [gpu, own] : calls.own) own.insert(own.begin(), first);
  }
  add_calls(cuda, calls.portable, nullptr);
  for (const auto& [gpu, own] : calls.own) add_calls(cuda, own, gpu);
}

void emit_routine(CudaKernel& cuda) {
  const kernel::RoutinePlan plan =
      kernel::plan_cuda_routine(description_of(cuda.body()).anchor(), cuda.signature());
  CudaKernel::Entry& entry = cuda.add_entry(plan.schedule);
  cuda.launch(entry, plan.blocks, plan.threads);
  entry.variant.shared_bytes = plan.shared_bytes;
  entry.takes_all_registers = true;
  entry.code.line("{}", kernel::print_routine(cuda.body(), plan, cuda.signature(), cuda.preamble(),
                                              cuda.emitted()));
}

void emit_entries(CudaKernel& cuda) {
  const KernelDescription& description = description_of(cuda.body());
  if (!description.is_product() && !cuda.options().forced.empty()) {
    throw InputError("there is no schedule '{}'", cuda.options().forced[0].name);
  }
  switch (description.kind) {
    case KernelKind::kMap: return emit_map(cuda);
    case KernelKind::kRows: return emit_rows(cuda);
    case KernelKind::kMatMul:
    case KernelKind::kAttention: return emit_product(cuda);
    case KernelKind::kScatter: return emit_scatter(cuda);
    case KernelKind::kScan: return emit_scan(cuda);
    case KernelKind::kRoutine: return emit_routine(cuda);
    case KernelKind::kConvolution: throw InternalError("a convolution was not legalized");
    case KernelKind::kChain: throw InternalError("only the host runs a chain");
  }
}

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
  CudaKernel cuda(body, options);
  emit_entries(cuda);
  kernel::Emitted emitted = cuda.finish(source_nodes);
  if (options.wide_index) return emitted;
  const std::vector<std::optional<Size>>& extremes = cuda.signature().extremes();
  if (std::any_of(extremes.begin(), extremes.end(), needs_wide_index)) {
    CudaOptions wide = options;
    wide.wide_index = true;
    return emit_cuda(body, source_nodes, wide);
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
  for (Schedule& schedule : prologue_condition(body).evaluate(sizes) != 0
                                ? schedules_after_prologue(body, options, sizes)
                                : ProductKernel(body, options).candidates(sizes, gpu)) {
    names.push_back(std::move(schedule.name));
  }
  return names;
}

}  // namespace graphc
