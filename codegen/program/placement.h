// Which buffer holds each value of one function, branch or loop body. A value is made where it is
// wanted if that is free by then, and is copied there otherwise.
#pragma once

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/program/buffers.h"
#include "codegen/program/lifetimes.h"
#include "ir/dependencies.h"

namespace graphc {

class Placement {
 public:
  // `resizables` counts the resizable buffers of the whole program.
  Placement(Buffers& buffers, const Function& body, manifest::Steps& steps, int& resizables)
      : buffers_(buffers), body_(body), lifetimes_(body), steps_(steps), resizables_(resizables) {}

  const Lifetimes& lifetimes() const { return lifetimes_; }

  void bind(size_t parameter, int buffer, bool writable) {
    place(body_.parameters()[parameter], buffer);
    if (writable) writable_.insert(buffer);
  }

  void deliver(size_t result, int buffer) {
    deliveries_.emplace_back(body_.results()[result], buffer);
    const Value owner = lifetimes_.owner(body_.results()[result]);
    destinations_[owner].push_back(buffer);
    const Value first = lifetimes_.first_version(owner);
    if (first != owner) destinations_[first].push_back(buffer);
  }

  // Copies the results that are not in their places yet, as if all at once.
  void finish() {
    std::vector<manifest::Copy> copies;
    for (const auto& [value, to] : deliveries_) {
      const int from = buffer_of(value, buffers_[to].device);
      if (from != to) copies.push_back({from, to, value.type().bytes()});
    }
    std::unordered_set<int> overwritten;
    for (const manifest::Copy& copy : copies) overwritten.insert(copy.to);
    for (manifest::Copy& copy : copies) {
      if (!overwritten.contains(copy.from)) continue;
      const int saved = buffers_.add_local(buffers_[copy.from].device, copy.bytes);
      add_copy({std::exchange(copy.from, saved), saved, copy.bytes});
    }
    for (const manifest::Copy& copy : copies) overwrite(copy);
  }

  int buffer_of(Value value, Device device) {
    const Value owner = lifetimes_.owner(value);
    if (owner.is(Op::kEmpty)) return buffers_.add_local(device, owner.type().bytes());
    const auto found = places_.find(owner);
    return found != places_.end() ? found->second : buffers_.for_leaf(*owner.node, device);
  }

 protected:
  void add_copy(const manifest::Copy& copy) {
    if (copy.bytes != 0) steps_.push_back({copy});
  }

  void resize(int buffer, Size bytes) {
    if (!buffers_.is_resizable(buffer)) return;
    steps_.push_back({manifest::Bind{{buffers_[buffer].bytes}, {bytes}}});
  }

  // Even an empty copy starts the life of a resizable buffer, which a loop must not do in each
  // turn.
  void overwrite(const manifest::Copy& copy) {
    if (!buffers_.is_resizable(copy.to)) return add_copy(copy);
    resize(copy.to, copy.bytes);
    steps_.push_back({copy});
  }

  int place(Value owner, int buffer) {
    latest_[buffer] = owner;
    busy_until_[buffer] = std::max(lifetimes_.last_reader(owner), owner.node->id);
    if (owner.is(Op::kParameter)) busy_until_[buffer] = lifetimes_.last_reader(owner);
    return places_[owner] = buffer;
  }

  // One of the value's destinations, if it is free by now, or else a new buffer.
  int allocate(Value value) {
    const Node& node = *value.node;
    for (const int buffer : destinations_[value]) {
      const auto busy = busy_until_.find(buffer);
      if (buffers_[buffer].device == node.device &&
          (busy == busy_until_.end() || busy->second < node.id)) {
        writable_.insert(buffer);
        resize(buffer, value.type().bytes());
        return place(value, buffer);
      }
    }
    const int buffer = buffers_.add_local(node.device, value.type().bytes());
    writable_.insert(buffer);
    return place(value, buffer);
  }

  // The resizable buffer of the operand that a result continues, if nothing lies after that.
  std::optional<int> continued_buffer(Value result) {
    const std::optional<int> operand = continued_operand(result);
    if (!operand) return std::nullopt;
    const auto found = places_.find(lifetimes_.owner(result.node->operands[*operand]));
    if (found == places_.end()) return std::nullopt;
    const int buffer = found->second;
    const bool is_usable = buffers_.is_resizable(buffer) && writable_.contains(buffer) &&
                           buffers_[buffer].device == result.node->device &&
                           latest_[buffer] == found->first;
    return is_usable ? std::optional(buffer) : std::nullopt;
  }

  // The buffer of a branch's or a loop's result, which has the type `inside` there.
  int nested_target(Value result, const Type& inside) {
    const Node& node = *result.node;
    if (const std::optional<int> buffer = continued_buffer(result)) {
      const auto is_there = [&](Value operand) {
        const auto found = places_.find(lifetimes_.owner(operand));
        return found != places_.end() && found->second == *buffer;
      };
      if (busy_until_[*buffer] == node.id && std::ranges::count_if(node.operands, is_there) == 1) {
        return place(result, *buffer);
      }
    }
    const auto sizes_it = [&](Size symbol) { return inside.bytes().mentions(symbol); };
    if (std::ranges::none_of(symbols_bound_by(node), sizes_it)) return allocate(result);
    const int buffer = buffers_.add_resizable(node.device, ++resizables_);
    writable_.insert(buffer);
    return place(result, buffer);
  }

  std::vector<int> operand_buffers(const Node& node) {
    std::vector<int> buffers;
    buffers.reserve(node.operands.size());
    for (const Value operand : node.operands) buffers.push_back(buffer_of(operand, node.device));
    return buffers;
  }

  std::vector<int> result_buffers(const Node& node) {
    std::vector<int> buffers;
    buffers.reserve(node.types.size());
    for (int result = 0; result < std::ssize(node.types); ++result) {
      buffers.push_back(allocate(node.value(result)));
    }
    return buffers;
  }

  // In place, it leaves the first operand as it is for that one's later readers.
  void append(const Node& node) {
    const std::vector<int> pieces = operand_buffers(node);
    const Size kept = node.operands[0].type().bytes();
    int target = 0;
    if (const std::optional<int> buffer = continued_buffer(node.value())) {
      const int busy = busy_until_[*buffer];
      target = place(node.value(), *buffer);
      busy_until_[target] = std::max(busy_until_[target], busy);
      resize(target, node.type().bytes());
    } else {
      target = allocate(node.value());
      add_copy({pieces[0], target, kept});
    }
    add_copy({pieces[1], target, node.operands[1].type().bytes(), kept});
  }

  // The buffer of a result that updates an operand, which holds that by the time the node runs.
  // `others` are the buffers that the node needs for anything else.
  int update_target(Value result, int operand, const std::vector<int>& others) {
    const Node& node = *result.node;
    if (node.operands[operand].is(Op::kEmpty)) return allocate(result);
    const int data = buffer_of(node.operands[operand], node.device);
    const std::vector<int>& wanted = destinations_[result];
    const bool in_place = writable_.contains(data) && busy_until_[data] == node.id &&
                          std::ranges::count(others, data) == 0 &&
                          (wanted.empty() || std::ranges::count(wanted, data) > 0);
    if (in_place) return place(result, data);
    const int target = allocate(result);
    add_copy({data, target, result.type().bytes()});
    return target;
  }

  // Branches update a state in place, if they are the last to read it.
  int branch_target(Value result, const std::vector<int>& operands) {
    for (const int buffer : destinations_[result]) {
      if (buffers_[buffer].storage == manifest::Storage::kState && writable_.contains(buffer) &&
          buffers_[buffer].device == result.node->device &&
          busy_until_[buffer] == result.node->id && std::ranges::count(operands, buffer) == 1) {
        return place(result, buffer);
      }
    }
    return nested_target(result, result.type());
  }

  Buffers& buffers_;
  const Function& body_;
  Lifetimes lifetimes_;
  manifest::Steps& steps_;

 private:
  int& resizables_;
  std::unordered_map<Value, int> places_;  // by owner
  std::unordered_map<Value, std::vector<int>> destinations_;
  std::vector<std::pair<Value, int>> deliveries_;
  std::unordered_map<int, int> busy_until_;  // the last node that needs a buffer's contents
  std::unordered_map<int, Value> latest_;    // the value that was last placed in a buffer
  std::unordered_set<int> writable_;
};

}  // namespace graphc
