// The register tiles for u8 times i8. Their sums are exact, and wrap as i32 does.
#pragma once

#include "graphc/step_plan.h"
#include "graphc/streams.h"

namespace graphc::host {

using ByteEncoding = Encoding<Format::i8, StepPlan::kStep>;

inline constexpr i64 kWidestStrip = 128;
inline constexpr i64 kIntegerSumsStride = kWidestStrip + kPanel;

// A strip of columns over one slice of the depth.
struct IntegerProduct {
  const u8* const* a;  // as Operand::locate leaves them
  i64 rows;
  i64 run;   // whole chain spans, or 0 for whole lines
  i64 skip;  // what the lines have before the slice
  i64 steps;
  const u8* levels;
  i64 panel_bytes;
  i64 panels;
  const u8* plans;  // the first panel's
  i64 plan_stride;
  i32* sums;
  bool resumes;     // adds to the sums
  i64 next_panels;  // how many of those from the second on are worth fetching early
};

void multiply(const IntegerProduct& product);

inline constexpr int kFewIntegerRows = 3;

// For rows of bytes that are padded to whole steps.
void stream_bytes(const Streams& streams, i64 rows);

}  // namespace graphc::host
