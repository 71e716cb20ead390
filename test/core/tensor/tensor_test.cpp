// Tensors whose data waits until it is read.
#include "core/tensor/tensor.h"

#include <cstring>

#include "core/support/files.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc {
namespace {

constexpr int64_t kLarge = 1 << 15;

Tensor plus_one(const Tensor& x, int& calls, std::string method = "plus one") {
  const auto make = [&calls](std::span<const Tensor> ingredients) {
    ++calls;
    Tensor sum = Tensor::zeros(DType::kI32, ingredients[0].shape());
    for (int64_t at = 0; at < sum.element_count(); ++at) {
      sum.mutable_data<int>()[at] = ingredients[0].data<int>()[at] + 1;
    }
    return sum;
  };
  return Tensor::deferred(DType::kI32, x.shape(), {std::move(method), {x}, make});
}

}  // namespace

TEST_CASE("a deferred tensor is made when it is read, and compared by its recipe") {
  int calls = 0;
  const Tensor zeros = Tensor::zeros(DType::kI32, {kLarge});
  const Tensor ones = plus_one(zeros, calls);
  CHECK(ones.is_made_like(plus_one(zeros, calls)));
  CHECK(ones.hash() == plus_one(zeros, calls).hash());
  CHECK(!ones.is_made_like(plus_one(zeros, calls, "another method")));
  CHECK(!ones.is_made_like(plus_one(ones, calls)));
  CHECK(calls == 0);
  CHECK(ones.loaded().at(7).as_int() == 1);
  CHECK(ones.reshaped({2, kLarge / 2}).at(7).as_int() == 1);
  CHECK(ones.at(8).as_int() == 1);
  CHECK(calls == 2);
  CHECK(ones == Tensor::filled(Scalar::from_int(DType::kI32, 1), {kLarge}));
}

TEST_CASE("a long chain of recipes does not pile up") {
  int calls = 0;
  Tensor count = Tensor::zeros(DType::kI32, {kLarge});
  for (int step = 0; step < 100; ++step) count = plus_one(count, calls);
  CHECK(calls > 0);
  CHECK(count.at(0).as_int() == 100);
  CHECK(calls == 100);
}

TEST_CASE("misaligned weights in a mapped file are read right after their pages are released") {
  const test::TemporaryFolder folder;
  const Tensor expected = Tensor::filled(Scalar::from_int(DType::kI32, 0x01020304), {kLarge});
  write_file_atomically(folder.path() / "weights",
                        "x" + std::string(expected.data<char>(), expected.byte_size()));
  const SharedBytes file = map_file(folder.path() / "weights");
  const Tensor mapped = Tensor::borrow(DType::kI32, {kLarge}, file.bytes.subspan(1), file.owner);
  mapped.stream([&](auto bytes) { CHECK(bytes.data() == file.bytes.data() + 1); });
  CHECK(mapped.is_made_like(expected));
  CHECK(mapped.hash() == expected.hash());
  CHECK(mapped.data<int>()[kLarge - 1] == 0x01020304);
}

}  // namespace graphc
