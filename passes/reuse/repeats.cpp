#include "passes/reuse/repeats.h"

#include <algorithm>
#include <unordered_set>

namespace graphc {
namespace {

constexpr size_t kHashBase = 0x9e3779b97f4a7c15u;
// A block is found if some label occurs at most this often in it.
constexpr int kNextOccurrences = 4;
constexpr int kMostPhases = 64;

struct Match {
  int start;
  int distance;
  int length;
};

}  // namespace

RepeatFinder::RepeatFinder(std::vector<int> labels)
    : labels_(std::move(labels)), prefix_hashes_{0}, powers_{1} {
  for (int position = 0; position < std::ssize(labels_); ++position) {
    const auto label = static_cast<size_t>(labels_[position]);
    positions_.resize(std::max(positions_.size(), label + 1));
    positions_[label].push_back(position);
    prefix_hashes_.push_back(prefix_hashes_.back() * kHashBase + label + 1);
    powers_.push_back(powers_.back() * kHashBase);
  }
}

size_t RepeatFinder::hash(Stretch stretch) const {
  return prefix_hashes_[stretch.start + stretch.length] -
         prefix_hashes_[stretch.start] * powers_[stretch.length];
}

int RepeatFinder::match_length(int first, int second) const {
  const auto end = std::mismatch(labels_.begin() + second, labels_.end(), labels_.begin() + first);
  return static_cast<int>(end.first - labels_.begin()) - second;
}

std::vector<Stretch> RepeatFinder::propose() const {
  std::vector<Match> matches;
  for (const std::vector<int>& positions : positions_) {
    const auto count = static_cast<int>(positions.size());
    for (int which = 0; which < count; ++which) {
      for (int next = which + 1; next < std::min(count, which + 1 + kNextOccurrences); ++next) {
        const int first = positions[which];
        const int second = positions[next];
        if (first > 0 && labels_[first - 1] == labels_[second - 1]) continue;  // part of another
        const Match match{first, second - first, match_length(first, second)};
        if (match.length > 1 || match.distance == 1) matches.push_back(match);
      }
    }
  }
  std::stable_sort(matches.begin(), matches.end(),
                   [](const Match& a, const Match& b) { return a.length > b.length; });

  std::vector<Stretch> stretches;
  std::unordered_set<size_t> seen;
  for (const Match& match : matches) {
    const int length = std::min(match.length, match.distance);
    const int phases = std::min({match.length - length + 1, length, kMostPhases});
    for (int phase = 0; phase < phases; ++phase) {
      const Stretch stretch{match.start + phase, length};
      if (seen.insert(hash(stretch)).second) stretches.push_back(stretch);
    }
  }
  return stretches;
}

std::vector<int> RepeatFinder::occurrences(Stretch stretch) const {
  const auto begin = labels_.begin() + stretch.start;
  const auto rarest = std::min_element(begin, begin + stretch.length, [&](int a, int b) {
    return positions_[a].size() < positions_[b].size();
  });
  std::vector<int> starts;
  for (const int position : positions_[*rarest]) {
    const int start = position - static_cast<int>(rarest - begin);
    if (start >= 0 && start + stretch.length <= std::ssize(labels_) &&
        hash({start, stretch.length}) == hash(stretch)) {
      starts.push_back(start);
    }
  }
  return starts;
}

}  // namespace graphc
