// Sorts rows on the host, or selects their first entries.
#pragma once

#include "graphc/entries.h"
#include "graphc/spare.h"

namespace graphc {
namespace host {

template <typename Entry>
struct Sort {
  const void* problem;
  void (*read)(const void* problem, i64 row, i64 first, i64 count, typename Entry::Bits* bits);
  i64 rows, length, count;
  i64* out;

  void run(Spare spare) const;
};

template <typename Entry, typename Problem>
void sort_as(const Problem& problem) {
  using Bits = typename Entry::Bits;
  const auto read = [](const void* job, i64 row, i64 first, i64 count, Bits* __restrict bits) {
    const Problem own = *static_cast<const Problem*>(job);
#pragma omp simd
    for (i64 i = 0; i < count; ++i)
      bits[i] = order_bits<Bits, Problem::kDescending>(own.key(row, first + i));
  };
  Sort<Entry>{&problem, read, problem.rows(), problem.length(), problem.count(), problem.out}.run(
      Spare(problem));
}

}  // namespace host

template <typename Problem>
void sort_rows(const Problem& problem) {
  if constexpr (sizeof(problem.key(0, 0)) <= 4) {
    if (problem.length() < i64{1} << 32) return host::sort_as<NarrowEntry>(problem);
  }
  host::sort_as<WideEntry>(problem);
}

}  // namespace graphc
