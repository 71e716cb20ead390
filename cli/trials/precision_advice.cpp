#include "cli/trials/precision_advice.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/support/patterns.h"
#include "core/support/terminal.h"
#include "core/tensor/compare.h"
#include "ir/eval/evaluator.h"
#include "ir/nesting.h"

namespace graphc::cli {
namespace {

using Names = std::vector<std::string>;

struct Product {
  std::string name;
  double error = 0;
};

bool is_f32_product(const Node& node) {
  return node.kind() == OpKind::kContraction && node.operands[0].dtype() == DType::kF32;
}

// A later product also stands for what was folded into it, such as a bias or a norm.
std::set<int> sources_of_products(const Module& module) {
  std::set<int> sources;
  for (const Function* function : callees_first(*module.main)) {
    for (const auto& node : function->nodes()) {
      if (is_f32_product(*node)) sources.insert(node->origins.begin(), node->origins.end());
    }
  }
  return sources;
}

// The worst first. Each is given exact operands, so one overflow does not hide the next.
std::vector<Product> rank_products(const PrecisionProblem& problem) {
  const std::set<int> sources = sources_of_products(problem.imported);
  std::map<std::string, double> errors;
  const auto study = [&](const Node& node, std::span<const Tensor> operands, const Tensor& exact,
                         SizeBindings sizes) {
    if (!is_f32_product(node)) return;
    std::vector<Tensor> rounded;
    for (const Tensor& x : operands) rounded.push_back(cast(cast(x, problem.narrow), x.dtype()));
    const double error =
        compare_tensors(evaluate(node, rounded, sizes).front(), exact, problem.tolerance).error;
    for (const int origin : node.origins) {
      if (!sources.contains(origin)) continue;
      double& worst = errors[problem.imported.sources[origin].name];
      worst = std::max(worst, error);
    }
  };
  evaluate(*problem.unlowered.main, problem.arguments, {}, study);
  std::vector<Product> products;
  products.reserve(errors.size());
  for (const auto& [name, error] : errors) products.push_back({name, error});
  std::ranges::stable_sort(products, std::greater(), &Product::error);
  return products;
}

// What cannot be printed, or would be taken for the option's own syntax, matches as `?`.
std::string as_entry(std::string name) {
  const bool is_printable = printable(name) == name;
  for (char& character : name) {
    const bool is_plain = character >= ' ' && character <= '~';
    if (character == ',' || character == '[' || (!is_printable && !is_plain)) character = '?';
  }
  if (name.starts_with('-')) name[0] = '?';
  return name;
}

// For the first `count` products. A pattern stands for the like nodes of several layers.
Names entries_for(const std::vector<Product>& products, size_t count) {
  constexpr int64_t kFewest = 3;
  const std::span<const Product> spared = std::span(products).first(count);
  const std::span<const Product> others = std::span(products).subspan(count);
  std::set<std::string> entries;
  for (const Product& product : spared) {
    const std::string entry = as_entry(product.name);
    const std::string pattern = with_any_numbers(entry);
    const auto matches = [&](const Product& one) { return matches_pattern(pattern, one.name); };
    const bool serves =
        entries.contains(pattern) || (std::ranges::none_of(others, matches) &&
                                      std::ranges::count_if(spared, matches) >= kFewest);
    entries.insert(serves ? pattern : entry);
  }
  return {entries.begin(), entries.end()};
}

}  // namespace

std::optional<Names> find_nodes_to_spare(const PrecisionProblem& problem,
                                         const PrecisionTrial& passes) {
  const std::vector<Product> products = rank_products(problem);
  const auto is_beyond = [&](const Product& product) { return product.error > problem.tolerance; };
  size_t count = std::max<size_t>(std::ranges::count_if(products, is_beyond), 1);
  for (size_t tried = 0; tried < products.size(); count *= 2) {
    tried = std::min(count, products.size());
    Names entries = entries_for(products, tried);
    if (passes(entries)) return entries;
  }
  return std::nullopt;
}

}  // namespace graphc::cli
