#include "ir/graph.h"

#include <algorithm>
#include <iterator>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/kernel_description.h"

namespace graphc {
namespace {

// No product of some of the fixed sizes may overflow, so a size of 0 counts as 1.
void check_type(const Type& type) {
  limits::kRank.check(type.rank());
  int64_t bytes = byte_width(type.dtype);
  for (const Size size : type.shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size.constant().value_or(1), 1), &bytes)) {
      throw InputError("the bytes of {} do not fit in 64 bits", type.to_string());
    }
  }
}

}  // namespace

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
  limits::kPrimitives.check(nodes_.size() + 1);
  for (const Type& type : node.types) check_type(type);
  node.id = static_cast<int>(nodes_.size());
  Node& added = *nodes_.emplace_back(std::make_unique<Node>(std::move(node)));
  if (added.op == Op::kParameter) {
    std::get<attr::Parameter>(added.attributes).position = static_cast<int>(parameters_.size());
    parameters_.push_back(added.value());
  }
  return added;
}

void Function::describe(KernelDescription description) {
  description_ = std::make_shared<KernelDescription>(std::move(description));
}

void Function::add_origins(const Node& node, const Origins& origins) {
  merge_into(nodes_[node.id]->origins, origins);
}

}  // namespace graphc
