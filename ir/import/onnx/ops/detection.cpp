// The operators of object detectors: region pooling and non-maximum suppression.
#include "ir/ops/detection.h"

#include <algorithm>

#include "ir/import/onnx/operators.h"
#include "ir/import/onnx/ops/shared.h"
#include "ir/ops/math.h"
#include "ir/ops/movement.h"

namespace graphc::onnx {
namespace {

Value roi_align(Builder& b, const Call& n) {
  const ops::RoiAlign options{
      {n.integer("output_height", 1), n.integer("output_width", 1)},
      n.real("spatial_scale", 1),
      n.opset() >= 16 && n.choice<bool>("coordinate_transformation_mode",
                                        {{"half_pixel", true}, {"output_half_pixel", false}}),
      {std::max<int64_t>(n.integer("sampling_ratio", 0), 0),
       n.choice<Op>("mode", {{"avg", Op::kAdd}, {"max", Op::kMax}})}};
  return ops::roi_align(b, n.input(0), n.input(1), n.input(2), options);
}

Value max_roi_pool(Builder& b, const Call& n) {
  return ops::roi_pool(b, n.input(0), n.input(1), n.shape("pooled_shape"),
                       n.real("spatial_scale", 1));
}

// As a low corner and a high one.
Value corners_of(Builder& b, const Call& n, Value boxes) {
  const Value first = b.narrow(boxes, -1, 0, 2);
  const Value second = b.narrow(boxes, -1, 2, 2);
  if (!n.flag("center_point_box"))
    return b.concat({b.min(first, second), b.max(first, second)}, -1);
  const Value half = b.mul(second, 0.5);
  return b.concat({b.sub(first, half), b.add(first, half)}, -1);
}

Value non_max_suppression(Builder& b, const Call& n) {
  const Value scores = n.input(1);
  ops::expect_rank(scores, 3, "the scores");
  const auto scalar = [&](size_t i) {
    return n.optional(i) ? b.reshape(n.input(i), {}) : b.fill(DType::kF32, 0);
  };
  const Value boxes = b.reshape(ops::widen(b, n.input(0)), {scores.size(0), scores.size(2), 4});
  const Value candidates = n.optional(4) ? b.less(b.cast(scalar(4), scores.dtype()), scores)
                                         : b.fill(DType::kBool, 1, scores.shape());
  const Size limit = n.optional(2) ? b.read_sizes(scalar(2))[0] : 0;
  return ops::non_max_suppression(b, corners_of(b, n, boxes), scores, candidates, scalar(3), limit);
}

constexpr Operator kDetectionOperators[] = {
    {"MaxRoiPool", 1, max_roi_pool},
    {"NonMaxSuppression", 10, non_max_suppression},
    {"RoiAlign", 10, roi_align},
};

}  // namespace

Operators detection_operators() {
  return kDetectionOperators;
}

}  // namespace graphc::onnx
