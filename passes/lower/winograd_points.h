// What the Winograd pass, which transforms the weights, and the host's template, which transforms
// the rest, must agree on. It is also embedded as a template, so it includes nothing.
#pragma once

namespace graphc::winograd {

// Tiles of 2x2 results use the points 0, 1 and -1. Tiles of 4x4 use 0 and these two with either
// sign, which lose fewer digits than 1 and 2 would.
inline constexpr float kNear = 0.625f;
inline constexpr float kFar = 1.5f;

inline constexpr int kFewestChannels = 16;
inline constexpr int kMostDepth = 1024;  // the channels, times the pieces of the window

// A side of one result is not transformed.
constexpr int side_of(int tile) {
  return tile == 1 ? 1 : tile + 2;
}

// Each has three taps, or one along a side that is not transformed.
constexpr int pieces_of(int taps, int tile) {
  return tile == 1 ? taps : (taps + 2) / 3;
}

}  // namespace graphc::winograd
