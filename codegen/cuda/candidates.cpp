#include "codegen/cuda/candidates.h"

#include <algorithm>
#include <utility>

#include "codegen/artifact/code_comparison.h"
#include "codegen/cuda/forms/prologue.h"
#include "codegen/cuda/plain_matmul.h"
#include "codegen/program/catalog.h"
#include "codegen/toolchain/cache.h"
#include "core/artifact/manifest_targets.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/tensor/compare.h"
#include "ir/nesting.h"
#include "ir/text/text.h"

namespace graphc {
namespace {

// The default tolerances are for a whole model's errors.
constexpr double kShareOfOneKernel = 0.25;

// The manifest and the IR are read apart, so they know a symbol only by its name.
SizeBindings bind_by_name(const Function& body, const tuning::Sizes& sizes) {
  SizeBindings bindings;
  for (const auto& node : body.nodes()) {
    std::vector<Size> mentioned = sizes_in(std::as_const(node->attributes));
    mentioned.insert(mentioned.end(), node->type().shape.begin(), node->type().shape.end());
    for (const Size size : mentioned) {
      for (const Size symbol : size.symbols()) {
        const auto found = sizes.find(symbol.name());
        if (found != sizes.end()) bindings[symbol] = found->second;
      }
    }
  }
  return bindings;
}

}  // namespace

CandidateSource::CandidateSource(const std::filesystem::path& artifact,
                                 const GenerateOptions& options, const std::string& target)
    : artifact_(artifact),
      module_(parse_module(map_file(artifact / "graph.ir").text())),
      precision_(options.precision),
      options_(cuda_options(module_, options)),
      gpu_(target.empty() ? options_.gpu : gpu_target(target)) {
  for (const Function* function : callees_first(*module_.main))
    bodies_[function->name()] = function;
}

Candidates CandidateSource::for_kernel(const manifest::Kernel& kernel, const tuning::Sizes& sizes,
                                       size_t most) const {
  const auto found = bodies_.find(kernel.name);
  if (found == bodies_.end()) throw InputError("graph.ir has no function {}", kernel.name);
  const Function& body = *found->second;
  const SizeBindings bindings = bind_by_name(body, sizes);
  const std::vector<std::string> names = candidate_schedules(body, options_, bindings, gpu_);
  if (names.empty()) return {};

  kernel::Emitted own = emit_cuda(body, kernel.nodes, options_);
  if (const auto lines = first_difference_in_code(map_file(artifact_ / kernel.source).text(),
                                                  source_file(kernel.source, {{&own}}).text)) {
    throw InputError(
        "{} has `{}` where this version of graphc writes `{}`; compile the model again",
        (artifact_ / kernel.source).string(), lines->first, lines->second);
  }
  const bool has_prologue = prologue_condition(body).evaluate(bindings) != 0;
  Candidates candidates;
  if (!has_prologue) candidates.plain_matmul = as_plain_matmul(body, own.read_operands, bindings);
  for (const Value result : body.results()) candidates.result_types.push_back(result.dtype());
  if (auto& matmul = candidates.plain_matmul) {
    matmul->tf32 = options_.tf32 && matmul->operand_type == DType::kF32 && kernel.tensor_cores;
  }
  for (const auto& node : body.nodes()) {
    const double whole = default_tolerance(to_string(precision_), node->type().dtype);
    candidates.tolerance = std::max(candidates.tolerance, kShareOfOneKernel * whole);
  }

  const auto& ladder = manifest::variants_for(own.kernel, gpu_.name);
  const auto launched = std::ranges::find_if(
      ladder, [&](const auto& variant) { return variant.condition.evaluate(bindings) != 0; });
  for (const std::string& name : names) {
    if (candidates.schedules.size() == most) break;
    if (name == launched->schedule) continue;
    CudaOptions options = options_;
    if (has_prologue) {
      options.forced_after_prologue = name;
    } else {
      options.forced = {{name}};
    }
    kernel::Emitted emitted = emit_cuda(body, kernel.nodes, options);
    const auto overflows = [&](Size limit) {
      return limit.evaluate(bindings) > kernel::kLargestNarrowIndex;
    };
    if (emitted.read_operands != own.read_operands ||
        std::ranges::any_of(emitted.index_limits, overflows))
      continue;
    emitted.kernel.name += "_" + content_hash(emitted.code + name).substr(0, 8);
    SourceFile source =
        source_file(fmt::format("kernels/{}.cu", emitted.kernel.name), {{&emitted}});
    candidates.schedules.push_back({std::move(emitted.kernel), std::move(source)});
  }
  return candidates;
}

}  // namespace graphc
