#include "ir/nesting.h"

#include <unordered_set>
#include <utility>

namespace graphc {

std::vector<const Function*> callees_first(const Function& root) {
  struct Visit {
    const Function* function;
    bool callees_done;
  };
  std::vector<const Function*> order;
  std::unordered_set<const Function*> seen;
  std::vector<Visit> stack = {{&root, false}};
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    if (visit.callees_done) order.push_back(visit.function);
    if (visit.callees_done || !seen.insert(visit.function).second) continue;
    stack.push_back({visit.function, true});
    // Pushed backwards, so that they come out in the order of first use.
    const auto& nodes = visit.function->nodes();
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if ((*node)->kind() != OpKind::kNested) continue;
      const std::vector<FunctionRef> callees = functions_in(std::as_const((*node)->attributes));
      for (auto callee = callees.rbegin(); callee != callees.rend(); ++callee) {
        if (*callee) stack.push_back({callee->get(), false});
      }
    }
  }
  return order;
}

}  // namespace graphc
