#include "passes/dead_code.h"

#include "ir/rewrite.h"

namespace graphc {

FunctionRef remove_dead_code(const Function& function) {
  return Rewriter(function).run([](const Node&) { return std::nullopt; });
}

}  // namespace graphc
