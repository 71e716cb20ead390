// Gives interned sizes an owner. A Size counts no references, which is what makes it cheap to copy,
// so its memory is held by the pool that was open on its thread when it was computed or parsed.
// Pools share equal sizes, and the last to end frees them. With no pool open, a size lives for
// ever.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace graphc {

struct SizePolynomial;

// It must outlive every use of its sizes. On one thread, pools open and close like brackets.
class SizePool {
 public:
  SizePool();
  ~SizePool();
  SizePool(const SizePool&) = delete;
  SizePool& operator=(const SizePool&) = delete;

  // Takes no further sizes. A closed pool may end on any thread.
  void close();

 private:
  friend class SizeInterner;

  uint64_t id_;
  SizePool* outer_;
  bool is_open_ = true;
  std::vector<const SizePolynomial*> held_;
};

// How many distinct expressions the process holds.
size_t interned_size_count();

}  // namespace graphc
