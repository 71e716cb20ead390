// Finds the sliding windows that a reduction reads, and chooses each thread's tile.
#pragma once

#include <optional>

#include "core/target/target.h"
#include "ir/graph.h"

namespace graphc {

// Two axes of the view that walk one axis of the image: result r and tap t read its element
// r * stride + t * dilation. The two factors have no common divisor. Without axes, it is one point.
struct Slide {
  static constexpr int kNoAxis = -1;

  int result_axis = kNoAxis;
  int tap_axis = kNoAxis;
  Size results = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size unit;  // between two elements of the image

  // A tile's results are `dilation` apart, so that they share their elements as if it were 1.
  int64_t tile = 1;

  Size tiles() const { return ceil_div(results, tile * dilation) * dilation; }
  bool is_ragged() const { return !exact_quotient(results, tile * dilation); }
  Size image_length() const { return (results - 1) * stride + (taps - 1) * dilation + 1; }
  int64_t span(int64_t of_taps) const { return (tile - 1) * stride + of_taps; }
};

struct WindowPlan {
  Value view;    // [others and slides' results..., channels, taps...]
  Slide down;    // a thread takes one of its lines at a time
  Slide across;  // and holds such a line in registers, or a stretch of it
  int channel_axis = 0;
  int lanes = 1;
  int64_t taps_in_stretch = 1;
  // Adjacent threads take this many channels, and then the next tile, with the same weights.
  Size channels_together;
  // In the smallest batch. A tile that suits it wastes little on a larger one.
  int64_t results = 0;

  Size channels() const { return view.size(channel_axis); }
  int64_t products_in_plane() const {
    return down.tile * across.tile * lanes * down.taps * across.taps;
  }
};

// `body` is a kernel of rows.
std::optional<WindowPlan> plan_windows(const Function& body, int most_lanes, const Target& gpu);

}  // namespace graphc
