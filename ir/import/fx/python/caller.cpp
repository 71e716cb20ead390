#include "ir/import/fx/python/caller.h"

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/python/callee.h"

namespace graphc::fx::python {
namespace {

using Kind = Expression::Kind;

bool is_instance(const Object& object, std::string_view type) {
  if (type == "Tensor") return is_tensor(object);
  if (type == "dtype") return object.is<DType>() || object.is<ComplexType>();
  if (type == "int") return object.is<Size>() && object.constant();
  if (type == "str") return object.is<std::string>();
  GRAPHC_CHECK(type == "list", "the library tests for the type {}", type);
  return object.is<List>();
}

}  // namespace

bool is_tensor(const Object& object) {
  return object.is<TensorId>() || object.is<Complex>();
}

bool is_true(const Object& object) {
  if (object.is_none()) return false;
  if (const auto* items = object.get<List>()) return !items->empty();
  if (const auto* text = object.get<std::string>()) return !text->empty();
  if (const std::optional<double> number = object.constant()) return *number != 0;
  throw InputError(
      "what it does depends on {} that is not known when compiling; make that a constant",
      object.kind());
}

Shape Caller::shape_of(const Object& tensor) const {
  if (const auto* real = tensor.get<TensorId>()) return memory.type(*real).shape;
  const auto* complex = tensor.get<Complex>();
  if (!complex) throw InputError("expected a tensor, not {}", tensor.kind());
  const Shape& pairs = memory.type(complex->pairs).shape;
  return {pairs.begin(), pairs.end() - 1};
}

Object Caller::dtype_of(const Object& tensor) const {
  if (const auto* real = tensor.get<TensorId>()) return memory.type(*real).dtype;
  const auto* complex = tensor.get<Complex>();
  if (!complex) throw InputError("expected a tensor, not {}", tensor.kind());
  return ComplexType{memory.type(complex->pairs).dtype};
}

Object Caller::operator()(const std::string& target, const List& arguments) {
  return call(target, by_position(arguments), /*is_result=*/false);
}

Object Caller::call(const std::string& target, Arguments arguments, bool is_result) {
  if (const Object out = take_out_argument(arguments); !out.is_none()) {
    const Object result = call(target, std::move(arguments), /*is_result=*/false);
    if (shape_of(out) != shape_of(result)) throw InputError("graphc cannot resize an `out` tensor");
    return (*this)("aten.copy_", {out, result});
  }
  const Callee callee = find_callee(target);
  if (callee.builtin) return callee.builtin->run(*this, arguments, is_result);
  if (!callee.is_known()) {
    return apply_number_function(b, target, values_of(arguments), /*may_read_back=*/true);
  }
  if (const std::optional<List> bound = bind_to_definition(callee, arguments)) {
    Object result = run_definition(*callee.definition, *bound, is_result);
    if (!asks_in_place(*callee.definition, *bound)) return result;
    const auto* input = bound->front().get<TensorId>();
    const auto* output = result.get<TensorId>();
    const bool is_unchanged = input && output && input->index == output->index;
    return is_unchanged ? result : (*this)("aten.copy_", {bound->front(), result});
  }
  const Choice choice = choose(callee.overloads, arguments);
  return run_(*choice.overload, by_position(choice.arguments), is_result);
}

Object Caller::run_definition(const Definition& definition, const List& bound, bool is_result) {
  limits::kNesting.check(++depth_);
  Variables variables;
  for (size_t i = 0; i < bound.size(); ++i) {
    variables[definition.signature.parameters[i].name] = bound[i];
  }
  Object result;
  for (const Statement& statement : definition.body) {
    if (statement.test && !is_true(evaluate(*statement.test, variables, false))) continue;
    if (statement.variable.empty()) {
      result = evaluate(statement.value, variables, is_result);
      break;
    }
    Object value = evaluate(statement.value, variables, false);
    variables[statement.variable] = std::move(value);
  }
  --depth_;
  return result;
}

Object Caller::evaluate(const Expression& expression, const Variables& variables, bool is_result) {
  if (expression.kind == Kind::kLiteral) return expression.literal;
  if (expression.kind == Kind::kCall) return evaluate_call(expression, variables, is_result);
  if (expression.kind == Kind::kName) {
    const auto found = variables.find(expression.text);
    GRAPHC_CHECK(found != variables.end(), "the library does not define {}", expression.text);
    return found->second;
  }
  List items;
  for (const Expression& part : expression.parts) items.push_back(evaluate(part, variables, false));
  return items;
}

Object Caller::evaluate_call(const Expression& call, const Variables& variables, bool is_result) {
  const auto part = [&](size_t i) { return evaluate(call.parts.at(i), variables, false); };
  const auto condition = [](bool holds) { return Condition{holds ? 1 : 0}; };
  if (call.text == "torch.sym_ite") {
    return evaluate(call.parts[is_true(part(0)) ? 1 : 2], variables, is_result);
  }
  if (call.text == "And") return condition(is_true(part(0)) && is_true(part(1)));
  if (call.text == "Or") return condition(is_true(part(0)) || is_true(part(1)));
  if (call.text == "torch.sym_not") return condition(!is_true(part(0)));
  if (call.text == "isinstance") return condition(is_instance(part(0), call.parts.at(1).text));
  Arguments arguments;
  for (size_t i = 0; i < call.parts.size(); ++i)
    arguments.push_back({call.parts[i].keyword, part(i)});
  return this->call(call.text, std::move(arguments), is_result);
}

}  // namespace graphc::fx::python
