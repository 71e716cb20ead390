#include "codegen/cuda/ladder.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graphc {
namespace {

constexpr size_t kMostRungs = 3;
constexpr int64_t kLargestSymbol = 1 << 24;

struct Partial {
  std::vector<Rung> rungs;
  double cost = std::numeric_limits<double>::infinity();  // the sum of the logarithms
};

size_t candidate_at(const std::vector<Rung>& rungs, size_t sample) {
  return std::ranges::lower_bound(rungs, sample, {}, &Rung::last_sample)->candidate;
}

// Entry `end` of each list is the best ladder for the samples before `end`.
std::vector<Partial> with_another_rung(const std::vector<Partial>& shorter,
                                       const std::vector<std::vector<double>>& logarithms) {
  std::vector<Partial> longer = shorter;
  for (size_t end = 1; end < longer.size(); ++end) {
    for (size_t candidate = 0; candidate < logarithms.size(); ++candidate) {
      double cost = 0;
      for (size_t first = end; first-- > 0;) {
        cost += logarithms[candidate][first];
        if (shorter[first].cost + cost >= longer[end].cost) continue;
        longer[end] = {shorter[first].rungs, shorter[first].cost + cost};
        longer[end].rungs.push_back({candidate, end - 1});
      }
    }
  }
  return longer;
}

}  // namespace

std::vector<SizeBindings> growing_sizes(std::span<const Size> sizes,
                                        const std::function<bool(const SizeBindings&)>& is_enough) {
  std::vector<Size> symbols;
  SizeBindings values;
  for (const Size size : sizes) {
    for (const Size symbol : size.symbols()) {
      const int64_t least = std::clamp<int64_t>(1, symbol.range().min, symbol.range().max);
      if (values.emplace(symbol, least).second) symbols.push_back(symbol);
    }
  }
  std::vector<SizeBindings> samples = {values};
  while (!is_enough(values)) {
    std::erase_if(symbols, [&](Size symbol) {
      return values[symbol] < 1 || values[symbol] >= std::min(symbol.range().max, kLargestSymbol);
    });
    if (symbols.empty()) break;
    const Size smallest =
        std::ranges::min(symbols, {}, [&](Size symbol) { return values[symbol]; });
    values[smallest] = std::min(2 * values[smallest], smallest.range().max);
    samples.push_back(values);
  }
  return samples;
}

std::vector<Ladder> best_ladders(const std::vector<std::vector<double>>& costs) {
  std::vector<std::vector<double>> logarithms = costs;
  for (std::vector<double>& row : logarithms) {
    for (double& cost : row) cost = std::log(cost);
    row[0] *= 2;  // latency matters most at the smallest sizes
  }
  const size_t samples = costs[0].size();
  std::vector<Partial> partials(samples + 1);
  partials[0].cost = 0;
  std::vector<Ladder> ladders;
  while (ladders.size() < kMostRungs) {
    partials = with_another_rung(partials, logarithms);
    Ladder ladder{partials.back().rungs};
    if (!ladders.empty()) {
      double peak = 1;
      for (size_t sample = 0; sample < samples; ++sample) {
        peak = std::max(peak, costs[candidate_at(ladders.back().rungs, sample)][sample] /
                                  costs[candidate_at(ladder.rungs, sample)][sample]);
      }
      ladder.gain = std::min(peak, ladders.back().gain);
    }
    ladders.push_back(std::move(ladder));
  }
  return ladders;
}

}  // namespace graphc
