#include "core/support/error.h"

#include "test/support/catch.h"

namespace graphc {

TEST_CASE("an error keeps its context, its node, its cause and its way out apart") {
  InputError error("'{}' is complex; pass {} of it; or else", "a; b", "the real part");
  error.blame("inner");
  error.add_context("node 'inner'");
  error.blame("outer");
  error.add_context("model.onnx");

  const Diagnostic& diagnostic = error.diagnostic();
  CHECK(diagnostic.kind == ExitStatus::kBadInput);
  CHECK(diagnostic.context == "model.onnx: node 'inner'");
  CHECK(diagnostic.node == "inner");
  CHECK(diagnostic.cause == "'a; b' is complex");
  CHECK(diagnostic.way_out == "pass the real part of it; or else");
  CHECK(error.what() == diagnostic.context + ": " + diagnostic.cause + "; " + diagnostic.way_out);
}

TEST_CASE("a name cannot pass for a way out, and a bug has none") {
  CHECK(InputError("there is no '{}'", "a; b").diagnostic().way_out.empty());
  CHECK(InternalError("one; two").diagnostic().cause == "one; two");
}

}  // namespace graphc
