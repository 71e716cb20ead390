// The operators that are algorithms of their own.
#include "ir/builder/builder.h"

namespace graphc {

Value Builder::argsort(Value x, int axis, bool descending, std::optional<Size> count) {
  const Value rows = move_axis(x, axis, -1);
  Shape shape = rows.shape();
  shape.back() = count.value_or(shape.back());
  return move_axis(make(Op::kSort, {rows}, {DType::kI64, shape}, attr::Sort{descending}), -1, axis);
}

Value Builder::find(Value chosen, Size count) {
  return make(Op::kFind, {chosen}, {DType::kI64, {count}});
}

Value Builder::suppress(Value boxes, Value scores, Value candidates, Value most_overlap,
                        Size limit) {
  return make(Op::kSuppress, {boxes, scores, candidates, most_overlap},
              {DType::kI64, {scores.size(0), scores.size(1), limit}});
}

Value Builder::fourier(Value x, attr::Fourier attributes, Size bins, int parts) {
  Shape shape = x.shape();
  shape.end()[-2] = bins;
  shape.back() = parts;
  return make(Op::kFourier, {x}, {x.dtype(), shape}, attributes);
}

Value Builder::pool_regions(Value x, Value regions, Value images, attr::PoolRegions attributes,
                            const Shape& bins) {
  return make(Op::kPoolRegions, {x, regions, images},
              {x.dtype(), {regions.size(0), bins[0], bins[1], x.size(3)}}, attributes);
}

}  // namespace graphc
