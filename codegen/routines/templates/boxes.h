// The boxes of non-maximum suppression, on the GPU and on the host.
#pragma once

#include "graphc/entries.h"

namespace graphc {

struct alignas(16) Box {
  float top, left, bottom, right;

  GRAPHC_INLINE float area() const { return (bottom - top) * (right - left); }

  // Whether the intersection is more than that share of the union.
  GRAPHC_INLINE bool overlaps(const Box& other, float most) const {
    const float height =
        (bottom < other.bottom ? bottom : other.bottom) - (top > other.top ? top : other.top);
    const float width =
        (right < other.right ? right : other.right) - (left > other.left ? left : other.left);
    const float shared = height * width;
    return (height > 0) & (width > 0) && shared / (area() + other.area() - shared) > most;
  }
};

// A row is one class of one image.
template <typename Problem>
GRAPHC_INLINE Box box_of(const Problem& problem, typename Problem::Index row, i64 position) {
  const auto box = problem.box(row / problem.classes(), typename Problem::Index(position));
  return {box[0], box[1], box[2], box[3]};
}

template <typename Problem>
GRAPHC_INLINE NarrowEntry entry_of(const Problem& problem, typename Problem::Index row,
                                   typename Problem::Index position) {
  return NarrowEntry::of(order_bits<u32, true>(problem.score(row, position)), position);
}

}  // namespace graphc
