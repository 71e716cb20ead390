#include "graphc/integer_tiles.h"

#include "graphc/parallel.h"

namespace graphc::host {
namespace {

constexpr int kStep = StepPlan::kStep;
constexpr int kStepBytes = kStep * kPanel;

// Finds a step in the rows of A.
class Lines {
 public:
  explicit Lines(const IntegerProduct& product)
      : rows_(product.rows),
        run_(product.run),
        skip_(product.skip),
        inverse_(run_ == 0 ? 0 : divide_up(i64{1} << 32, run_)) {}

  struct Place {
    const u8* const* rows;
    i64 k;
  };

  GRAPHC_INLINE Place find(const u8* const* first_rows, i64 step) const {
    const i64 k = kStep * step + skip_;
    const i64 run = k * inverse_ >> 32;
    return {first_rows + run * rows_, k - run * run_};
  }

 private:
  i64 rows_;
  i64 run_;
  i64 skip_;
  i64 inverse_;
};

struct Tile {
  const u8* const* rows;
  i32* sums;
  const u8* ahead;  // is prefetched
};

template <int Rows, int Vectors, i64 Stride = kIntegerSumsStride, typename Visit>
GRAPHC_INLINE void for_each_sum(i32* sums, const Visit& visit) {
#pragma GCC unroll 32
  for (int at = 0; at < Rows * Vectors; ++at) {
    visit(at / Vectors, at % Vectors, sums + at / Vectors * Stride + at % Vectors * kLanes);
  }
}

// The steps of one kind in one panel.
struct Pass {
  Lines lines;
  const u8* levels;
  const u16* first;  // in the plan's list
  const u16* end;
  i64 pace;  // of the prefetches, in bytes for each step
};

// Calls `add(rows, k, levels)` for each step of the list.
template <int Rows, bool InRuns, typename Add>
GRAPHC_INLINE void for_each_step(const Pass& pass, const u8* const* first_rows, const Add& add) {
  const u8* lines[Rows];
#pragma GCC unroll 16
  for (int i = 0; i < Rows; ++i) lines[i] = first_rows[i];
  for (const u16* step = pass.first; step != pass.end; ++step) {
    const auto place =
        InRuns ? pass.lines.find(first_rows, *step) : Lines::Place{lines, i64{kStep} * *step};
    add(place.rows, place.k, pass.levels + i64{kStepBytes} * *step);
  }
}

// Loaded where they are needed, since there is no register to keep them in.
GRAPHC_INLINE Shorts fresh_ones() {
  static const Shorts kOnes = Shorts{} + 1;
  return *static_cast<const volatile Shorts*>(&kOnes);
}

// The registers hold sums of 16 bits, and those of 32 bits are in memory.
template <int Rows, bool InRuns, int Chain>
GRAPHC_INLINE void add_chains(const Pass& pass, Tile& tile) {
  const auto add = [&](const u8* const* rows, i64 k, const u8* b) GRAPHC_LOOP {
    Shorts pairs[Rows][kPanelVectors] = {};
#pragma GCC unroll 4
    for (int link = 0; link < Chain; ++link) {
      Ints levels[kPanelVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kPanelVectors; ++j) {
        levels[j] = load_ints(b + link * kStepBytes + j * sizeof(Ints));
      }
      if (link % 2 == 0) __builtin_prefetch(tile.ahead += 2 * pass.pace, 0, 2);
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
        const Ints x = spread(rows[i] + k + link * kStep);
#pragma GCC unroll 4
        for (int j = 0; j < kPanelVectors; ++j) settle(pairs[i][j] += pair_products(x, levels[j]));
      }
    }
    const Shorts ones = fresh_ones();
    for_each_sum<Rows, kPanelVectors>(tile.sums, [&](int i, int j, i32* sum) {
      store_ints(sum, load_ints(sum) + multiply_shorts(pairs[i][j], ones));
    });
  };
  for_each_step<Rows, InRuns>(pass, tile.rows, add);
}

template <int Rows, bool InRuns, bool IsCentred>
GRAPHC_INLINE void add_steps(const Pass& pass, Tile& tile) {
  Ints sums[Rows][kPanelVectors];
  for_each_sum<Rows, kPanelVectors>(tile.sums,
                                    [&](int i, int j, i32* sum) { sums[i][j] = load_ints(sum); });
  const auto add = [&](const u8* const* rows, i64 k, const u8* b) GRAPHC_LOOP {
    __builtin_prefetch(tile.ahead += pass.pace, 0, 2);
#pragma GCC unroll 4
    for (int j = 0; j < kPanelVectors; ++j) {
      Ints levels = load_ints(b + j * sizeof(Ints));
      Ints flips = {};
      if constexpr (IsCentred) {
        const SignedBytes bytes = SignedBytes(levels);
        flips = Ints((bytes < 0) ^ i8(-128));
        levels = Ints(bytes < 0 ? -bytes : bytes);
      }
      asm volatile("" : "+r"(k));  // no register is left to keep a row's bytes in
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
        const Ints x = spread(rows[i] + k);
        settle(sums[i][j] +=
               add_pairs(IsCentred ? pair_products(levels, x ^ flips) : pair_products(x, levels)));
      }
    }
  };
  for_each_step<Rows, InRuns>(pass, tile.rows, add);
  for_each_sum<Rows, kPanelVectors>(tile.sums,
                                    [&](int i, int j, i32* sum) { store_ints(sum, sums[i][j]); });
}

template <int Rows, bool InRuns, StepPlan::Kind Kind>
void add_to_tiles(const Pass& given, Tile& next, i64 count) {
  const Pass pass = given;
  Tile tile = next;
  for (; count > 0; --count, tile.rows += Rows, tile.sums += Rows * kIntegerSumsStride) {
    if constexpr (Kind == StepPlan::kChainOfFour || Kind == StepPlan::kChainOfTwo) {
      add_chains<Rows, InRuns, Kind == StepPlan::kChainOfFour ? 4 : 2>(pass, tile);
    } else {
      add_steps<Rows, InRuns, Kind == StepPlan::kCentred>(pass, tile);
    }
  }
  next = tile;
}

template <int Rows, bool InRuns = true>
void add_kind(int kind, const Pass& pass, Tile& next, i64 tiles) {
  static constexpr void (*kKernels[])(const Pass&, Tile&, i64) = {
      add_to_tiles<Rows, InRuns, StepPlan::kChainOfFour>,
      add_to_tiles<Rows, InRuns, StepPlan::kChainOfTwo>,
      add_to_tiles<Rows, InRuns, StepPlan::kSingle>,
      add_to_tiles<Rows, InRuns, StepPlan::kCentred>};
  if (tiles > 0) kKernels[kind](pass, next, tiles);
}

// Over its first tiles, a panel fetches the next one at an even pace.
i64 pace_of(const IntegerProduct& product, i64 height) {
  return op::min<i64>(divide_up(kStepBytes, divide_up(product.rows, height)), kStepBytes / 2);
}

template <int Tall>
void multiply_by_plans(const IntegerProduct& product) {
  const i64 pace = pace_of(product, Tall);
  const bool is_in_lines = product.run == 0 && product.skip == 0;
  Pass pass = {Lines(product), product.levels};
  for (i64 panel = 0; panel < product.panels; ++panel, pass.levels += product.panel_bytes) {
    const u8* const plan_bytes = product.plans + panel * product.plan_stride;
    const auto& plan = *reinterpret_cast<const StepPlan*>(plan_bytes);
    i32* const sums = product.sums + panel * kPanel;
    for (i32 *row = sums, *end = sums + product.rows * kIntegerSumsStride; row < end;
         row += kIntegerSumsStride) {
      for_each_sum<1, kPanelVectors>(row, [&](int, int j, i32* sum) {
        const Ints first = load_ints(plan.first_sums + j * kLanes);
        store_ints(sum, product.resumes ? load_ints(sum) + first : first);
      });
    }
    const bool fetches = panel < product.next_panels;
    const u8* ahead = pass.levels + (fetches ? product.panel_bytes : 0);
    for (i64 at = 0; fetches && at < op::min<i64>(product.plan_stride, 512); at += 64) {
      __builtin_prefetch(plan_bytes + product.plan_stride + at, 0, 2);
    }
    pass.pace = fetches ? pace : 0;
    pass.end = reinterpret_cast<const u16*>(&plan + 1);
    for (int kind = 0; kind < StepPlan::kKinds; ++kind) {
      if (plan.counts[kind] == 0) continue;
      pass.first = pass.end;
      pass.end += plan.counts[kind];
      Tile tile = {product.a, sums, ahead};
      (is_in_lines ? add_kind<Tall, false> : add_kind<Tall>)(kind, pass, tile, product.rows / Tall);
      add_kind<2>(kind, pass, tile, product.rows % Tall / 2);
      add_kind<1>(kind, pass, tile, product.rows % 2);
      ahead = tile.ahead;
    }
  }
}

// With an exact instruction, or none, the steps go in order.
template <int Rows, int Vectors>
void add_in_order(const IntegerProduct& product, const Pass& pass, Tile& tile) {
  Ints sums[Rows][Vectors] = {};
  if (product.resumes) {
    for_each_sum<Rows, Vectors>(tile.sums,
                                [&](int i, int j, i32* sum) { sums[i][j] = load_ints(sum); });
  }
  const u8* b = pass.levels;
  const u8* ahead = tile.ahead;
  const i64 panel_bytes = product.panel_bytes;
  const i64 pace = pass.pace;
  for (i64 step = 0; step < product.steps;) {
    auto [rows, k] = pass.lines.find(tile.rows, step);
    const i64 left = kStep * (product.steps - step);
    const i64 end = product.run == 0 ? k + left : op::min(k + left, product.run);
    step += (end - k) / kStep;
    const u8* a[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) a[i] = rows[i];
    do {
      Ints levels[Vectors];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        levels[j] =
            load_ints(b + j / kPanelVectors * panel_bytes + j % kPanelVectors * sizeof(Ints));
      }
      __builtin_prefetch(ahead += pace, 0, 2);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const Ints x = spread(a[i] + k);
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] = add_products(sums[i][j], x, levels[j]);
      }
      b += kStepBytes;
    } while ((k += kStep) != end);
  }
  for_each_sum<Rows, Vectors>(tile.sums,
                              [&](int i, int j, i32* sum) { store_ints(sum, sums[i][j]); });
  tile = {tile.rows + Rows, tile.sums + Rows * kIntegerSumsStride, ahead};
}

template <int Tall, int Vectors>
void multiply_columns(const IntegerProduct& product, i64 n) {
  constexpr i64 kPanels = divide_up(Vectors, kPanelVectors);
  const i64 panel = n / kPanel;
  const u8* const levels = product.levels + panel * product.panel_bytes + n % kPanel * kStep;
  const bool fetches = n % kPanel == 0 && panel + 2 * kPanels - 1 <= product.next_panels;
  const i64 pace = fetches ? op::min<i64>(pace_of(product, Tall) * kPanels, kStepBytes) : 0;
  const Pass pass = {Lines(product), levels, nullptr, nullptr, pace};
  Tile tile = {product.a, product.sums + n, levels + (fetches ? kPanels * product.panel_bytes : 0)};
  i64 left = product.rows;
  for (; left >= Tall; left -= Tall) add_in_order<Tall, Vectors>(product, pass, tile);
  for (; left >= 2; left -= 2) add_in_order<2, Vectors>(product, pass, tile);
  if (left > 0) add_in_order<1, Vectors>(product, pass, tile);
}

template <int Tall, int Vectors>
void multiply_in_order(const IntegerProduct& product) {
  const i64 columns = product.panels * kPanel;
  i64 n = 0;
  for (; n + Vectors * kLanes <= columns; n += Vectors * kLanes) {
    multiply_columns<Tall, Vectors>(product, n);
  }
  if constexpr (Vectors > kPanelVectors) {
    for (; n < columns; n += kPanel) multiply_columns<Tall, kPanelVectors>(product, n);
  }
}

template <int Rows>
void stream_rows(const Streams& given) {
  constexpr int kTurn = 32;
  const Streams streams = given;
  const u8* const a = static_cast<const u8*>(streams.a);
  for (i64 first = 0; first < streams.depth; first += kTurn) {
    const i64 end = op::min(first + kTurn, streams.depth);
    for (i64 stream = 0; stream < streams.count; ++stream) {
      ByteEncoding::Cursor cursor(streams.weights, streams.depth,
                                  streams.first + stream * streams.apart, first);
      Ints sums[Rows][kPanelVectors] = {};
      for (i64 k = first; k < end; k += kStep, cursor.step += kStepBytes) {
#pragma GCC unroll 16
        for (int at = 0; at < Rows * kPanelVectors; ++at) {
          Ints& sum = sums[at / kPanelVectors][at % kPanelVectors];
          sum = add_products(sum, spread(a + at / kPanelVectors * streams.a_stride + k),
                             cursor.field(0, at % kPanelVectors));
        }
      }
      for_each_sum<Rows, kPanelVectors, kStreamedStride>(
          static_cast<i32*>(streams.sums) + stream * streams.apart * kPanel,
          [&](int i, int j, i32* sum) { store_ints(sum, load_ints(sum) + sums[i][j]); });
    }
  }
}

}  // namespace

void multiply(const IntegerProduct& product) {
  if constexpr (kHasOnlyPairProducts) {
    multiply_by_plans<12 / kPanelVectors>(product);
  } else if constexpr (kHasDotProducts) {
    multiply_in_order<6, kTileVectors>(product);
  } else {
    multiply_in_order<4, 2>(product);
  }
}

void stream_bytes(const Streams& streams, i64 rows) {
  static constexpr StreamKernel kKernels[kFewIntegerRows] = {stream_rows<1>, stream_rows<2>,
                                                             stream_rows<3>};
  kKernels[rows - 1](streams);
}

}  // namespace graphc::host
