#include "runtime/triton/sequences.h"

#include <algorithm>

#include "runtime/triton/errors.h"

namespace graphc::triton {
namespace {

// Time enough for the server to hand over a request that it has.
constexpr std::chrono::milliseconds kHandover(250);

}  // namespace

Sequences::Sequences(SequenceLimits limits, std::function<api::Session()> make_session,
                     InstanceMetrics& metrics)
    : limits_(limits),
      make_session_(std::move(make_session)),
      metrics_(metrics),
      watcher_([this](const std::stop_token& stop) { watch(stop); }) {}

int64_t Sequences::bytes_held(GraphcMemory memory, const Sequence* except) const {
  int64_t bytes = 0;
  for (const auto& entry : sequences_) {
    if (&entry.second != except) bytes += entry.second.session.memory(memory);
  }
  return bytes;
}

// Triton keeps the live ones within its slots. It has dropped the rest, without saying which.
void Sequences::make_room_for_one() {
  if (sequences_.size() < 2 * limits_.slots) return;
  const auto oldest = std::min_element(
      sequences_.begin(), sequences_.end(),
      [](const auto& one, const auto& other) { return one.second.used < other.second.used; });
  if (Clock::now() - oldest->second.used < limits_.idle) {
    throw ServingError(ErrorCode::kUnavailable,
                       "{} sequences hold states, cancelled ones among them; start this one again "
                       "when those have timed out",
                       sequences_.size());
  }
  sequences_.erase(oldest);
  metrics_.timeouts.add(1);
}

Sequences::Sequence& Sequences::sequence_for(const Request::Step& step) {
  if (step.starts) {
    sequences_.erase(step.sequence);
    make_room_for_one();
    return sequences_.emplace(step.sequence, Sequence{make_session_()}).first->second;
  }
  const auto found = sequences_.find(step.sequence);
  if (found != sequences_.end()) return found->second;
  refuse(
      "sequence {} has no states: it timed out, its start was refused, or a step's outputs could "
      "not be delivered. Start it again",
      step.sequence);
}

void Sequences::step(const Request::Step& step, const Work& work) {
  const std::lock_guard lock(mutex_);
  try {
    Sequence& sequence = sequence_for(step);
    try {
      const int64_t others =
          bytes_held(GRAPHC_MEMORY_HOST, &sequence) + bytes_held(GRAPHC_MEMORY_DEVICE, &sequence);
      sequence.session.set_memory_limit(std::max<int64_t>(limits_.bytes - others, 0));
    } catch (const api::Failure&) {
      sequences_.erase(step.sequence);  // only a new one can be over the limit
      throw;
    }
    if (!work(sequence.session)) sequences_.erase(step.sequence);
  } catch (const api::Failure& failure) {
    finish(step);
    if (failure.status() != GRAPHC_ENVIRONMENT) throw;
    throw ServingError(ErrorCode::kUnavailable,
                       "{}. The sequences of an instance share the {} MiB that the parameter "
                       "`sequence_memory_mib` gives them",
                       failure.what(), limits_.bytes >> 20);
  } catch (...) {
    finish(step);
    throw;
  }
  finish(step);
}

void Sequences::finish(const Request::Step& step) {
  ++steps_;
  latest_step_ = Clock::now();
  if (step.ends) sequences_.erase(step.sequence);
  if (const auto found = sequences_.find(step.sequence); found != sequences_.end()) {
    found->second.used = latest_step_;
    found->second.overdue_at.reset();
  }
  free_those_timed_out();
}

// A step that came in time may still wait behind one of each other slot. It cannot once that many
// have run, or once the instance has had nothing to do.
bool Sequences::has_timed_out(Sequence& sequence, Clock::time_point now) const {
  if (now - sequence.used < limits_.idle + kHandover) return false;
  if (!sequence.overdue_at) sequence.overdue_at = steps_;
  return steps_ - *sequence.overdue_at > limits_.slots ||
         now - latest_step_ > limits_.queue_delay + kHandover;
}

void Sequences::free_those_timed_out() {
  const Clock::time_point now = Clock::now();
  for (auto entry = sequences_.begin(); entry != sequences_.end();) {
    const bool goes = has_timed_out(entry->second, now);
    metrics_.timeouts.add(goes ? 1 : 0);
    entry = goes ? sequences_.erase(entry) : std::next(entry);
  }
  metrics_.sequences.set(std::ssize(sequences_));
  for (const GraphcMemory memory : {GRAPHC_MEMORY_HOST, GRAPHC_MEMORY_DEVICE}) {
    metrics_.memory[memory].set(bytes_held(memory));
  }
}

void Sequences::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stopping_.wait_for(lock, stop, kHandover, [&] { return stop.stop_requested(); })) {
    free_those_timed_out();
  }
}

}  // namespace graphc::triton
