// What a run will cost, read off the manifest's steps: its launches, its loops and its waits.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/artifact/manifest.h"

namespace graphc::cli {

// Upper bounds, since a branch counts as its costlier side and an empty launch is skipped.
struct Counts {
  Size launches;
  Size waits;
};

struct LoopCost {
  std::optional<Size> turns;  // none if the data decides
  Counts each_turn;
  std::vector<std::string> kernels;
};

// For the GPU, which then idles until the host has launched more.
struct Wait {
  std::string cause;
  int places = 1;  // in the program; a loop passes its own in every turn
  bool in_loop = false;
};

struct RunCosts {
  Counts total;  // with no turn of the loops whose turns the data decides
  std::vector<LoopCost> loops;
  std::vector<Wait> waits;
};

RunCosts costs_of(const manifest::Manifest& manifest);

}  // namespace graphc::cli
