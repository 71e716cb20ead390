// Operators that work along the last axes: reduce, scan and sort.
#include <algorithm>
#include <numeric>

#include "ir/eval/lanes.h"
#include "ir/eval/operators.h"

namespace graphc::eval {
namespace {

// Float sums run in double, so that the reference does not depend on the order of additions.
DType accumulator_type(Op combiner, DType dtype) {
  return combiner == Op::kAdd && is_float(dtype) ? DType::kF64 : dtype;
}

template <typename Lane>
Lane identity_lane(Op combiner, DType dtype) {
  return load_all<Lane>(Tensor::filled(identity_of(combiner, dtype))).front();
}

// Calls `finish(row, running)` with the running combination of each row, its identity first.
template <typename Finish>
void accumulate_rows(const Tensor& x, Op combiner, int64_t rows, const Finish& finish) {
  const int64_t length = x.element_count() / rows;
  with_lane(accumulator_type(combiner, x.dtype()), [&]<typename Lane>(Lane) {
    std::vector<Lane> running(length + 1, identity_lane<Lane>(combiner, x.dtype()));
    for (int64_t row = 0; row < rows; ++row) {
      load(x, row * length, length, running.data() + 1);
      for (int64_t i = 0; i < length; ++i) {
        running[i + 1] = combine(combiner, running[i], running[i + 1]);
      }
      finish(row, running);
    }
  });
}

}  // namespace

void reduce(const Tensor& x, Op combiner, Tensor& result) {
  accumulate_rows(x, combiner, result.element_count(), [&](int64_t row, const auto& running) {
    store(&running.back(), result, row, 1);
  });
}

void scan(const Tensor& x, Op combiner, Tensor& result) {
  const int64_t length = x.shape().back();
  accumulate_rows(x, combiner, x.element_count() / length, [&](int64_t row, const auto& running) {
    store(running.data() + 1, result, row * length, length);
  });
}

void sort(const Tensor& x, bool descending, Tensor& result) {
  const int64_t length = x.shape().back();
  const int64_t count = result.shape().back();
  with_lane(x.dtype(), [&]<typename Lane>(Lane) {
    std::vector<Lane> keys(length);
    const auto precedes = [&](int64_t left, int64_t right) {
      const Lane smaller = keys[descending ? right : left];
      const Lane larger = keys[descending ? left : right];
      if (smaller < larger || larger < smaller) return smaller < larger;
      if (is_nan(smaller) != is_nan(larger)) return is_nan(larger);
      return left < right;
    };
    std::vector<int64_t> order(length);
    for (int64_t row = 0; row < result.element_count() / count; ++row) {
      load(x, row * length, length, keys.data());
      std::iota(order.begin(), order.end(), 0);
      std::sort(order.begin(), order.end(), precedes);
      store(order.data(), result, row * count, count);
    }
  });
}

}  // namespace graphc::eval
