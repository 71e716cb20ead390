// What convolution and pooling share: their window arguments, and inputs without a batch axis.
#pragma once

#include "ir/import/fx/call.h"
#include "ir/ops/window.h"

namespace graphc::fx {

// From whichever of `stride`, `padding` and `dilation` the operator has.
inline ops::Window window_of(const Call& c, int spatial_axes) {
  const Shape pads = c["padding"].is<std::string>() ? Shape() : c.sizes("padding", spatial_axes);
  const ops::Window window{c.integers("stride", spatial_axes), c.integers("dilation", spatial_axes),
                           pads, pads};
  return window.completed(spatial_axes);
}

// Applies `function`, which needs [N, C, spatial...], to a tensor that may lack N.
template <typename Function>
Value batched(Builder& b, Value x, int spatial_axes, const Function& function) {
  if (x.rank() != spatial_axes + 1) return function(x);
  return b.squeeze(function(b.unsqueeze(x, 0)), 0);
}

}  // namespace graphc::fx
