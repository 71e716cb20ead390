// What matmul, convolution and attention share on the host: the register tile and its operands.
//
// A is read in place, through a pointer for each row. B is in panels: for each 16 columns, a cache
// line for each step of the depth. Each sum is taken in order, and a long one banked at fixed
// places, so neither the blocking nor the number of threads changes a result.
#pragma once

#include "graphc/problem.h"

namespace graphc::host {

// A tile's sums leave just enough registers for one step's operands.
#if defined(__AVX512F__)
inline constexpr int kTileVectors = 4, kTileRegisters = 25;
#elif defined(__AVX__)
inline constexpr int kTileVectors = 2, kTileRegisters = 12;
#elif defined(__aarch64__)
inline constexpr int kTileVectors = 4, kTileRegisters = 24;
#else
inline constexpr int kTileVectors = 4, kTileRegisters = 12;
#endif
inline constexpr int kPanel = 16;
inline constexpr int kTallestTile = 8;
// Columns are taken in groups, a tile wide. The last group takes in a lone vector after it.
inline constexpr int kGroup = kTileVectors * kLanes;
inline constexpr int kWidestGroup = kGroup + kPanel;

constexpr i64 divide_up(i64 a, i64 b) {
  return (a + b - 1) / b;
}

constexpr i64 round_up(i64 a, i64 b) {
  return divide_up(a, b) * b;
}

// The length of the fewest, evenest pieces of at most `most`.
constexpr i64 even_length(i64 total, i64 most, i64 granule = 1) {
  const i64 granules = op::max<i64>(divide_up(total, granule), 1);
  return divide_up(granules, divide_up(granules, op::max<i64>(most / granule, 1))) * granule;
}

inline Span span_at(i64 first, i64 length, i64 end) {
  return {first, op::min(length, end - first)};
}

// `length` is a whole number of groups.
inline Span groups_at(i64 first, i64 length, i64 end) {
  return {first, end - first <= length + kLanes ? end - first : length};
}

GRAPHC_INLINE Floats load_floats(const float* address) {
  Floats value;
  __builtin_memcpy(&value, address, sizeof(value));
  return value;
}

GRAPHC_INLINE void store_floats(float* address, Floats value) {
  __builtin_memcpy(address, &value, sizeof(value));
}

// One group of B's columns, over some of the depth.
struct Panels {
  const float* first = nullptr;
  i64 stride = 0;
  i64 columns = 0;
  i64 depth = 0;
};

struct Product {
  const float* const* a;  // as Operand::locate leaves them
  i64 rows;
  i64 run;  // divides the depth
  Panels b;
  float* sums;  // each row has room for whole vectors
  i64 stride;
  bool resumes = false;        // adds to the sums
  Panels next = {};            // is fetched from memory meanwhile
  bool skips_padding = false;  // leaves out a run where all of a tile's rows are kZeros
};

constexpr int tile_rows(int vectors) {
  return op::min(kTallestTile, kTileRegisters / vectors);
}

// Each step of the depth prefetches `address`, and moves it on by `step` bytes.
struct Lookahead {
  const char* address;
  i64 step;
};

template <int Rows>
GRAPHC_INLINE bool are_all_padding(const float* const (&runs)[Rows]) {
  bool all = true;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) all &= runs[i] == kZeros;
  return all;
}

template <int Rows, int Vectors>
GRAPHC_INLINE void add_products(const Product& product, const float* const* rows, Lookahead ahead,
                                Floats (&tile)[Rows][Vectors]) {
  const i64 run = product.run;
  const i64 panel_stride = product.b.stride;
  const float* b = product.b.first;
  for (const float* end = b + product.b.depth * kPanel; b < end; rows += product.rows) {
    const float* a[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) a[i] = rows[i];
    if (product.skips_padding && are_all_padding(a)) {
      b += run * kPanel;
      continue;
    }
    i64 k = 0;
    do {
      Floats line[Vectors];
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) {
        line[j] = load_floats(b + j * kLanes / kPanel * panel_stride + j * kLanes % kPanel);
      }
      __builtin_prefetch(ahead.address, 0, 2);
      ahead.address += ahead.step;
#pragma GCC unroll 32
      for (int at = 0; at < Rows * Vectors; ++at) {
        Floats& sum = tile[at / Vectors][at % Vectors];
        sum = multiply_add(a[at / Vectors][k], line[at % Vectors], sum);
      }
      b += kPanel;
    } while (++k != run);
  }
}

// Where a product's results go, each tile as soon as it is done.
struct Destination {
  Finish finish;
  // Fetches what `finish` will read and write, while the tile is multiplied.
  void (*prefetch)(const void* problem, i64 batch, Span rows, Span columns);
  // For a shallow product: multiplies whole tiles, and finishes them from the registers.
  void (*fuse_tiles)(const Product& product, const Destination& destination, Span rows,
                     Lookahead ahead);
  const void* problem;
  i64 batch;
  i64 row;
  i64 column;
};

// With a destination and nothing to resume, `sums` needs room for one tile only.
void multiply(const Product& product, const Destination* destination = nullptr);

// The same for a convolution with up to kFewColumns columns, whose runs are whole vectors. Its
// vectors go along the depth. `spare` has room for the columns.
inline constexpr int kFewColumns = 4;
void multiply_few_columns(const Product& product, float* spare);

// op::bank for a line of sums. The first time, `banked` holds nothing yet.
void bank_line(float* sums, float* banked, i64 count, bool is_first);

// Each of `lines` is a column of B if `along_depth`, and otherwise a row.
Panels pack_panels(const float* const* lines, bool along_depth, i64 columns, i64 depth, float* to);

i64 level2_cache_bytes();

}  // namespace graphc::host
