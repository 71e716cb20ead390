#include "passes/reuse/blocks.h"

#include <algorithm>
#include <map>
#include <queue>
#include <tuple>

#include "core/support/error.h"
#include "core/support/names.h"
#include "ir/equality.h"
#include "passes/reuse/repeats.h"

namespace graphc {
namespace {

constexpr size_t kFewestSourceNodes = 4;

// Each step's label, followed for each operand by its place in the run and which result it is
// there, or by -1 if it is outside.
using Signature = std::vector<int>;

struct Candidate {
  int length = 0;
  std::vector<int> starts;
  int crossings = 0;  // values that come from outside, weights aside
  int order = 0;

  // Saves the most; then has the most calls; then cuts where the fewest values cross.
  auto rank() const {
    const auto calls = std::ssize(starts);
    return std::make_tuple((calls - 1) * length, calls, -crossings, -order);
  }
  bool operator<(const Candidate& other) const { return rank() < other.rank(); }
};

class BlockChooser {
 public:
  BlockChooser(const Function& function, const Module& module)
      : module_(module), places_(function.nodes().size(), -1) {
    for (const auto& node : function.nodes()) {
      if (node->kind() == OpKind::kLeaf) continue;
      places_[node->id] = static_cast<int>(choice_.steps.size());
      choice_.steps.push_back(node.get());
      labels_.push_back(label_of(*node));
    }
    taken_.resize(labels_.size());
  }

  BlockChoice run() {
    choose_marked();
    choose_discovered();
    return std::move(choice_);
  }

 private:
  static bool may_be_shared(const Node& node) {
    return node.op == Op::kFusion || node.op == Op::kView;
  }

  int label_of(const Node& node) {
    if (!may_be_shared(node)) return next_label_++;
    auto& similar = labelled_[hash_operation(node)];
    for (const auto& [other, label] : similar) {
      const bool same_operands =
          node.op != Op::kView || node.operands[0].type() == other->operands[0].type();
      if (same_operands && same_operation(node, *other)) return label;
    }
    return similar.emplace_back(&node, next_label_++).second;
  }

  Signature signature_of(int start, int length) const {
    Signature signature;
    for (int step = start; step < start + length; ++step) {
      signature.push_back(labels_[step]);
      for (const Value operand : choice_.steps[step]->operands) {
        signature.push_back(std::max(places_[operand.node->id] - start, -1));
        if (signature.back() >= 0) signature.push_back(operand.result);
      }
    }
    return signature;
  }

  bool is_available(int start, int length) const {
    const auto begin = taken_.begin() + start;
    return choice_.steps[start]->partition == choice_.steps[start + length - 1]->partition &&
           std::find(begin, begin + length, true) == begin + length;
  }

  void take(Block block) {
    for (const int start : block.starts) std::fill_n(taken_.begin() + start, block.length, true);
    block.name = names_.claim(block.name);
    choice_.blocks.push_back(std::move(block));
  }

  // A kernel belongs to the region that most of its source nodes are in.
  int region_of(const Node& node) const {
    if (!may_be_shared(node)) return -1;
    std::map<int, int> votes;
    for (const int source : node.origins) ++votes[module_.sources[source].region];
    const auto most = std::max_element(votes.begin(), votes.end(),
                                       [](auto& a, auto& b) { return a.second < b.second; });
    return most == votes.end() ? -1 : most->first;
  }

  void choose_marked() {
    if (module_.regions.empty()) return;
    std::vector<int> regions;
    for (const Node* step : choice_.steps) regions.push_back(region_of(*step));
    std::map<std::string, std::vector<Block>> variants;
    for (int start = 0, end = 0; start < std::ssize(regions); start = end) {
      const auto same_run = [&](int step) {
        return regions[step] == regions[start] &&
               choice_.steps[step]->partition == choice_.steps[start]->partition;
      };
      while (end < std::ssize(regions) && same_run(end)) ++end;
      if (regions[start] < 0) continue;
      const std::string& name = module_.regions[regions[start]].name;
      add_to_variant(variants[name], {snake_case(name, "region"), "", end - start, {start}});
    }
    for (auto& [name, blocks] : variants) {
      // A region that is called once, such as one around the whole model, may hold repeats.
      if (blocks.size() == 1 && blocks[0].starts.size() == 1) continue;
      std::stable_sort(blocks.begin(), blocks.end(),
                       [](auto& a, auto& b) { return a.starts.size() > b.starts.size(); });
      const Block first = blocks[0];
      for (Block& block : blocks) {
        block.note = block.starts == first.starts
                         ? "marked in the model"
                         : fmt::format("a variant of {}: {}", first.name, difference(block, first));
        take(block);
      }
    }
  }

  void add_to_variant(std::vector<Block>& variants, Block call) const {
    const Signature signature = signature_of(call.starts[0], call.length);
    for (Block& variant : variants) {
      if (variant.length != call.length ||
          signature_of(variant.starts[0], variant.length) != signature) {
        continue;
      }
      variant.starts.push_back(call.starts[0]);
      return;
    }
    variants.push_back(std::move(call));
  }

  std::string difference(const Block& block, const Block& other) const {
    for (int step = 0; step < std::min(block.length, other.length); ++step) {
      const Node& a = *choice_.steps[block.starts[0] + step];
      const Node& b = *choice_.steps[other.starts[0] + step];
      if (labels_[places_[a.id]] == labels_[places_[b.id]]) continue;
      if (a.device != b.device) return "it runs on the other device";
      if (a.operands.size() != b.operands.size() || a.origins.size() != b.origins.size()) {
        return "it fuses differently with its operands or neighbours";
      }
      for (size_t which = 0; which < a.operands.size(); ++which) {
        if (a.operands[which].type() == b.operands[which].type()) continue;
        return fmt::format("it reads {} in place of {}", a.operands[which].type().to_string(),
                           b.operands[which].type().to_string());
      }
      const std::string where = a.origins.empty() ? "" : module_.sources[a.origins.back()].name;
      return fmt::format("a layout, an attribute or a scalar differs at '{}'", where);
    }
    return block.length == other.length ? "its values are wired differently"
                                        : "it fuses differently with its operands or neighbours";
  }

  // The available occurrences with the most common wiring, none overlapping another.
  std::vector<int> equal_occurrences(const std::vector<int>& starts, int length) const {
    std::map<Signature, std::vector<int>> classes;
    int end = 0;
    for (const int start : starts) {
      if (start < end || !is_available(start, length)) continue;
      classes[signature_of(start, length)].push_back(start);
      end = start + length;
    }
    std::vector<int> best;
    for (auto& [signature, members] : classes) {
      if (members.size() > best.size()) best = std::move(members);
    }
    return best;
  }

  int count_crossings(int start, int length) const {
    std::vector<int> sources;
    for (int step = start; step < start + length; ++step) {
      for (const Value operand : choice_.steps[step]->operands) {
        const int place = places_[operand.node->id];
        if (place >= 0 && place < start) sources.push_back(place);
      }
    }
    std::sort(sources.begin(), sources.end());
    return static_cast<int>(std::unique(sources.begin(), sources.end()) - sources.begin());
  }

  void choose_discovered() {
    const RepeatFinder finder(labels_);
    std::priority_queue<Candidate> candidates;
    // Keeps the search linear on large graphs with no structure.
    int64_t budget = 64 * std::ssize(labels_) + 200'000;
    for (const Stretch stretch : finder.propose()) {
      const std::vector<int> occurrences = finder.occurrences(stretch);
      Candidate candidate{stretch.length, equal_occurrences(occurrences, stretch.length)};
      if (candidate.starts.size() >= 2) {
        candidate.crossings = count_crossings(candidate.starts.back(), candidate.length);
        candidate.order = static_cast<int>(candidates.size());
        candidates.push(std::move(candidate));
      }
      budget -= std::ssize(occurrences) * stretch.length;
      if (budget < 0) break;
    }
    while (!candidates.empty()) {
      Candidate best = candidates.top();
      candidates.pop();
      const size_t lost =
          std::erase_if(best.starts, [&](int start) { return !is_available(start, best.length); });
      if (best.starts.size() < 2) continue;
      if (lost > 0) {
        candidates.push(std::move(best));
      } else if (origins_of(choice_, best.starts.back(), best.length).size() >=
                 kFewestSourceNodes) {
        take({"block", "found from structure", best.length, std::move(best.starts)});
      }
    }
  }

  const Module& module_;
  BlockChoice choice_;
  std::vector<int> places_;  // each node's position among the steps, or -1
  std::vector<int> labels_;
  std::vector<bool> taken_;
  std::unordered_map<size_t, std::vector<std::pair<const Node*, int>>> labelled_;
  int next_label_ = 0;
  UniqueNames names_;
};

}  // namespace

BlockChoice choose_blocks(const Function& function, const Module& module) {
  return BlockChooser(function, module).run();
}

Origins origins_of(const BlockChoice& choice, int start, int length) {
  Origins origins;
  for (const Node* step : std::span(choice.steps).subspan(start, length)) {
    origins.insert(origins.end(), step->origins.begin(), step->origins.end());
  }
  std::sort(origins.begin(), origins.end());
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  return origins;
}

}  // namespace graphc
