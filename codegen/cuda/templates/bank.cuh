// Keeps a thread's long sums from drifting, by op::bank. The bank is indexed at run time, so it
// lies in local memory and takes no registers. A loop of ordinary length never touches it.
#pragma once

#include "graphc/scalar.h"

namespace graphc {

// For a loop in which each step adds to every sum `Additions` times. It has `MostSteps` at most.
template <int Additions, int MostSteps>
struct Stretches {
  static constexpr int kPlainSteps = op::kMostPlainAdditions / Additions;
  static constexpr unsigned kSteps = op::kAdditionsInStretch / Additions;

  // `done` of `steps` are behind.
  template <typename Index>
  __device__ static bool one_ends(Index done, Index steps) {
    return MostSteps > kPlainSteps && steps > kPlainSteps &&
           (unsigned(done) % kSteps == 0 || done == steps);
  }
};

// `Sums` is made of floats alone. An object that held a bank would leave the registers too.
template <typename Sums, typename Stretches>
class Bank {
 public:
  // At the end of each stretch. After the last, `sums` are whole. What is in the bank already is
  // multiplied by `factor`.
  template <typename Index>
  __device__ void deposit(Sums& sums, Index done, Index steps, float factor = 1) {
    float* const held = reinterpret_cast<float*>(&sums);
#pragma unroll
    for (int i = 0; i < kCount; ++i) accounts_[i].sum = held[i];
#pragma unroll 1
    for (Account& account : accounts_) {
      account.banked = done <= Index(Stretches::kSteps) ? 0.0f : account.banked * factor;
      op::bank(account.sum, account.banked);
      if (done == steps) account.sum = account.banked;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) held[i] = accounts_[i].sum;
  }

 private:
  static constexpr int kCount = sizeof(Sums) / sizeof(float);
  // Sums side by side would move in vectors, which want their registers in another order.
  struct Account {
    float sum;
    float banked;
  };
  Account accounts_[kCount];
};

}  // namespace graphc
