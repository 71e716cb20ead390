#include "ir/verifier.h"

#include "core/support/error.h"
#include "ir/index_map.h"
#include "ir/text/text.h"
#include "test/support/catch.h"

namespace graphc {
namespace {

Module with_statements(const std::string& statements) {
  return parse_module(R"(
    func negate(%a: f32[n, 4]) { %b = neg %a  return %b }
    func negate_on_host(%a: f32[n, 4]) { %b = neg %a @host  return %b }
    func needs_k() { %a: i64[] = index [k]  return %a }
    func binds_k(%a: i64[n, 4]) { read_size %a [0] as k  return }
    func main(%x: f32[n, 4], %i: i64[n, 4]) {)" +
                      statements + " return %x }");
}

TEST_CASE("the verifier names the rule that a node breaks") {
  const auto [statements, message] = GENERATE(table<std::string, std::string>({
      {"%y = add %x",
       "node 2 of main, add(f32[n, 4]) -> f32[n, 4], from 'y': the operator takes 2"},
      {"%y = add %x, %i", "one element type"},
      {"%y: f32[4] = neg %x", "the result's shape"},
      {"%y = exp %i", "does not take this element type"},
      {"%y: f32[n, 4] = less %x, %x", "gives bool"},
      {"%y = select %x, %x, %x", "must be bool"},
      {"%y: f32[n, 4] = bitcast %i", "one width"},
      {"%y: i64[4] = view %x [i0]", "keep the element type"},
      {"%y: f32[n, 4] = pad %x low [0, 1] with 0", "must fit"},
      {"%y: f32[n, 7] = concat %x, %x axis 1", "add up"},
      {"%y: f32[n, 4] = gather %x, %x axes [0, *]", "must be integers"},
      {"%y: f32[n, 4] = gather %x, %i axes [*, *]", "needs an index tensor"},
      {"%y = scatter %x, %x, %i axes [0, *] by sub", "the combiner"},
      {"%y: f32[4] = reduce %x by add", "without its last axes"},
      {"%y: f32[n, 4] = matmul %x, %x", "inner sizes"},
      {"%y: f32[n, n] = conv %x, %x groups 2", "times the groups"},
      {"%y: i32[n, 4] = sort %x", "must be i64"},
      {"read_size %x [0] as k", "integers or bools"},
      {"%y = call negate(%i)", "parameter 0 of negate is f32[n, 4]"},
      {"%y: f32[4] = fusion negate(%x)", "result 0 of negate gives f32[n, 4]"},
      {"%y = if %x when [n] then negate else needs_k", "needs_k takes 0 arguments"},
      {"%y = while %x carried 1 do negate", "bool scalar"},
      {"%y: i64[3] = for carried 0 each k below [n] do needs_k", "gives i64[n]"},
      {"%y: f32[m] = fill 0", "nothing has bound the symbol m"},
      {"%y = call needs_k() read_size %i [0] as k", "nothing has bound the symbol k"},
      {"call binds_k(%i) %y = call needs_k()", "nothing has bound the symbol k"},
      {"read_size %i [0] as n", "bound twice"},
  }));
  CAPTURE(statements);
  const Module module = with_statements(statements);
  CHECK_THROWS_AS(verify(module), InternalError);
  CHECK_THROWS_WITH(verify(module), ContainsSubstring(message));
}

TEST_CASE("a symbol is visible in the functions that follow its binding") {
  CHECK_NOTHROW(verify(with_statements("read_size %i [0] as k %y = call needs_k()")));
  CHECK_NOTHROW(verify(with_statements("%y: i64[n] = for carried 0 each k below [n] do needs_k")));
}

TEST_CASE("operands and coordinates must be the node's own") {
  const Module other = with_statements("");
  const Value foreign = other.main->parameters()[0];
  Function function("f");
  const Value x = function.append(*foreign.node).value();
  SECTION("an operand") {
    function.append({Op::kNeg, {foreign}, {x.type()}});
    CHECK_THROWS_WITH(verify(function), ContainsSubstring("earlier node of this function"));
  }
  SECTION("a result") {
    function.set_results({foreign});
    CHECK_THROWS_WITH(verify(function), ContainsSubstring("not its own"));
  }
  SECTION("a coordinate") {
    function.append({Op::kView, {x}, {x.type()}, attr::IndexMap{coordinates({5})[0]}});
    CHECK_THROWS_WITH(verify(function), ContainsSubstring("a coordinate of another shape"));
  }
}

TEST_CASE("in a partitioned module only transfers cross devices") {
  const auto partitioned = [](const std::string& statements) {
    Module module = with_statements(statements);
    CHECK_NOTHROW(verify(module));
    module.report.partitions = {{.device = Device::kCuda}, {.device = Device::kHost}};
    return module;
  };
  CHECK_NOTHROW(
      verify(partitioned("%a = neg %x %b = transfer %a @host/1 %c = add %b, %x @host/1")));
  CHECK_THROWS_WITH(verify(partitioned("%a = neg %x %b = neg %a @host/1")),
                    ContainsSubstring("without a transfer"));
  CHECK_THROWS_WITH(verify(partitioned("%a = neg %x @host/1 %b = transfer %a")),
                    ContainsSubstring("later partition"));
  CHECK_THROWS_WITH(verify(partitioned("%a = neg %x @host")), ContainsSubstring("no partition 0"));
  CHECK_THROWS_WITH(verify(partitioned("%a = call negate_on_host(%x)")),
                    ContainsSubstring("must be on cuda"));
}

}  // namespace
}  // namespace graphc
