#include "passes/pipeline.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "core/support/error.h"
#include "core/support/patterns.h"
#include "ir/rewrite.h"
#include "ir/verifier.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/merged_heads.h"
#include "passes/generation/carry_states.h"
#include "passes/generation/last_position.h"
#include "passes/lower/depthwise.h"
#include "passes/lower/legalize.h"
#include "passes/lower/line_totals.h"
#include "passes/lower/lower_precision.h"
#include "passes/lower/winograd.h"
#include "passes/partition/order.h"
#include "passes/partition/partition.h"
#include "passes/quantized/encode_weights.h"
#include "passes/quantized/integer_products.h"
#include "passes/quantized/requantize.h"
#include "passes/quantized/scaled_levels.h"
#include "passes/quantized/split_ranges.h"
#include "passes/reuse/reuse.h"
#include "passes/simplify/append_in_place.h"
#include "passes/simplify/choose_matrices.h"
#include "passes/simplify/common_subexpressions.h"
#include "passes/simplify/fold_constants.h"
#include "passes/simplify/hoist_scales.h"
#include "passes/simplify/refine_sizes.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/sink_views.h"
#include "passes/weights/enclose_weights.h"
#include "passes/weights/fold_norms.h"
#include "passes/weights/merge_gates.h"
#include "passes/weights/merge_siblings.h"
#include "passes/weights/pack_weights.h"
#include "passes/weights/pair_columns.h"

namespace graphc {
namespace {

constexpr std::array<std::string_view, 4> kPrecisionNames = {"fp32", "tf32", "fp16", "bf16"};

class Pipeline {
 public:
  Pipeline(Module& module, const PassOptions& options) : module_(module), options_(options) {}

  void run() {
    on_module("import", [] {});
    const bool narrows = options_.precision >= Precision::kFp16;
    std::vector<bool> spared;
    if (narrows) spared = sources_with_computed_matrices(module_);
    for (const std::string& output : options_.last) {
      on_module("last", [&] { keep_last_position(module_, output); });
    }
    on_module("sizes", [&] { module_.main = refine_sizes(module_.main); });
    if (!options_.carry.empty()) {
      on_module("carry",
                [&] { carry_states(module_, find_carried_pairs(module_, options_.carry)); });
    }
    on_functions("simplify", simplify);
    on_functions("cse", merge_common_subexpressions);
    if (has_any({Op::kWhile, Op::kFor})) {
      on_module("appends", [&] { module_.main = append_in_place(module_.main); });
    }
    if (has_any({Op::kGather}) && !is_disabled("fuse")) on_functions("experts", choose_matrices);
    if (has_any({Op::kView})) on_functions("layout", sink_views);
    if (has_any({Op::kConstant, Op::kIndex})) fold();
    if (has_any({Op::kIf, Op::kWhile, Op::kFor})) {
      on_module("enclose", [&] { module_.main = enclose_weights(*module_.main); });
      fold();
    }
    const bool is_quantized = has_levels(*module_.main);
    if (is_quantized) use_levels();
    if (has_any({Op::kConv})) on_functions("norms", fold_norms);
    if (has_any({Op::kMatMul})) {
      on_functions("scales", hoist_scales);
      on_functions("order", order_nodes);  // so that equal layers join their weights alike
      on_functions("gates", merge_gates);
      on_functions("siblings", merge_siblings);
      fold();
    }
    if (narrows) lower_to_16_bits(std::move(spared));
    const bool has_images = has_any({Op::kConv});
    if (has_images) {
      on_functions("winograd", prepare_winograd);
      on_functions("depthwise", prepare_depthwise);
    }
    if (has_any({Op::kConv, Op::kMatMul, Op::kScatter, Op::kConcat})) {
      on_functions("legalize", legalize);
      if (is_quantized) on_functions("encode", encode_weights);  // those of convolutions
    }
    // What the passes above did to weights, and did alike in several places.
    if (has_any({Op::kConstant})) {
      fold();
      on_functions("cse", merge_common_subexpressions);
      if (has_images && has_any({Op::kReduce})) on_functions("lines", total_by_lines);
      if (has_any({Op::kMatMul})) on_functions("pairs", pair_columns);
      on_functions("pack", pack_weights);
    }
    on_functions("order", order_nodes);
    on_module("partition", [&] { partition(module_); });
    if (options_.stage == Stage::kPartitioned) return;
    on_module("kernels", [&] {
      if (!is_disabled("fuse")) module_.main = place_merged_heads(module_.main);
      form_kernels(module_, {!is_disabled("fuse"), !is_disabled("attention"),
                             !is_disabled("prologues"), !is_disabled("chains")});
    });
    if (options_.stage == Stage::kFused) return;
    on_module("reuse", [&] { reuse_blocks(module_); });
  }

 private:
  bool is_disabled(std::string_view name) const {
    const std::vector<std::string>& disabled = options_.disabled;
    return std::find(disabled.begin(), disabled.end(), name) != disabled.end();
  }

  // Spares a large graph the passes that have nothing to do. Control flow may hold anything.
  bool has_any(std::initializer_list<Op> ops) const {
    const auto& nodes = module_.main->nodes();
    return std::any_of(nodes.begin(), nodes.end(), [&](const auto& node) {
      return std::find(ops.begin(), ops.end(), node->op) != ops.end() ||
             node->kind() == OpKind::kNested;
    });
  }

  void fold() {
    on_functions("fold",
                 [&](const Function& function) { return fold_constants(function, model_bytes_); });
  }

  void use_levels() {
    on_functions("levels", [&](const Function& function) {
      return shorten_requantization(*multiply_levels(function, module_.sources));
    });
    if (has_any({Op::kReduce})) on_functions("ranges", split_ranges);
    on_functions("encode", encode_weights);
    on_functions("cse", merge_common_subexpressions);
  }

  void lower_to_16_bits(std::vector<bool> spared) {
    for (const std::string& wanted : options_.keep_fp32) {
      bool found = false;
      for (size_t source = 0; source < spared.size(); ++source) {
        const SourceNode& node = module_.sources[source];
        if (matches_pattern(wanted, node.name) || matches_pattern(wanted, node.op)) {
          found = spared[source] = true;
        }
      }
      if (!found) throw InputError("--keep-fp32: no node or operator is called '{}'", wanted);
    }
    const DType narrow = options_.precision == Precision::kFp16 ? DType::kF16 : DType::kBF16;
    on_functions("precision", [&](const Function& function) {
      return lower_precision(function, narrow, spared);
    });
  }

  void on_functions(std::string_view name, const FunctionPass& pass) {
    on_module(name, [&] { module_.main = transform_nested(module_.main, pass); });
  }

  void on_module(std::string_view name, const std::function<void()>& pass) {
    if (is_disabled(name)) return;
    const auto start = std::chrono::steady_clock::now();
    try {
      pass();
      if (module_.main != verified_.lock()) verify(module_);
      verified_ = module_.main;
    } catch (InternalError& error) {
      error.add_context(fmt::format("in the pass '{}'", name));
      throw;
    }
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (options_.observer) options_.observer(name, module_, taken.count());
  }

  Module& module_;
  const PassOptions& options_;
  int64_t model_bytes_ = weight_bytes(*module_.main);
  std::weak_ptr<const Function> verified_;
};

}  // namespace

std::string_view to_string(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

std::optional<Precision> parse_precision(std::string_view name) {
  const auto* found = std::find(kPrecisionNames.begin(), kPrecisionNames.end(), name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

std::vector<std::string_view> optional_passes() {
  return {"sizes",     "simplify",  "cse",       "appends", "experts", "layout", "fold",
          "enclose",   "levels",    "ranges",    "encode",  "norms",   "scales", "gates",
          "siblings",  "winograd",  "depthwise", "lines",   "pairs",   "pack",   "fuse",
          "attention", "prologues", "chains",    "reuse"};
}

void run_passes(Module& module, const PassOptions& options) {
  const std::vector<std::string_view> optional = optional_passes();
  for (const std::string& name : options.disabled) {
    if (std::find(optional.begin(), optional.end(), name) != optional.end()) continue;
    std::string choices;
    for (const std::string_view choice : optional) choices += fmt::format(" {}", choice);
    throw InputError("--disable: '{}' is not one of the optional passes:{}", name, choices);
  }
  Pipeline(module, options).run();
}

}  // namespace graphc
