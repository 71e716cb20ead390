#include "codegen/cuda/ladder.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace graphc {
namespace {

constexpr size_t kMostRungs = 3;
constexpr double kLeastGain = 1.3;
constexpr int64_t kLargestSymbol = 1 << 24;

struct Ladder {
  std::vector<Rung> rungs;
  double cost = std::numeric_limits<double>::infinity();  // the sum of the logarithms

  size_t candidate_at(size_t sample) const {
    return std::ranges::lower_bound(rungs, sample, {}, &Rung::last_sample)->candidate;
  }
};

// Entry `end` of each list is the best ladder for the samples before `end`.
std::vector<Ladder> with_another_rung(const std::vector<Ladder>& shorter,
                                      const std::vector<std::vector<double>>& logarithms) {
  std::vector<Ladder> longer = shorter;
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

std::vector<Rung> choose_ladder(const std::vector<std::vector<double>>& costs) {
  std::vector<std::vector<double>> logarithms = costs;
  for (std::vector<double>& row : logarithms) {
    for (double& cost : row) cost = std::log(cost);
  }
  const size_t samples = costs[0].size();
  std::vector<Ladder> ladders(samples + 1);
  ladders[0].cost = 0;
  ladders = with_another_rung(ladders, logarithms);
  Ladder chosen = ladders.back();
  for (size_t rungs = 2; rungs <= kMostRungs; ++rungs) {
    ladders = with_another_rung(ladders, logarithms);
    for (size_t sample = 0; sample < samples; ++sample) {
      if (costs[chosen.candidate_at(sample)][sample] >
          kLeastGain * costs[ladders.back().candidate_at(sample)][sample]) {
        chosen = ladders.back();
        break;
      }
    }
  }
  return chosen.rungs;
}

}  // namespace graphc
