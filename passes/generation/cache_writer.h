// Builds a function again with its caches in buffers that have room to spare. A value that holds a
// cache and more becomes a view of the buffer, and only what it adds is stored.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/builder/builder.h"

namespace graphc {

struct Cache {
  std::string name;
  Shape shape;    // of the part in use
  Type buffer;    // the same, with the capacity along `axis`
  int axis = -1;  // along which it may be extended
};

// Where the elements of a value lie in a cache.
struct CacheWindow {
  std::vector<int> axes;  // the cache's axis for each of the value's, or -1 for one of length 1
  Shape offset;           // along each of the cache's
};

// The values on the way from a cache to its next value. Each holds all of the past that its window
// covers, where that already is.
using CacheTrail = std::unordered_map<Value, CacheWindow>;

// None unless `next` is made of `past` by appending, padding with zeros and scattering, with any
// transposes between, or is a stack of such parts.
std::optional<CacheTrail> trace_cache(const Cache& cache, Value past, Value next);

class CacheWriter {
 public:
  explicit CacheWriter(const Function& function);

  Builder& builder() { return b_; }

  // The new function's parameters, in order. A cache's `past` may be none, and its trail empty.
  void add_parameter(Value old);
  size_t add_cache(const Cache& cache, Value past, const CacheTrail& trail);

  // Copies the live nodes. `rule` has the first try at each, and gives the node that replaces it.
  void copy_nodes(const std::function<const Node*(const Node&)>& rule);
  // The new function's value for an old one.
  Value read(Value old);

  Value buffer(size_t cache) const { return caches_[cache].versions.back(); }
  // Something else has written anywhere in the cache. The old value `next`, of `shape`, is now all
  // of it.
  void overwrite(size_t cache, Value buffer, Value next, const Shape& shape);
  // Stores `value` as the whole of the cache.
  void restart(size_t cache, Value value);
  // The symbols in the shapes of what has been stored.
  const std::vector<Size>& step_symbols(size_t cache) const { return caches_[cache].step_symbols; }

 private:
  struct Buffered {
    Cache cache;
    // Appending changes nothing that an earlier view shows, so it updates the last of these, and
    // those views keep no older buffer alive. Any other write adds one.
    std::vector<Value> versions;
    std::vector<Size> step_symbols;
  };
  struct Resident {
    size_t cache;
    CacheWindow window;
    size_t version = 0;
    Shape shape;  // if not empty, the value's shape is equal to this one when the model runs
  };

  void store(const Node& node, Resident& resident);
  void append(Buffered& to, Value piece, const CacheWindow& window);
  void scatter(Buffered& to, const Node& node);
  void require_room(const Cache& cache, Size length);

  const Function& function_;
  Builder b_;
  std::vector<Buffered> caches_;
  std::unordered_map<Value, Resident> residents_;
  std::vector<Value> copies_;  // each old node's first result; none for a view of a resident
};

}  // namespace graphc
