// Non-maximum suppression on the host. The candidates wait in a heap, so those that the limit
// leaves unseen are never sorted.
#pragma once

#include <algorithm>

#include "graphc/boxes.h"
#include "graphc/find.h"
#include "graphc/spare.h"

namespace graphc {
namespace host {

// An array for each side, so that a vector tests many.
class KeptBoxes {
 public:
  KeptBoxes(float* sides, i64 limit) : sides_(sides), limit_(limit) {}

  i64 count() const { return count_; }

  void add(Box box) {
    float* at = sides_ + count_++;
    at[0] = box.top;
    at[limit_] = box.left;
    at[2 * limit_] = box.bottom;
    at[3 * limit_] = box.right;
  }

  bool overlap(Box box, float most) const {
    constexpr i64 kGlance = 64;
    const float *top = sides_, *left = top + limit_, *bottom = left + limit_,
                *right = bottom + limit_;
    int any = 0;
    for (i64 first = 0; first < count_ && any == 0; first += kGlance) {
      const i64 end = op::min(first + kGlance, count_);
      for (i64 i = first; i < end; ++i)
        any |= box.overlaps({top[i], left[i], bottom[i], right[i]}, most);
    }
    return any != 0;
  }

 private:
  float* sides_;
  i64 limit_;
  i64 count_ = 0;
};

template <typename Problem>
void suppress_row(const Problem problem, i64 row, Spare spare) {
  const i64 limit = problem.limit();
  KeptBoxes kept(spare.take<float>(4 * limit), limit);
  NarrowEntry* const heap = spare.take<NarrowEntry>(problem.boxes());
  NarrowEntry* end = heap;
  visit_where(
      problem.boxes(), [&](i64 at) { return problem.is_candidate(row, at); },
      [&](i64 at) { *end++ = entry_of(problem, row, at); });
  const auto is_later = [](NarrowEntry a, NarrowEntry b) { return b < a; };
  std::make_heap(heap, end, is_later);
  i64* out = problem.out + row * limit;
  while (end > heap && kept.count() < limit) {
    std::pop_heap(heap, end, is_later);
    const i64 position = (--end)->position();
    const Box box = box_of(problem, row, position);
    if (kept.overlap(box, problem.most_overlap())) continue;
    out[kept.count()] = position;
    kept.add(box);
  }
  std::fill(out + kept.count(), out + limit, -1);
}

}  // namespace host

template <typename Problem>
void suppress(const Problem& problem) {
  const i64 each = problem.limit() * sizeof(Box) + problem.boxes() * sizeof(NarrowEntry);
  host::Spare(problem).share(problem.rows(), problem.rows() * problem.boxes(), each,
                             [&](host::Spare own, i64 first, i64 end) {
                               for (i64 row = first; row < end; ++row)
                                 host::suppress_row(problem, row, own);
                             });
}

}  // namespace graphc
