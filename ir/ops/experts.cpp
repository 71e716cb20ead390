#include "ir/ops/experts.h"

namespace graphc::ops {

Value multiply_chosen(Builder& b, Value x, Value matrices, Value chosen,
                      std::optional<DType> result) {
  const Value products = b.matmul(b.unsqueeze(x, 0), matrices, result);
  return b.gather(products, {b.unsqueeze(chosen, 1)}, {attr::Indexing::kIndexed, 0, 1},
                  {x.size(0), matrices.size(2)});
}

RowGroups::RowGroups(Builder& b, Value chosen, bool sorts)
    : b_(b), order_(sorts ? b.argsort(chosen, 0, false) : Value{}) {}

Value RowGroups::unsorted(Value x) const {
  if (!order_) return x;
  const Value places = b_.scatter(b_.fill(DType::kI64, 0, order_.shape()),
                                  b_.iota(order_.shape(), 0), {order_}, {attr::Indexing::kIndexed});
  return b_.take(x, places, 0);
}

bool is_worth_sorting(Size rows, Size matrices) {
  return !provably_less_equal(2 * rows, matrices);
}

}  // namespace graphc::ops
