// Convolutions, and the operators that lay their windows out as columns.
#include "core/support/error.h"
#include "ir/import/fx/aten/windows.h"
#include "ir/import/fx/operators.h"

namespace graphc::fx {
namespace {

Value convolve(Call& c, bool transposed) {
  const Value weight = c.tensor("weight");
  const int axes = weight.rank() - 2;
  if (axes < 1) throw InputError("the weight {} has no spatial axis", weight.type().to_string());
  ops::Window window = window_of(c, axes);
  const Shape extra = transposed ? c.sizes("output_padding", axes) : Shape();
  for (size_t i = 0; i < extra.size(); ++i) window.high_pads[i] = window.high_pads[i] - extra[i];
  if (c["padding"].is<std::string>() && c.text("padding") != "valid") {
    if (c.text("padding") != "same") throw InputError("unknown padding '{}'", c.text("padding"));
    for (int i = 0; i < axes; ++i) {
      const Size total = (weight.size(i + 2) - 1) * window.dilations[i];
      window.low_pads[i] = floor_div(total, 2);
      window.high_pads[i] = total - window.low_pads[i];
    }
  }
  const auto function = transposed ? ops::transposed_convolution : ops::convolution;
  return batched(c.b, c.self(), axes, [&](Value x) {
    return function(c.b, x, weight, c.optional_tensor("bias"), window, c.integer("groups"));
  });
}

}  // namespace

void add_convolutions(OperatorTable& t) {
  constexpr int kTraits = kMatrix | kKeepsLayout;
  t.add("conv1d.default|padding conv2d.default|padding conv3d.default|padding",
        "input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1", kTraits,
        [](Call& c) { return convolve(c, false); });
  t.add("conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
        "input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1",
        kTraits, [](Call& c) { return convolve(c, true); });
  const auto general = [](Call& c) { return convolve(c, c.flag("transposed")); };
  const std::string parameters =
      "input, weight, bias, stride, padding, dilation, transposed, output_padding, groups";
  t.add("convolution", parameters, kTraits, general);
  t.add("_convolution", parameters + ", benchmark, deterministic, cudnn_enabled, allow_tf32",
        kTraits, general);

  t.add("im2col", "self, kernel_size, dilation, padding, stride", kPlain, [](Call& c) {
    return batched(c.b, c.self(), 2, [&](Value x) {
      return ops::image_to_columns(c.b, x, c.sizes("kernel_size", 2), window_of(c, 2));
    });
  });
  t.add("col2im", "self, output_size, kernel_size, dilation, padding, stride", kPlain, [](Call& c) {
    return batched(c.b, c.self(), 1, [&](Value x) {
      return ops::columns_to_image(c.b, x, c.sizes("output_size", 2), c.sizes("kernel_size", 2),
                                   window_of(c, 2));
    });
  });
}

}  // namespace graphc::fx
