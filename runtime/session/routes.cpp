#include "runtime/session/routes.h"

#include <algorithm>

#include "core/support/error.h"

namespace graphc {
namespace {

using Kind = Route::Kind;

// An output may share memory with an input, as in an update, but is then written only at the end.
bool overlaps_an_input(const FlatProgram& program, const std::vector<MemoryRegion>& given,
                       size_t port) {
  bool found = false;
  for (size_t other = 0; other < given.size(); ++other) {
    if (other == port || !conflict(given[port], given[other])) continue;
    if (given[other].written) {
      throw InputError("outputs {} and {} are bound to memory that overlaps",
                       port - program.input_count, other - program.input_count);
    }
    found = true;
  }
  return found;
}

Route best_route(const FlatProgram& program, const MemoryPlan& plan,
                 const std::vector<MemoryRegion>& given, size_t port, Device target, bool grows) {
  const MemoryRegion& memory = given[port];
  const bool overlaps = memory.written && overlaps_an_input(program, given, port);
  const int slot = program.ports[port].slot_on(target);
  // A graph holds the sizes of its copies and of the memory that it may touch.
  if (grows && slot >= 0 && target == Device::kCuda &&
      (memory.written || memory.device == target)) {
    return {Kind::kThroughArena, target};
  }
  if (slot < 0 || memory.device != target) return {};
  const int64_t bytes = plan.bytes[slot];  // -1 if only the run tells
  if (bytes > 0 && bytes <= memory.bytes && memory.address % kBufferAlignment == 0 && !overlaps) {
    return {Kind::kInPlace, target, memory.address};
  }
  return {target == Device::kCuda ? Kind::kThroughArena : Kind::kThroughHost, target};
}

}  // namespace

const Routes& Router::choose(const FlatProgram& program, const MemoryPlan& plan,
                             const std::vector<MemoryRegion>& given, Device target) {
  previous_ = direct_;
  if (given != given_) {
    Routes routes;
    routes.reserve(given.size());
    for (size_t port = 0; port < given.size(); ++port) {
      routes.push_back(
          best_route(program, plan, given, port, target, !grows_.empty() && grows_[port]));
    }
    direct_ = std::move(routes);
    given_ = given;
  }
  if (target == Device::kHost || std::ranges::count(placings_, direct_) != 0) return direct_;
  if (placings_.size() < kMostPlacings) return placings_.emplace_back(direct_);
  copy_what_moves();
  return chosen_;
}

void Router::copy_what_moves() {
  chosen_ = direct_;
  unrest_.resize(direct_.size());
  for (size_t port = 0; port < direct_.size(); ++port) {
    unrest_[port] = direct_[port] != previous_[port] ? kRunsToRest : std::max(unrest_[port] - 1, 0);
    if (unrest_[port] > 0 && direct_[port].kind == Kind::kInPlace) {
      chosen_[port] = {Kind::kThroughArena, Device::kCuda};
    }
  }
}

}  // namespace graphc
