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

// What the tiles of one panel, or of a few side by side, have in common.
struct Pass {
  Lines lines;
  const u8* levels;
  i64 pace;  // of the prefetches, in bytes for each step
  const StepPlan* plan = nullptr;
};

// Over its first tiles, a panel fetches the next one at an even pace.
i64 pace_of(const IntegerProduct& product, i64 height) {
  return op::min<i64>(divide_up(kStepBytes, divide_up(product.rows, height)), kStepBytes / 2);
}

template <bool IsCentred, int Rows>
GRAPHC_INLINE void add_step(const u8* const* rows, i64 k, const u8* b,
                            Shorts (&pairs)[Rows][kPanelVectors]) {
  Ints levels[kPanelVectors];
  Ints flips[kPanelVectors];
#pragma GCC unroll 4
  for (int j = 0; j < kPanelVectors; ++j) {
    const SignedBytes bytes = SignedBytes(load_ints(b + j * sizeof(Ints)));
    flips[j] = Ints((bytes < 0) ^ i8(-128));
    levels[j] = Ints(IsCentred ? (bytes < 0 ? -bytes : bytes) : bytes);
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    const Ints x = spread(rows[i] + k);
    add_together(pairs[i], [&](int j) GRAPHC_LOOP {
      return IsCentred ? pair_products(levels[j], x ^ flips[j]) : pair_products(x, levels[j]);
    });
  }
}

// Goes through the part of the plan's list that starts at `next`. `find` places a step in A.
template <StepPlan::Kind Kind, int Rows, typename Find>
GRAPHC_INLINE void add_chains(const Pass& pass, const u16*& next, const u8*& ahead,
                              const Find& find, Ints (&sums)[Rows][kPanelVectors]) {
  constexpr int kLength = op::max(StepPlan::kCentred - Kind, 1);
  for (const u16* end = next + pass.plan->counts[Kind]; next != end; ++next) {
    const i64 step = *next;
    const Lines::Place place = find(step);
    Shorts pairs[Rows][kPanelVectors] = {};
    __builtin_prefetch(ahead += kLength * pass.pace, 0, 2);
#pragma GCC unroll 4
    for (int link = 0; link < kLength; ++link) {
      add_step<Kind == StepPlan::kCentred>(place.rows, place.k + link * kStep,
                                           pass.levels + (step + link) * kStepBytes, pairs);
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      add_together(sums[i], [&](int j) GRAPHC_LOOP { return add_pairs(pairs[i][j]); });
    }
  }
}

// Half of the tile's registers hold sums of 32 bits, and half those of 16.
template <int Rows, bool InRuns = true>
[[gnu::noinline]] void add_by_plan(const Pass& given, Tile& tile, i64 tiles, bool resumes) {
  const Pass pass = given;
  auto [first_rows, first_sums, ahead] = tile;
  for (; tiles > 0; --tiles, first_rows += Rows, first_sums += Rows * kIntegerSumsStride) {
    const u8* lines[Rows];
    Ints sums[Rows][kPanelVectors];
    for_each_sum<Rows, kPanelVectors>(first_sums, [&](int i, int j, i32* sum) GRAPHC_LOOP {
      sums[i][j] = load_ints(pass.plan->first_sums + j * kLanes);
      if (resumes) sums[i][j] += load_ints(sum);
    });
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) lines[i] = first_rows[i];
    const auto find = [&, rows = first_rows](i64 step) GRAPHC_LOOP {
      return InRuns ? pass.lines.find(rows, step) : Lines::Place{lines, kStep * step};
    };
    const u16* next = reinterpret_cast<const u16*>(pass.plan + 1);
    add_chains<StepPlan::kChainOfFour>(pass, next, ahead, find, sums);
    add_chains<StepPlan::kChainOfThree>(pass, next, ahead, find, sums);
    add_chains<StepPlan::kChainOfTwo>(pass, next, ahead, find, sums);
    add_chains<StepPlan::kSingle>(pass, next, ahead, find, sums);
    add_chains<StepPlan::kCentred>(pass, next, ahead, find, sums);
    for_each_sum<Rows, kPanelVectors>(
        first_sums, [&](int i, int j, i32* sum) GRAPHC_LOOP { store_ints(sum, sums[i][j]); });
  }
  tile = {first_rows, first_sums, ahead};
}

template <int Tall>
void multiply_by_plans(const IntegerProduct& product) {
  const i64 pace = op::min<i64>(pace_of(product, Tall), kStepBytes / 4);
  const auto add_tall =
      product.run == 0 && product.skip == 0 ? add_by_plan<Tall, false> : add_by_plan<Tall>;
  Pass pass = {Lines(product), product.levels};
  for (i64 panel = 0; panel < product.panels; ++panel, pass.levels += product.panel_bytes) {
    const u8* const plan = product.plans + panel * product.plan_stride;
    const bool fetches = panel < product.next_panels;
    for (i64 at = 0; fetches && at < op::min<i64>(product.plan_stride, 1024); at += 64) {
      __builtin_prefetch(plan + product.plan_stride + at, 0, 2);
    }
    pass.plan = reinterpret_cast<const StepPlan*>(plan);
    pass.pace = fetches ? pace : 0;
    Tile tile = {product.a, product.sums + panel * kPanel,
                 pass.levels + (fetches ? product.panel_bytes : 0)};
    add_tall(pass, tile, product.rows / Tall, product.resumes);
    const i64 left = product.rows % Tall;
    if (left >= 2) add_by_plan<2>(pass, tile, left / 2, product.resumes);
    if (left % 2 != 0) add_by_plan<1>(pass, tile, 1, product.resumes);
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
  const Pass pass = {Lines(product), levels, pace};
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
  for_each_turn<Rows, kTurn, Ints>(streams, [&](i64 panel, i64 first, auto&& sums) GRAPHC_LOOP {
    ByteEncoding::Cursor cursor(streams.weights, streams.depth, panel, first);
    cursor.fetch_ahead<kTurn>();
    Ints tile[Rows * kPanelVectors] = {};
    const i64 end = op::min(first + kTurn, streams.depth);
    for (i64 k = first; k < end; k += kStep, cursor.step += kStepBytes) {
#pragma GCC unroll 16
      for (int at = 0; at < Rows * kPanelVectors; ++at) {
        tile[at] = add_products(tile[at], spread(a + at / kPanelVectors * streams.a_stride + k),
                                cursor.field(0, at % kPanelVectors));
      }
    }
#pragma GCC unroll 16
    for (int at = 0; at < Rows * kPanelVectors; ++at) sums[at] += tile[at];
  });
}

}  // namespace

void multiply(const IntegerProduct& product) {
  if constexpr (kHasOnlyPairProducts) {
    multiply_by_plans<6 / kPanelVectors>(product);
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
