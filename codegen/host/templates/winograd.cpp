// A block of tiles is transformed, multiplied at each position of a tile, and transformed back,
// without leaving the cache. A window of more than three taps along a side is cut into pieces of
// three, whose inputs count as further channels. The pixels of a tile are the dilation apart.
//
// The transforms spread the rounding error of a large pixel over its whole tile, and an infinity or
// a NaN too. So a result that is small beside its tile's products is computed again directly.
#include "graphc/winograd.h"

#include "graphc/threads.h"
#include "graphc/winograd_transforms.h"

namespace graphc::host {
namespace {

constexpr i64 kMostTiles = 64;
constexpr i64 kStreamedTiles = 12;  // when the taps stay in the cache
constexpr i64 kInputFloats = 400 << 10;
constexpr float kMostLoss =
    32;  // a result's error may grow by this factor for its neighbours' sake

static_assert(kLanes <= winograd::kFewestChannels && winograd::kMostDepth <= kLongestLine);

struct Workspace {
  float inputs[kInputFloats];
  float products[kMostTiles * (36 * kWidestGroup + kPanel)];
  float results[16 * kWidestGroup];
  float floors[kWidestGroup];  // the least square of a result that is trusted
  float copies[36 * kLongestLine];
};

// How tiles cover one axis. Those of a run interleave, one for each step of the dilation.
struct Axis {
  Axis(int tile, int taps, int dilation, i64 results)
      : taps(taps),
        dilation(dilation),
        pieces(winograd::pieces_of(taps, tile)),
        interleaved(tile == 1 ? 1 : dilation),
        run(tile * interleaved),
        tiles(divide_up(results, run) * interleaved) {}

  // How many steps from `first` stay below `end`.
  i64 steps_below(i64 first, i64 end) const {
    const i64 length = op::max<i64>(end - first, 0);
    return dilation == 1 ? length : divide_up(length, dilation);
  }

  int taps, dilation, pieces, interleaved, run;
  i64 tiles;
};

Axis axis_down(const Winograd& job) {
  return {job.tile.height, job.window.height, job.window.row_dilation, job.out_height};
}

Axis axis_across(const Winograd& job) {
  return {job.tile.width, job.window.width, job.window.dilation, job.out_width};
}

i64 taps_of_column(const Winograd& job) {
  return winograd::side_of(job.tile.height) * winograd::side_of(job.tile.width) * job.channels *
         axis_down(job).pieces * axis_across(job).pieces;
}

bool stays_cached(const Winograd& job, i64 columns) {
  return taps_of_column(job) * columns * 2 * i64{sizeof(float)} <= level2_cache_bytes();
}

// A piece of the columns would transform its tiles again.
Extent smallest_piece(const void* job, Extent region) {
  const bool taps_stay = stays_cached(*static_cast<const Winograd*>(job), region.columns);
  return {taps_stay ? kStreamedTiles : kMostTiles, region.columns};
}

template <int Height, int Width>
class Region {
 public:
  Region(const Winograd& job, void* workspace)
      : job_(job), space_(laid_out_as<Workspace>(workspace)) {}

  void solve(Span tiles, Span columns) const {
    const bool taps_stay = stays_cached(job_, columns.count);
    const i64 streamed = kStreamedTiles * (Height == 1 ? 2 : 1);
    const i64 most = op::min(taps_stay ? streamed : kMostTiles, kInputFloats / input_stride_);
    const i64 length = op::min(round_up(even_length(tiles.count, most), 6), most);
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
  static constexpr int kRows = winograd::side_of(Height), kColumns = winograd::side_of(Width);
  static constexpr int kPositions = kRows * kColumns;
  static constexpr int kTapsDown = kRows - Height + 1, kTapsAcross = kColumns - Width + 1;
  // With random data, the squares of a tile's products add up to this many squares of a result.
  static constexpr float kUsualEnergy = Height == 4 ? 123 : Height == 2 ? 5.4f : 11.1f;
  static constexpr float kTrustedShare = 1 / (kUsualEnergy * kMostLoss * kMostLoss);

  // A tile's first result, and its place among those that it interleaves with.
  struct Corner {
    i64 image, y, x;
    int y_phase, x_phase;
  };

  // The first tap of a piece of the window.
  struct Piece {
    int y, x;
  };

  Corner corner_of(i64 tile) const {
    const i64 row = tile / across_.tiles % down_.tiles, column = tile % across_.tiles;
    const int y_phase = row % down_.interleaved, x_phase = column % across_.interleaved;
    return {tile / across_.tiles / down_.tiles, row / down_.interleaved * down_.run + y_phase,
            column / across_.interleaved * across_.run + x_phase, y_phase, x_phase};
  }

  // Gives false where the axis starts over.
  static bool advance(const Axis& axis, i64 results, i64& at, int& phase) {
    if (++phase < axis.interleaved) return ++at, true;
    phase = 0;
    at += axis.run - axis.interleaved + 1;
    return at < results || (at = 0);
  }

  Corner after(Corner at) const {
    if (!advance(across_, job_.out_width, at.x, at.x_phase) &&
        !advance(down_, job_.out_height, at.y, at.y_phase)) {
      ++at.image;
    }
    return at;
  }

  template <typename Use>
  GRAPHC_INLINE void for_each_piece(const Use& use) const {
    for (int y = 0; y < down_.taps; y += kTapsDown) {
      for (int x = 0; x < across_.taps; x += kTapsAcross) use(Piece{y, x});
    }
  }

  // What only a short piece's missing taps would meet is left out, as padding is.
  void locate(Corner at, Piece piece, const float* (&pixels)[kPositions]) const {
    for (const float*& pixel : pixels) pixel = kZeros;
    const i64 left = at.x + piece.x * across_.dilation - job_.left;
    const i64 first = across_.steps_below(left, 0);
    const i64 columns = op::min(kColumns, across_.taps - piece.x + Width - 1);
    const bool is_whole = left + (columns - 1) * across_.dilation < job_.width;
    const i64 count = (is_whole ? columns : across_.steps_below(left, job_.width)) - first;
    const int rows = op::min(kRows, down_.taps - piece.y + Height - 1);
    for (int i = 0; i < rows && count > 0; ++i) {
      const i64 y = at.y + (piece.y + i) * down_.dilation - job_.top;
      if (y < 0 || y >= job_.height) continue;
      const i64 start = (at.image * job_.height + y) * job_.width + left + first * across_.dilation;
      job_.locate(job_.problem, {start, count}, job_.channels, pixels + i * kColumns + first,
                  space_.copies + i * kColumns * job_.channels);
    }
  }

  void take_in(Corner at, float* to) const {
    const i64 channels = job_.channels;
    const i64 line = line_;
    for_each_piece([&](Piece piece) GRAPHC_LOOP {
      const float* pixels[kPositions];
      locate(at, piece, pixels);
      for (i64 next = 0; next < channels; next += kLanes) {
        const i64 c = op::min(next, channels - kLanes);
        transform_tile<kRows, kColumns, kRows, kColumns>(
            [&](int position) { return load_floats(pixels[position] + c); },
            [&](int position, Floats value) { store_floats(to + position * line + c, value); });
      }
      to += channels;
    });
  }

  Panels taps_at(int position, Span group) const {
    const i64 panel = position * divide_up(job_.columns, kPanel) + group.first / kPanel;
    const i64 stride = depth_ * kPanel;
    return {job_.panels + panel * stride, stride, group.count, depth_};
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
      multiply({rows, tiles, depth_, taps_at(position, group),
                space_.products + position * round_up(group.count, kLanes), stride, false, next});
    }
  }

  Extent results_at(Corner at) const {
    const auto along = [](const Axis& axis, int tile, i64 first, i64 end) {
      return first + (tile - 1) * axis.dilation < end ? tile : axis.steps_below(first, end);
    };
    return {along(down_, Height, at.y, job_.out_height),
            along(across_, Width, at.x, job_.out_width)};
  }

  void give_out(Corner at, Span group, const float* products) const {
    const i64 width = round_up(group.count, kLanes);
    float* results = space_.results;
    Floats floor = {};
    for (i64 n = 0; n < width; n += kLanes) {
      Floats energy[2] = {};
      transform_tile<kRows, kColumns, Height, Width>(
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
    const Extent extent = results_at(at);
    if (is_doubtful(floor, extent, group.count)) recompute(at, extent, group);
    for (i64 i = 0; i < extent.rows; ++i) {
      const i64 y = at.image * job_.out_height + at.y + i * down_.dilation;
      job_.finish(job_.problem, 0, {y * job_.out_width + at.x, extent.columns}, group,
                  results + i * Width * kWidestGroup, kWidestGroup);
    }
  }

  // Any one result may be small by chance. So each lane adds up its columns, and several lanes or
  // pixels must fall short: more of them, where a lane has only one column.
  bool is_doubtful(Floats floor, Extent pixels, i64 columns) const {
    Ints doubts = (floor != floor) & kLanes;
    for (i64 i = 0; i < pixels.rows; ++i) {
      for (i64 j = 0; j < pixels.columns; ++j) {
        const float* pixel = space_.results + (i * Width + j) * kWidestGroup;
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
    bool is_trusted[Height * Width * kWidestGroup];
    for (int slot = 0; slot < Height * Width * kWidestGroup; ++slot) {
      float& result = space_.results[slot];
      is_trusted[slot] = result * result >= space_.floors[slot % kWidestGroup];
      if (!is_trusted[slot]) result = 0;
    }
    for_each_piece([&](Piece piece) {
      const float* pixels[kPositions];
      locate(at, piece, pixels);
      for (i64 n = 0; n < group.count; ++n) {
        for (i64 i = 0; i < extent.rows; ++i) {
          for (i64 j = 0; j < extent.columns; ++j) {
            const i64 slot = (i * Width + j) * kWidestGroup + n;
            if (is_trusted[slot]) continue;
            space_.results[slot] += piece_sum(pixels + i * kColumns + j, piece, group.first + n);
          }
        }
      }
    });
  }

  float piece_sum(const float* const* corner, Piece piece, i64 column) const {
    const i64 channels = job_.channels;
    const i64 whole = channels / kLanes * kLanes;
    Floats total = {};
    float rest = 0;
    for (int y = piece.y; y < op::min(piece.y + kTapsDown, down_.taps); ++y) {
      for (int x = piece.x; x < op::min(piece.x + kTapsAcross, across_.taps); ++x) {
        const float* pixel = corner[(y - piece.y) * kColumns + x - piece.x];
        const float* taps = job_.taps + ((column * down_.taps + y) * across_.taps + x) * channels;
        Floats sum = {};
        for (i64 c = 0; c < whole; c += kLanes) {
          sum = multiply_add(load_floats(pixel + c), load_floats(taps + c), sum);
        }
        for (i64 c = whole; c < channels; ++c) rest = multiply_add(pixel[c], taps[c], rest);
        total += sum;
      }
    }
    return reduce_lanes<op::add<float>>(Vec<float, kLanes>{total}) + rest;
  }

  const Winograd job_;
  const Axis down_ = axis_down(job_), across_ = axis_across(job_);
  const i64 depth_ = job_.channels * down_.pieces * across_.pieces;
  const i64 line_ = round_up(depth_, kLanes);
  const i64 input_stride_ = kPositions * line_ + kPanel;  // no power of two, for the cache's sake
  Workspace& space_;
};

template <int Height, int Width>
void solve_region(const void* job, void* workspace, i64 /*batch*/, Span tiles, Span columns) {
  Region<Height, Width>(*static_cast<const Winograd*>(job), workspace).solve(tiles, columns);
}

// A band lies in one image, and is whole rows of tiles but for the image's end.
Band in_tiles(const Winograd& job, Band band, i64 tiles_in_image) {
  const i64 lines = band.lines / job.images;
  const i64 image = band.first / lines;
  const auto tile_at = [&](i64 line) {
    return image * tiles_in_image + divide_up(line - image * lines, job.tile.lines) *
                                        (tiles_in_image / divide_up(lines, job.tile.lines));
  };
  return {tile_at(band.first), tile_at(band.end), job.images * tiles_in_image, band.workspace};
}

}  // namespace

void solve(const Winograd& job, Band band) {
  const i64 tiles = axis_down(job).tiles * axis_across(job).tiles;
  share_out({&job, 1, job.images * tiles, job.columns, taps_of_column(job), smallest_piece,
             job.tile.height == 1   ? solve_region<1, 4>
             : job.tile.height == 2 ? solve_region<2, 2>
                                    : solve_region<4, 4>},
            band ? in_tiles(job, band, tiles) : band);
}

}  // namespace graphc::host
