// A kernel's results as lines, such as the rows of images. The stages of a chain count in these.
#pragma once

#include "ir/kernel_description.h"

namespace graphc {

struct Lines {
  Size images;
  Size count;  // in each image
  Size elements;

  Size total() const { return images * count; }
};

inline Lines lines_of(const Function& body) {
  const Value result = stored_value(body.results()[0]);
  const std::span<const Size> shape = result.shape();
  // A bare product has its pixels in one axis, and may take their shape from its image.
  for (const Value image : result.is(Op::kMatMul) ? body.parameters() : std::vector<Value>()) {
    if (image.rank() == 4 &&
        product(shape.first(shape.size() - 1)) == product(std::span(image.shape()).first(3))) {
      return {image.size(0), image.size(1), image.size(2) * shape.back()};
    }
  }
  if (shape.size() >= 3) return {shape[0], shape[1], product(shape.subspan(2))};
  return {1, shape.empty() ? 1 : shape[0], shape.size() == 2 ? shape[1] : 1};
}

}  // namespace graphc
