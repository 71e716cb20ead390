#include "graphc/tiles.h"

#include <unistd.h>

#include <utility>

namespace graphc::host {
namespace {

template <int Rows, int Vectors>
void multiply_tile(const Product& product, const float* const* rows, float* sums, Lookahead ahead) {
  Floats tile[Rows][Vectors] = {};
  if (product.resumes) {
    const float* row = sums;
#pragma GCC unroll 32
    for (int at = 0; at < Rows * Vectors; ++at) {
      tile[at / Vectors][at % Vectors] = load_floats(row + at % Vectors * kLanes);
      if (at % Vectors == Vectors - 1) row += product.stride;
    }
  }
  add_products(product, rows, ahead, tile);
  // Hidden from the compiler, which would keep the address of every vector through the loop.
  i64 stride = product.stride;
  asm("" : "+r"(sums), "+r"(stride));
#pragma GCC unroll 32
  for (int at = 0; at < Rows * Vectors; ++at) {
    store_floats(sums + at % Vectors * kLanes, tile[at / Vectors][at % Vectors]);
    if (at % Vectors == Vectors - 1) sums += stride;
  }
}

// `b` has each column's vector for one step of the depth, and then those for the next.
template <int Columns>
void multiply_along_depth(const Product& product, const float* b) {
  constexpr int kRows = op::min(kTileRegisters / Columns, 4);
  for (i64 first = 0; first < product.rows; first += kRows) {
    Floats tile[kRows][Columns] = {};
    const float* const* runs = product.a;
    for (const float* line = b; line < b + product.b.depth * Columns; runs += product.rows) {
      const float* a[kRows];
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) a[i] = runs[op::min(first + i, product.rows - 1)];
      for (i64 k = 0; k < product.run; k += kLanes, line += Columns * kLanes) {
#pragma GCC unroll 16
        for (int at = 0; at < kRows * Columns; ++at) {
          Floats& sum = tile[at / Columns][at % Columns];
          sum = multiply_add(load_floats(a[at / Columns] + k),
                             load_floats(line + at % Columns * kLanes), sum);
        }
      }
    }
#pragma GCC unroll 16
    for (int at = 0; at < kRows * Columns; ++at) {
      if (first + at / Columns == product.rows) break;
      float& sum = product.sums[(first + at / Columns) * product.stride + at % Columns];
      sum = (product.resumes ? sum : 0) +
            reduce_lanes<op::add<float>>(Vec<float, kLanes>{tile[at / Columns][at % Columns]});
    }
  }
}

using TileKernel = void (*)(const Product&, const float* const*, float*, Lookahead);

template <int... Shape>
TileKernel tile_kernel(int rows, int vectors, std::integer_sequence<int, Shape...>) {
  static constexpr TileKernel kKernels[] = {
      multiply_tile<op::min(Shape % kTallestTile + 1, tile_rows(Shape / kTallestTile + 1)),
                    Shape / kTallestTile + 1>...};
  return kKernels[(vectors - 1) * kTallestTile + rows - 1];
}

template <int Half, int... Lane>
GRAPHC_INLINE Floats interleave(Floats a, Floats b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
}

void transpose_square(const float* const* lines, i64 along, float* to) {
  constexpr auto kEach = std::make_integer_sequence<int, kLanes>();
  Floats square[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) square[i] = load_floats(lines[i] + along);
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Floats next[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = interleave<0>(square[i], square[i + kLanes / 2], kEach);
      next[2 * i + 1] = interleave<1>(square[i], square[i + kLanes / 2], kEach);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) store_floats(to + i * kPanel, square[i]);
}

}  // namespace

alignas(64) const float kZeros[3 * kLongestLine] = {};

void multiply(const Product& product, const Destination* destination) {
  constexpr auto kShapes = std::make_integer_sequence<int, (kTileVectors + 1) * kTallestTile>();
  const int vectors = static_cast<int>(divide_up(product.b.columns, kLanes));
  const int rows = static_cast<int>(product.rows);
  const int tallest = tile_rows(vectors);
  const int tiles = (rows - 1) / tallest + 1;
  // Tiles are of even heights, unless whole ones have a faster way.
  const bool fuses = destination != nullptr && destination->fuse_tiles != nullptr &&
                     !product.resumes && product.b.columns == kGroup;
  const int fused = fuses ? rows / tallest : 0;
  const int shortest = fuses || tiles * tallest == rows ? tallest : rows / tiles;
  const int taller = rows - tiles * shortest;

  // The tiles take turns at the next panels, each of which is fetched at an even pace.
  const Panels& next = product.next;
  const int panels = static_cast<int>(divide_up(next.columns, kPanel));
  const int turns = panels == 0 || product.b.depth == 0 ? 0 : op::max(tiles / panels, 1);
  const i64 step = turns == 0 ? 0 : divide_up(next.depth * 64, turns * product.b.depth);

  const bool reuses_sums = destination != nullptr && !product.resumes;
  for (int tile = 0, row = 0, panel = 0, turn = 0; tile < tiles; ++tile) {
    Lookahead ahead = {reinterpret_cast<const char*>(product.b.first), 0};
    if (panel == panels && tile < fused) {
      destination->fuse_tiles(product, *destination, {row, (fused - tile) * tallest}, ahead);
      row = fused * tallest;
      tile = fused - 1;
      continue;
    }
    if (panel < panels) {
      const auto* start = reinterpret_cast<const char*>(next.first + panel * next.stride);
      ahead = {start + turn * step * product.b.depth, step};
      if (++turn == turns) turn = 0, ++panel;
    }
    const int height = op::min(shortest + (tile < taller), rows - row);
    float* sums = product.sums + (reuses_sums ? 0 : row * product.stride);
    if (destination == nullptr) {
      tile_kernel(height, vectors, kShapes)(product, product.a + row, sums, ahead);
    } else if (tile < fused) {
      destination->fuse_tiles(product, *destination, {row, height}, ahead);
    } else {
      const Span own = {destination->row + row, height};
      const Span columns = {destination->column, product.b.columns};
      destination->prefetch(destination->problem, destination->batch, own, columns);
      tile_kernel(height, vectors, kShapes)(product, product.a + row, sums, ahead);
      destination->finish(destination->problem, destination->batch, own, columns, sums,
                          product.stride);
    }
    row += height;
  }
}

void multiply_few_columns(const Product& product, float* spare) {
  static constexpr decltype(&multiply_along_depth<1>) kKernels[kFewColumns] = {
      multiply_along_depth<1>, multiply_along_depth<2>, multiply_along_depth<3>,
      multiply_along_depth<4>};
  const Panels& b = product.b;
  for (i64 k = 0; k < b.depth; ++k) {
    for (i64 n = 0; n < b.columns; ++n) {
      spare[(k / kLanes * b.columns + n) * kLanes + k % kLanes] = b.first[k * kPanel + n];
    }
  }
  kKernels[b.columns - 1](product, spare);
}

void bank_line(float* sums, float* banked, i64 count, bool is_first) {
  if (is_first) __builtin_memset(banked, 0, count * sizeof(float));
#pragma omp simd
  for (i64 i = 0; i < count; ++i) op::bank(sums[i], banked[i]);
}

Panels pack_panels(const float* const* lines, bool along_depth, i64 columns, i64 depth, float* to) {
  for (i64 n = 0; n < columns; n += kLanes) {
    float* column = to + n / kPanel * depth * kPanel + n % kPanel;
    const i64 width = op::min<i64>(kLanes, columns - n);
    i64 k = 0;
    if (along_depth) {
      const float* square[kLanes];
      for (int j = 0; j < kLanes; ++j) square[j] = j < width ? lines[n + j] : kZeros;
      for (; k + kLanes <= depth; k += kLanes) transpose_square(square, k, column + k * kPanel);
    } else if (width == kLanes) {
      for (; k < depth; ++k) store_floats(column + k * kPanel, load_floats(lines[k] + n));
    }
    for (; k < depth; ++k) {
      Floats line = {};
      for (int j = 0; j < width; ++j) line[j] = along_depth ? lines[n + j][k] : lines[k][n + j];
      store_floats(column + k * kPanel, line);
    }
  }
  return {to, depth * kPanel, columns, depth};
}

i64 level2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const i64 reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return reported;
#endif
  return 512 << 10;
}

}  // namespace graphc::host
