// Keeps an image channels-last through work on a reshape of it, as a group or instance norm is.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/rewrite.h"

namespace graphc {

// Rules for a rewriter.
class ReshapedImages {
 public:
  ReshapedImages(const Function& function, Rewriter& rewriter);

  // Elementwise work is done on the image itself.
  std::optional<Value> compute_on_image(const Node& node);
  // A reduction over whole channels reads a pixel's share of them at a time. What lies between it
  // and an earlier statistic of the same rows is computed again for it, so that the two share a
  // kernel and nothing goes to memory.
  std::optional<Value> reduce_by_pixels(const Node& node);
  std::optional<Value> reshape(const Node& node);

 private:
  // The [N, pixels..., C] of which the new function's value is a reshape of [N, C, pixels...].
  Value image_behind(Value value);
  Value as_reshaped(Value image, const Shape& shape);
  bool follows_statistic(Value old, Size width, int budget) const;
  Value by_pixels(Value old, const Shape& by_channels);

  Rewriter& rewriter_;
  std::vector<bool> is_statistic_;  // follows from reductions and literals alone
  std::unordered_map<Value, Value> images_;
};

}  // namespace graphc
