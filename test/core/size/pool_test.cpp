#include "core/size/pool.h"

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "core/size/size.h"
#include "core/support/error.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

Size sample(const std::string& name) {
  const Size n = Size::symbol(name);
  return floor_div(n * Size::index("i", n + 1), 3) + min(n, 7) * n;
}

int64_t value_at_nine(Size size) {
  SizeBindings bindings;
  for (const Size symbol : size.symbols()) bindings[symbol] = 9;
  return size.evaluate(bindings);
}

TEST_CASE("a pool frees its sizes") {
  const size_t before = interned_size_count();
  {
    const SizePool pool;
    sample("pooled");
    CHECK(interned_size_count() > before);
    Size deep = Size::symbol("deep");
    const auto deepen = [&] {
      while (true) deep = floor_div(Size::symbol("pooled"), deep + 1);
    };
    CHECK_THROWS_AS(deepen(), InputError);
  }
  CHECK(interned_size_count() == before);
}

TEST_CASE("pools share equal sizes, and may end in any order") {
  const size_t before = interned_size_count();
  auto first = std::make_unique<SizePool>();
  const Size early = sample("shared");
  first->close();
  {
    const SizePool second;
    const Size late = sample("shared");
    CHECK(late == early);
    first.reset();
    CHECK(late == sample("shared"));
    CHECK(value_at_nine(late) == 90);
  }
  CHECK(interned_size_count() == before);
}

TEST_CASE("a size made outside any pool keeps its parts") {
  auto pool = std::make_unique<SizePool>();
  const Size part = sample("part");
  pool->close();
  const Size lasting = max(part, 100) + 2 * part;
  pool.reset();
  CHECK(value_at_nine(lasting) == 280);
  CHECK(lasting == max(sample("part"), 100) + 2 * sample("part"));
}

TEST_CASE("threads free pools of the same sizes") {
  const size_t before = interned_size_count();
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int turn = 0; turn < 300; ++turn) {
          const SizePool pool;
          wrong += value_at_nine(sample("n" + std::to_string(turn % 3))) != 90;
        }
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(interned_size_count() == before);
}

}  // namespace
}  // namespace graphc
