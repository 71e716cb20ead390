#include "runtime/sim/machine/knowledge.h"

namespace graphc::sim {

// Of an immutable Patricia tree.
struct Knowledge::Node {
  uint64_t prefix;  // a leaf's key, or the bits above `bit` that the keys below share
  uint64_t bit;     // on which the children differ; 0 for a leaf
  Time time;
  std::shared_ptr<const Node> children[2];
};

namespace {

using Node = Knowledge::Node;
using Tree = std::shared_ptr<const Node>;

// A block's keys: its threads, then its warps, then itself.
constexpr int kFirstWarpSlot = kLanes * kLanes;
constexpr int kBlockSlot = 2 * kFirstWarpSlot - 1;

uint64_t key_of(uint64_t block, int slot) {
  return block * (kBlockSlot + 1) + slot;
}

uint64_t bits_above(uint64_t key, uint64_t bit) {
  return key & ~(2 * bit - 1);
}

bool encloses(const Node& outer, const Node& inner) {
  return outer.bit > inner.bit && bits_above(inner.prefix, outer.bit) == outer.prefix;
}

Tree branch(uint64_t key, uint64_t bit, Tree low, Tree high) {
  return std::make_shared<Node>(
      Node{bits_above(key, bit), bit, 0, {std::move(low), std::move(high)}});
}

Tree with_children(const Tree& tree, Tree low, Tree high) {
  if (low == tree->children[0] && high == tree->children[1]) return tree;
  return branch(tree->prefix, tree->bit, std::move(low), std::move(high));
}

// Returns `a` itself if `b` adds nothing.
Tree merge(const Tree& a, const Tree& b) {
  if (b == nullptr || a == b) return a;
  if (a == nullptr) return b;
  if (a->bit == b->bit && a->prefix == b->prefix) {
    if (a->bit == 0) return a->time >= b->time ? a : b;
    Tree low = merge(a->children[0], b->children[0]);
    Tree high = merge(a->children[1], b->children[1]);
    const bool gains = low != a->children[0] || high != a->children[1];
    return gains ? with_children(b, std::move(low), std::move(high)) : a;
  }
  if (encloses(*b, *a)) return merge(b, a);
  if (encloses(*a, *b)) {
    const auto& [low, high] = a->children;
    return (b->prefix & a->bit) == 0 ? with_children(a, merge(low, b), high)
                                     : with_children(a, low, merge(high, b));
  }
  const uint64_t bit = std::bit_floor(a->prefix ^ b->prefix);
  return (a->prefix & bit) == 0 ? branch(a->prefix, bit, a, b) : branch(a->prefix, bit, b, a);
}

}  // namespace

Knowledge Knowledge::of(uint64_t key, Time time) {
  Knowledge knowledge;
  knowledge.root_ = std::make_shared<Node>(Node{key, 0, time, {}});
  return knowledge;
}

Knowledge Knowledge::of_thread(uint64_t block, int thread, Time time) {
  return of(key_of(block, thread), time);
}

Knowledge Knowledge::of_warp(uint64_t block, int warp, Time time) {
  return of(key_of(block, kFirstWarpSlot + warp), time);
}

Knowledge Knowledge::of_block(uint64_t block, Time time) {
  return of(key_of(block, kBlockSlot), time);
}

Time Knowledge::at(uint64_t key) const {
  const Node* node = root_.get();
  while (node->bit != 0) node = node->children[(key & node->bit) != 0].get();
  return node->prefix == key ? node->time : 0;
}

bool Knowledge::covers(uint64_t block, int thread, Time time) const {
  return !empty() && (time < at(key_of(block, kBlockSlot)) ||
                      time < at(key_of(block, kFirstWarpSlot + thread / kLanes)) ||
                      time < at(key_of(block, thread)));
}

void Knowledge::join(const Knowledge& other) {
  root_ = merge(root_, other.root_);
}

}  // namespace graphc::sim
