#include "ir/graph.h"

#include <algorithm>
#include <iterator>

#include "core/error.h"

namespace graphc {

std::string Type::to_string() const {
  return std::string(graphc::to_string(dtype)) + graphc::to_string(shape);
}

Size Value::size(int axis) const {
  const int position = axis < 0 ? axis + rank() : axis;
  if (position < 0 || position >= rank()) {
    throw InputError("a tensor of type {} has no axis {}", type().to_string(), axis);
  }
  return shape()[position];
}

void merge_into(Origins& origins, const Origins& more) {
  if (more.empty() || origins == more) return;
  if (origins.empty() || origins.back() < more.front()) {
    origins.insert(origins.end(), more.begin(), more.end());
    return;
  }
  Origins merged;
  std::set_union(origins.begin(), origins.end(), more.begin(), more.end(),
                 std::back_inserter(merged));
  origins = std::move(merged);
}

const Node& Function::append(Node node) {
  node.id = static_cast<int>(nodes_.size());
  Node& added = *nodes_.emplace_back(std::make_unique<Node>(std::move(node)));
  if (added.op == Op::kParameter) {
    std::get<attr::Parameter>(added.attributes).position = static_cast<int>(parameters_.size());
    parameters_.push_back(added.value());
  }
  return added;
}

void Function::add_origins(const Node& node, const Origins& origins) {
  merge_into(nodes_[node.id]->origins, origins);
}

}  // namespace graphc
