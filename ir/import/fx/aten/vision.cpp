// torchvision's operators.
#include <algorithm>

#include "ir/import/fx/operators.h"
#include "ir/ops/detection.h"
#include "ir/ops/movement.h"

namespace graphc::fx {
namespace {

Object suppress(Call& c) {
  Builder& b = c.b;
  ops::expect_rank(c.self(), 2, "the boxes");
  const Size count = c.self().size(0);
  const Shape row = {1, 1, count};
  const Value kept = ops::non_max_suppression(
      b, b.reshape(c.self(), {1, count, 4}), b.reshape(c.tensor("scores"), row),
      b.fill(DType::kBool, 1, row), c.operand("iou_threshold", DType::kF32), count);
  return ops::pick(b, kept, 1, 2);
}

Shape bins_of(const Call& c) {
  return {c.size("pooled_height"), c.size("pooled_width")};
}

Object roi_align(Call& c) {
  const Value rois = c.b.reshape(c.tensor("rois"), {c.tensor("rois").size(0), 5});
  return ops::roi_align(c.b, c.self(), c.b.narrow(rois, 1, 1, 4), c.b.narrow(rois, 1, 0, 1),
                        {bins_of(c),
                         c.number("spatial_scale"),
                         c.flag("aligned"),
                         {std::max<int64_t>(c.integer("sampling_ratio"), 0)}});
}

Object roi_pool(Call& c) {
  return List{ops::roi_pool(c.b, c.self(), c.tensor("rois"), bins_of(c), c.number("spatial_scale")),
              only_for_training()};
}

Object deformable_convolution(Call& c) {
  ops::expect_rank(c.self(), 4, "the input");
  const Shape pads = {c.size("pad_h"), c.size("pad_w")};
  const ops::Window window{{c.integer("stride_h"), c.integer("stride_w")},
                           {c.integer("dilation_h"), c.integer("dilation_w")},
                           pads,
                           pads};
  const Value mask = c.flag("use_mask") ? c.tensor("mask") : Value{};
  return ops::deformable_convolution(c.b, c.self(), c.tensor("weight"), c.optional_tensor("bias"),
                                     window.completed(2), c.size("groups"),
                                     {c.tensor("offset"), mask, c.size("offset_groups")});
}

}  // namespace

void add_vision(OperatorTable& t) {
  const std::string regions = "input, rois, spatial_scale, pooled_height, pooled_width";
  t.add("torchvision::nms", "dets, scores, iou_threshold", kPlain, suppress);
  t.add("torchvision::roi_align", regions + ", sampling_ratio, aligned", kPlain, roi_align);
  t.add("torchvision::roi_pool", regions, kPlain, roi_pool);
  t.add("torchvision::deform_conv2d",
        "input, weight, offset, mask, bias, stride_h, stride_w, pad_h, pad_w, dilation_h, "
        "dilation_w, groups, offset_groups, use_mask",
        kPlain, deformable_convolution);
}

}  // namespace graphc::fx
