// State that all of a process's threads share under its `mutex`, and that a fork leaves usable.
#pragma once

#include <pthread.h>

namespace graphc {

// It is never destroyed, since callers may still use it from their own static destructors. In a
// forked child, `start_child` runs before anything else can.
template <typename State>
State& process_wide() {
  static State* const state = [] {
    auto* made = new State;
    pthread_atfork([] { process_wide<State>().mutex.lock(); },
                   [] { process_wide<State>().mutex.unlock(); },
                   [] {
                     process_wide<State>().start_child();
                     process_wide<State>().mutex.unlock();
                   });
    return made;
  }();
  return *state;
}

}  // namespace graphc
