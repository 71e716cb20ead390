// The buffers of one manifest function. Branches and loops share their function's.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_set>

#include "codegen/program/catalog.h"
#include "core/artifact/manifest.h"
#include "ir/graph.h"

namespace graphc {

class Buffers {
 public:
  Buffers(const Module& module, Catalog& catalog, manifest::Function& function)
      : module_(module), catalog_(catalog), list_(function.buffers) {}

  const manifest::Buffer& operator[](int buffer) const { return list_[buffer]; }

  int add(std::string name, manifest::Storage storage, int index, Device device, Size bytes);
  int add_local(Device device, Size bytes);
  // Weights and inputs are readable on either device.
  int for_leaf(const Node& leaf, Device device);

  // A local whose size is a symbol of its own, to be bound before each write. The runtime keeps
  // what it holds when it grows. `number` must be new to the program.
  int add_resizable(Device device, int number);
  bool is_resizable(int buffer) const { return resizable_.contains(buffer); }

 private:
  const Module& module_;
  Catalog& catalog_;
  std::vector<manifest::Buffer>& list_;
  std::map<std::tuple<bool, std::string, Device>, int> leaves_;
  std::unordered_set<int> resizable_;
  int locals_ = 0;
};

}  // namespace graphc
