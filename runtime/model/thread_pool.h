// The process's threads and workspaces for host kernels. A run borrows a team of them, so runs on
// different threads do not wait for each other. A forked child starts with none, and makes its own.
#pragma once

#include <list>

#include "core/target/host_threads.h"

namespace graphc {

// The pool lasts as long as any of these.
class ThreadPool {
 public:
  class Team;

  ThreadPool();
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // They use the calling thread's Loan.
  static const HostThreads kFunctions;

  class Loan {
   public:
    // 0 is one for each usable core, divided among the runs that are going on and also asked for 0.
    // It gets fewer if the system refuses some.
    Loan(const ThreadPool& pool, int threads);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

   private:
    std::list<Team> team_;  // one, which moves between lists without allocating
    Team* outer_;           // A plugin may run another model.
    bool shares_cores_;
  };
};

}  // namespace graphc
