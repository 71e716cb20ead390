#include "codegen/program/buffers.h"

#include <fmt/core.h>

namespace graphc {

using manifest::Storage;

int Buffers::add(std::string name, Storage storage, int index, Device device, Size bytes) {
  list_.push_back({std::move(name), storage, index, device, bytes});
  return static_cast<int>(list_.size()) - 1;
}

int Buffers::add_local(Device device, Size bytes) {
  return add(fmt::format("t{}", locals_++), Storage::kLocal, 0, device, bytes);
}

int Buffers::for_leaf(const Node& leaf, Device device) {
  const bool is_weight = leaf.op == Op::kConstant;
  const int index = is_weight ? 0 : leaf.get<attr::Parameter>().position;
  const std::string& name =
      is_weight ? catalog_.weight_for(leaf.get<attr::Constant>()) : module_.inputs.at(index).name;
  const auto [entry, is_new] = leaves_.try_emplace({is_weight, name, device});
  if (is_new) {
    entry->second = add(name, is_weight ? Storage::kWeight : Storage::kInput, index, device,
                        leaf.type().bytes());
  }
  return entry->second;
}

int Buffers::add_resizable(Device device, int number) {
  const int buffer = add_local(device, Size::symbol(fmt::format("resizable{}_bytes", number)));
  resizable_.insert(buffer);
  return buffer;
}

}  // namespace graphc
