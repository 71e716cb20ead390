// The states of one instance's sequences. Each sequence has a session, so a step copies no state
// and replays its own graph.
//
// Triton does not say when it drops a sequence that is idle or cancelled, so they are timed here
// too.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "runtime/triton/metrics.h"
#include "runtime/triton/request.h"
#include "runtime/triton/settings.h"

namespace graphc::triton {

class Sequences {
 public:
  // False if the states are no longer what the client takes them to be.
  using Work = std::function<bool(api::Session&)>;

  Sequences(SequenceLimits limits, std::function<api::Session()> make_session,
            InstanceMetrics& metrics);

  // Does `work` with the sequence's session. The step starts or ends it even if that throws, since
  // Triton takes it so.
  void step(const Request::Step& step, const Work& work);

 private:
  using Clock = std::chrono::steady_clock;
  struct Sequence {
    api::Session session;
    Clock::time_point used;
    std::optional<size_t> overdue_at;  // a count of steps
  };

  void make_room_for_one();
  Sequence& sequence_for(const Request::Step& step);
  void finish(const Request::Step& step);
  int64_t bytes_held(GraphcMemory memory, const Sequence* except = nullptr) const;
  bool has_timed_out(Sequence& sequence, Clock::time_point now) const;
  void free_those_timed_out();
  void watch(const std::stop_token& stop);

  SequenceLimits limits_;
  std::function<api::Session()> make_session_;
  InstanceMetrics& metrics_;
  std::mutex mutex_;
  std::map<std::string, Sequence> sequences_;
  size_t steps_ = 0;
  Clock::time_point latest_step_;
  std::condition_variable_any stopping_;
  std::jthread watcher_;  // Last, so that it has ended before the rest goes.
};

}  // namespace graphc::triton
