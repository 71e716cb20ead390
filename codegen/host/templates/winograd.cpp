// A block of tiles is transformed, multiplied at each position of a tile, and transformed back,
// without leaving the cache.
//
// The transforms spread the rounding error of a large pixel over its whole tile, and an infinity or
// a NaN too. So a result that is small beside its tile's products is computed again directly.
#include "graphc/winograd.h"

#include "graphc/threads.h"
#include "graphc/winograd_points.h"

namespace graphc::host {
namespace {

constexpr i64 kMostTiles = 64;
constexpr i64 kStreamedTiles = 12;  // when the taps stay in the cache
constexpr i64 kInputFloats = 400 << 10;
constexpr float kMostLoss =
    32;  // a result's error may grow by this factor for its neighbours' sake

using winograd::kFar;
using winograd::kNear;
static_assert(kLanes <= winograd::kFewestChannels && winograd::kMostChannels <= kLongestLine);

struct Workspace {
  float inputs[kInputFloats];
  float products[kMostTiles * (36 * kWidestGroup + kPanel)];
  float results[16 * kWidestGroup];
  float floors[kWidestGroup];  // the least square of a result that is trusted
  float copies[36 * kLongestLine];
};

GRAPHC_INLINE void transform_input(const Floats (&d)[4], Floats (&to)[4]) {
  to[0] = d[2] - d[0];
  to[1] = d[2] + d[1];
  to[2] = d[2] - d[1];
  to[3] = d[3] - d[1];
}

GRAPHC_INLINE void transform_input(const Floats (&d)[6], Floats (&to)[6]) {
  constexpr float kNear2 = kNear * kNear, kFar2 = kFar * kFar;
  const Floats near_even = multiply_add(-kFar2, d[2], d[4]);
  const Floats near_odd = multiply_add(-kFar2, d[1], d[3]);
  const Floats far_even = multiply_add(-kNear2, d[2], d[4]);
  const Floats far_odd = multiply_add(-kNear2, d[1], d[3]);
  to[0] = multiply_add(kNear2 * kFar2, d[0], multiply_add(-(kNear2 + kFar2), d[2], d[4]));
  to[1] = multiply_add(kNear, near_odd, near_even);
  to[2] = multiply_add(-kNear, near_odd, near_even);
  to[3] = multiply_add(kFar, far_odd, far_even);
  to[4] = multiply_add(-kFar, far_odd, far_even);
  to[5] = multiply_add(kNear2 * kFar2, d[1], multiply_add(-(kNear2 + kFar2), d[3], d[5]));
}

GRAPHC_INLINE void transform_output(const Floats (&m)[4], Floats (&to)[2]) {
  to[0] = m[0] + m[1] + m[2];
  to[1] = m[1] - m[2] + m[3];
}

GRAPHC_INLINE void transform_output(const Floats (&m)[6], Floats (&to)[4]) {
  const Floats near_even = m[1] + m[2], near_odd = m[1] - m[2];
  const Floats far_even = m[3] + m[4], far_odd = m[3] - m[4];
  to[0] = m[0] + near_even + far_even;
  to[1] = multiply_add(kNear, near_odd, kFar * far_odd);
  to[2] = multiply_add(kNear * kNear, near_even, kFar * kFar * far_even);
  to[3] = multiply_add(kFar * kFar * kFar, far_odd,
                       multiply_add(kNear * kNear * kNear, near_odd, m[5]));
}

// Applies a transform along both sides of a square.
template <int In, int Out, typename Read, typename Write>
GRAPHC_INLINE void transform_square(const Read& read, const Write& write) {
  const auto transform = [](const Floats(&from)[In], Floats(&to)[Out]) {
    if constexpr (In == Out) {
      transform_input(from, to);
    } else {
      transform_output(from, to);
    }
  };
  Floats rows[In][Out];
#pragma GCC unroll 6
  for (int i = 0; i < In; ++i) {
    Floats row[In];
#pragma GCC unroll 6
    for (int j = 0; j < In; ++j) row[j] = read(i * In + j);
    transform(row, rows[i]);
  }
#pragma GCC unroll 6
  for (int j = 0; j < Out; ++j) {
    Floats column[In], result[Out];
#pragma GCC unroll 6
    for (int i = 0; i < In; ++i) column[i] = rows[i][j];
    transform(column, result);
#pragma GCC unroll 6
    for (int i = 0; i < Out; ++i) write(i * Out + j, result[i]);
  }
}

bool stays_cached(const Winograd& job, i64 columns) {
  return (job.tile + 2) * (job.tile + 2) * job.channels * columns * 2 * i64{sizeof(float)} <=
         level2_cache_bytes();
}

// A piece of the columns would transform its tiles again.
Extent smallest_piece(const void* job, Extent region) {
  const bool taps_stay = stays_cached(*static_cast<const Winograd*>(job), region.columns);
  return {taps_stay ? kStreamedTiles : kMostTiles, region.columns};
}

template <int Tile>
class Region {
 public:
  Region(const Winograd& job, void* workspace)
      : job_(job), space_(laid_out_as<Workspace>(workspace)) {}

  void solve(Span tiles, Span columns) const {
    const bool taps_stay = stays_cached(job_, columns.count);
    const i64 most = op::min(taps_stay ? kStreamedTiles : kMostTiles, kInputFloats / input_stride_);
    const i64 length = even_length(tiles.count, most);
    for (i64 first = tiles.first; first < tiles.end(); first += length) {
      const i64 count = op::min(length, tiles.end() - first);
      Corner corners[kMostTiles];
      for (i64 i = 0; i < count; ++i) {
        corners[i] = i == 0 ? corner_of(first) : after(corners[i - 1]);
        take_in(corners[i], space_.inputs + i * input_stride_);
      }
      for (Span group = {columns.first, 0}; group.end() < columns.end();) {
        group = groups_at(group.end(), kGroup, columns.end());
        const i64 width = round_up(group.count, kLanes);
        const i64 stride = kPositions * width + kPanel;
        multiply_positions(count, group, columns, stride, !taps_stay || first == tiles.first);
        for (i64 i = 0; i < count; ++i) give_out(corners[i], group, space_.products + i * stride);
      }
    }
  }

 private:
  static constexpr int kSide = Tile + 2;
  static constexpr int kPositions = kSide * kSide;
  // With random data, the squares of a tile's products add up to this many squares of a result.
  static constexpr float kUsualEnergy = Tile == 4 ? 123 : 5.4f;
  static constexpr float kTrustedShare = 1 / (kUsualEnergy * kMostLoss * kMostLoss);

  // A tile's first result.
  struct Corner {
    i64 image, y, x;
  };

  Corner corner_of(i64 tile) const {
    const i64 across = divide_up(job_.out_width, Tile);
    const i64 down = divide_up(job_.out_height, Tile);
    return {tile / across / down, tile / across % down * Tile, tile % across * Tile};
  }

  Corner after(Corner at) const {
    if (at.x + Tile < job_.out_width) return {at.image, at.y, at.x + Tile};
    if (at.y + Tile < job_.out_height) return {at.image, at.y + Tile, 0};
    return {at.image + 1, 0, 0};
  }

  void locate(Corner at, const float* (&pixels)[kPositions]) const {
    for (const float*& pixel : pixels) pixel = kZeros;
    const i64 left = at.x - job_.left;
    const i64 first = op::max<i64>(left, 0);
    const i64 count = op::min(left + kSide, job_.width) - first;
    for (int i = 0; i < kSide && count > 0; ++i) {
      const i64 y = at.y - job_.top + i;
      if (y < 0 || y >= job_.height) continue;
      job_.pixels.locate(job_.problem, 0,
                         {(at.image * job_.height + y) * job_.width + first, count},
                         {0, job_.channels}, pixels + i * kSide + (first - left),
                         space_.copies + i * kSide * job_.channels);
    }
  }

  void take_in(Corner at, float* to) const {
    const float* pixels[kPositions];
    locate(at, pixels);
    const i64 channels = job_.channels;
    const i64 line = line_;
    for (i64 next = 0; next < channels; next += kLanes) {
      const i64 c = op::min(next, channels - kLanes);
      transform_square<kSide, kSide>(
          [&](int position) { return load_floats(pixels[position] + c); },
          [&](int position, Floats value) { store_floats(to + position * line + c, value); });
    }
  }

  Panels taps_at(int position, Span group) const {
    const i64 panel = position * divide_up(job_.columns, kPanel) + group.first / kPanel;
    const i64 stride = job_.channels * kPanel;
    return {job_.panels + panel * stride, stride, group.count, job_.channels};
  }

  void multiply_positions(i64 tiles, Span group, Span columns, i64 stride, bool fetches) const {
    for (int position = 0; position < kPositions; ++position) {
      const float* rows[kMostTiles];
      for (i64 i = 0; i < tiles; ++i)
        rows[i] = space_.inputs + i * input_stride_ + position * line_;
      Panels next;
      if (fetches) {
        next = position + 1 < kPositions
                   ? taps_at(position + 1, group)
                   : taps_at(0, groups_at(group.end(), kGroup, columns.end()));
      }
      multiply({rows, tiles, job_.channels, taps_at(position, group),
                space_.products + position * round_up(group.count, kLanes), stride, false, next});
    }
  }

  void give_out(Corner at, Span group, const float* products) const {
    const i64 width = round_up(group.count, kLanes);
    float* results = space_.results;
    Floats floor = {};
    for (i64 n = 0; n < width; n += kLanes) {
      Floats energy[2] = {};
      transform_square<kSide, Tile>(
          [&](int position) {
            const Floats product = load_floats(products + position * width + n);
            energy[position % 2] = multiply_add(product, product, energy[position % 2]);
            return product;
          },
          [&](int pixel, Floats value) {
            store_floats(results + pixel * kWidestGroup + n, value);
          });
      // Infinity becomes NaN, which nothing reaches.
      const Floats all = energy[0] + energy[1];
      const Floats own = multiply_add(all, kTrustedShare, all - all);
      store_floats(space_.floors + n, own);
      floor += own;
    }
    const i64 down = op::min<i64>(Tile, job_.out_height - at.y);
    const i64 across = op::min<i64>(Tile, job_.out_width - at.x);
    if (is_doubtful(floor, {down, across}, group.count)) recompute(at, {down, across}, group);
    for (i64 i = 0; i < down; ++i) {
      const i64 row = (at.image * job_.out_height + at.y + i) * job_.out_width + at.x;
      job_.finish(job_.problem, 0, {row, across}, group, results + i * Tile * kWidestGroup,
                  kWidestGroup);
    }
  }

  // Any one result may be small by chance. So each lane adds up its columns, and several lanes or
  // pixels must fall short: more of them, where a lane has only one column.
  bool is_doubtful(Floats floor, Extent pixels, i64 columns) const {
    Ints doubts = (floor != floor) & kLanes;
    for (i64 i = 0; i < pixels.rows; ++i) {
      for (i64 j = 0; j < pixels.columns; ++j) {
        const float* pixel = space_.results + (i * Tile + j) * kWidestGroup;
        Floats energy = {};
        for (i64 n = 0; n < columns; n += kLanes) {
          energy = multiply_add(load_floats(pixel + n), load_floats(pixel + n), energy);
        }
        doubts -= energy < floor;
      }
    }
    int count = 0;
    for (int lane = 0; lane < kLanes; ++lane) count += doubts[lane];
    return count >= (columns < 2 * kLanes ? kLanes * 3 / 4 : 3);
  }

  [[gnu::noinline]] void recompute(Corner at, Extent extent, Span group) const {
    const float* pixels[kPositions];
    locate(at, pixels);
    for (i64 n = 0; n < group.count; ++n) {
      for (i64 i = 0; i < extent.rows; ++i) {
        for (i64 j = 0; j < extent.columns; ++j) {
          float& result = space_.results[(i * Tile + j) * kWidestGroup + n];
          if (result * result >= space_.floors[n]) continue;
          result =
              window_sum(pixels + i * kSide + j, job_.taps + (group.first + n) * 9 * job_.channels);
        }
      }
    }
  }

  float window_sum(const float* const* corner, const float* taps) const {
    const i64 channels = job_.channels;
    const i64 whole = channels / kLanes * kLanes;
    Floats sums[9] = {};
    for (i64 c = 0; c < whole; c += kLanes) {
#pragma GCC unroll 9
      for (int tap = 0; tap < 9; ++tap) {
        sums[tap] = multiply_add(load_floats(corner[tap / 3 * kSide + tap % 3] + c),
                                 load_floats(taps + tap * channels + c), sums[tap]);
      }
    }
    Floats total = {};
    float rest = 0;
#pragma GCC unroll 9
    for (int tap = 0; tap < 9; ++tap) {
      total += sums[tap];
      for (i64 c = whole; c < channels; ++c) {
        rest = multiply_add(corner[tap / 3 * kSide + tap % 3][c], taps[tap * channels + c], rest);
      }
    }
    return reduce_lanes<op::add<float>>(Vec<float, kLanes>{total}) + rest;
  }

  const Winograd job_;
  const i64 line_ = round_up(job_.channels, kLanes);
  const i64 input_stride_ = kPositions * line_ + kPanel;  // no power of two, for the cache's sake
  Workspace& space_;
};

template <int Tile>
void solve_region(const void* job, void* workspace, i64 /*batch*/, Span tiles, Span columns) {
  Region<Tile>(*static_cast<const Winograd*>(job), workspace).solve(tiles, columns);
}

}  // namespace

void solve(const Winograd& job) {
  const i64 tiles =
      job.images * divide_up(job.out_height, job.tile) * divide_up(job.out_width, job.tile);
  share_out({&job, 1, tiles, job.columns, job.channels * (job.tile + 2) * (job.tile + 2),
             smallest_piece, job.tile == 2 ? solve_region<2> : solve_region<4>});
}

}  // namespace graphc::host
