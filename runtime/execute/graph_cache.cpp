#include "runtime/execute/graph_cache.h"

#include "core/support/hash.h"

namespace graphc {
namespace {

constexpr size_t kMaxGraphs = 256;
constexpr int kFreeBuilds = 4;

size_t hash_of(const Operations& operations) {
  size_t hash = 0;
  for (const Operation& operation : operations) {
    hash = hash_combine(hash, operation.kind, operation.instruction, operation.variant,
                        operation.blocks);
    for (const MemoryRegion& region : operation.regions) {
      hash = hash_combine(hash, region.address, region.bytes);
    }
    for (const int64_t size : operation.sizes) hash = hash_combine(hash, size);
  }
  return hash;
}

}  // namespace

void GraphCache::attach_graph(RunStage& stage, History& history, Executor& executor) {
  if (!executor.wants_graph(stage)) return;
  const size_t hash = hash_of(stage.device);
  if (const auto found = by_hash_.find(hash); found != by_hash_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    if (found->second->operations == stage.device) stage.graph = found->second->graph;
    return;
  }

  Misses& misses = history[stage.end];
  const bool has_settled = std::exchange(misses.latest, hash) == hash;
  if (misses.count == kFreeBuilds && !has_settled) return;
  misses.count = std::min(misses.count + 1, kFreeBuilds);

  stage.graph = executor.build_graph(stage.device);
  entries_.push_front({hash, stage.device, stage.graph});
  by_hash_[hash] = entries_.begin();
  if (entries_.size() > kMaxGraphs) {
    by_hash_.erase(entries_.back().hash);
    entries_.pop_back();
  }
}

void GraphCache::clear() {
  by_hash_.clear();
  entries_.clear();
}

}  // namespace graphc
