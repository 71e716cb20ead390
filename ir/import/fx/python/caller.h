// Carries out one node of a graph of Python calls, as Dynamo and torch.fx.symbolic_trace record
// them. Nothing is lowered here: each call comes down to operators of the ATen table.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ir/import/fx/python/overloads.h"
#include "ir/import/fx/text/python_syntax.h"

namespace graphc::fx::python {

struct Definition;

class Caller {
 public:
  // Builds one ATen call. `is_result` says that what it gives is the result of the node.
  using RunOperator = std::function<Object(const Overload&, const Arguments&, bool is_result)>;

  Caller(Builder& builder, Memory& memory, std::optional<DType>& autocast, RunOperator run)
      : b(builder), memory(memory), autocast(autocast), run_(std::move(run)) {}

  Builder& b;
  Memory& memory;
  std::optional<DType>& autocast;  // of the graph's later nodes

  Object call(const std::string& target, Arguments arguments, bool is_result);
  // A step on the way to the result.
  Object operator()(const std::string& target, const List& arguments);

  // These throw InputError for what is no tensor.
  Shape shape_of(const Object& tensor) const;
  Object dtype_of(const Object& tensor) const;

 private:
  using Variables = std::map<std::string, Object, std::less<>>;

  Object run_definition(const Definition& definition, const List& bound, bool is_result);
  Object evaluate(const Expression& expression, const Variables& variables, bool is_result);
  Object evaluate_call(const Expression& call, const Variables& variables, bool is_result);

  RunOperator run_;
  int depth_ = 0;
};

bool is_tensor(const Object& object);
// Python's truth of what is known when compiling. Throws InputError for anything else.
bool is_true(const Object& object);

}  // namespace graphc::fx::python
