#include "ir/import/fx/python/builtins.h"

#include <algorithm>
#include <unordered_map>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/python/caller.h"
#include "ir/import/fx/python/einops.h"
#include "ir/import/fx/python/literals.h"
#include "ir/import/fx/python/plain_calls.h"
#include "ir/import/fx/python/subscripts.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx::python {
namespace {

// Python's name, and the ATen operator's.
using Spelling = std::pair<std::string_view, std::string_view>;

// These have an in-place form, too.
constexpr Spelling kArithmetic[] = {
    {"add", "add"},
    {"sub", "sub"},
    {"mul", "mul"},
    {"truediv", "div"},
    {"floordiv", "floor_divide"},
    {"mod", "remainder"},
    {"pow", "pow"},
    {"and_", "bitwise_and"},
    {"or_", "bitwise_or"},
    {"xor", "bitwise_xor"},
    {"lshift", "bitwise_left_shift"},
    {"rshift", "bitwise_right_shift"},
};
constexpr Spelling kOtherOperators[] = {
    {"operator.eq", "eq"},
    {"operator.ne", "ne"},
    {"operator.lt", "lt"},
    {"operator.le", "le"},
    {"operator.gt", "gt"},
    {"operator.ge", "ge"},
    {"operator.neg", "neg"},
    {"operator.pos", "clone"},
    {"operator.invert", "bitwise_not"},
    {"operator.not_", "logical_not"},
    {"operator.matmul", "matmul"},
    {"operator.imatmul", "matmul"},
    {"operator.abs", "abs"},
    {"abs", "abs"},
    {"pow", "pow"},
    {"round", "round"},
};

// They change how PyTorch runs or what it records, and no result but for types, which a dump shows.
constexpr std::string_view kWithoutEffect =
    "torch._C._set_grad_enabled torch.autograd.grad_mode._enter_inference_mode "
    "torch.autograd.grad_mode._exit_inference_mode torch._C._log_api_usage_once "
    "torch._C._set_deterministic_algorithms torch._C._set_fwd_grad_enabled "
    "torch._C._autograd._saved_tensors_hooks_disable "
    "torch._C._autograd._saved_tensors_hooks_enable "
    "torch.nn.attention._backend_from_string torch.nn.attention._sdpa_kernel "
    "torch.autocast_increment_nesting torch.autocast_decrement_nesting torch.clear_autocast_cache "
    "torch.set_autocast_enabled torch.set_autocast_dtype "
    "torch.set_autocast_cache_enabled torch.autograd.function.FunctionCtx torch.cuda.synchronize";

Condition condition(bool holds) {
  return {holds ? 1 : 0};
}

const Object& at(const List& arguments, size_t position) {
  if (position >= arguments.size()) throw InputError("argument {} is missing", position + 1);
  return arguments[position];
}

const List& list_at(const List& arguments, size_t position) {
  const auto* items = at(arguments, position).get<List>();
  if (!items) throw InputError("expected a list, not {}", arguments[position].kind());
  return *items;
}

// Of two objects that are not both numbers.
bool are_equal(const Object& x, const Object& y) {
  if (x.is<std::string>() && y.is<std::string>()) {
    return *x.get<std::string>() == *y.get<std::string>();
  }
  if (x.is<DType>() && y.is<DType>()) return *x.get<DType>() == *y.get<DType>();
  if (x.is<List>() && y.is<List>()) throw InputError("graphc cannot compare two lists");
  return x.is_none() && y.is_none();
}

Object on_lists(std::string_view name, const Object& x, const Object& y) {
  const bool is_left = x.is<List>();
  List items = *(is_left ? x : y).get<List>();
  if (name.ends_with("add") && is_left && y.is<List>()) {
    items.insert(items.end(), y.get<List>()->begin(), y.get<List>()->end());
    return items;
  }
  const std::optional<Size> times = (is_left ? y : x).integer();
  if (!name.ends_with("mul") || !times || !times->is_constant()) {
    throw InputError("{} does not take {} and {}", name, x.kind(), y.kind());
  }
  const int64_t count = std::max<int64_t>(times->value(), 0);
  limits::kListItems.check(count);
  limits::kListItems.check(count * flatten(items).size());
  List repeated;
  for (int64_t i = 0; i < count; ++i) repeated.insert(repeated.end(), items.begin(), items.end());
  return repeated;
}

// `name` is Python's operator without its in-place form.
Object apply_operator(Caller& py, const std::string& name, std::string_view aten,
                      const List& operands, bool is_result) {
  const bool are_numbers = std::ranges::all_of(operands, &Object::is_number);
  if (are_numbers) return apply_number_function(py.b, name, operands, /*may_read_back=*/true);
  const bool is_comparison = name == "operator.eq" || name == "operator.ne";
  const bool has_tensor = std::ranges::any_of(operands, is_tensor);
  if (is_comparison && operands.size() == 2 &&
      (!has_tensor || std::ranges::any_of(operands, &Object::is_none))) {
    return condition(are_equal(operands[0], operands[1]) == (name == "operator.eq"));
  }
  if (operands.size() == 2 && (operands[0].is<List>() || operands[1].is<List>())) {
    return on_lists(name, operands[0], operands[1]);
  }
  return py.call(fmt::format("aten.{}", aten), by_position(operands), is_result);
}

Object attribute(Caller& py, const Object& owner, const std::string& name) {
  if (owner.is<List>() && (name == "values" || name == "indices")) {
    return get_item(py, {owner, Size(name == "values" ? 0 : 1)});
  }
  const Shape shape = py.shape_of(owner);
  if (name == "shape") return List(shape.begin(), shape.end());
  if (name == "ndim") return Size(std::ssize(shape));
  if (name == "dtype") return py.dtype_of(owner);
  if (name == "device" || name == "layout") return std::string("any");
  constexpr Spelling kViews[] = {{"T", "numpy_T"}, {"H", "matrix_H"}, {"data", "detach"},
                                 {"mT", "mT"},     {"mH", "mH"},      {"real", "real"},
                                 {"imag", "imag"}};
  for (const auto& [spelled, aten] : kViews) {
    if (name == spelled) return py(fmt::format("aten.{}", aten), {owner});
  }
  throw InputError("graphc does not know the attribute '{}' of a tensor", name);
}

Object get_attribute(Caller& py, const List& arguments) {
  const auto* path = at(arguments, 1).get<std::string>();
  if (!path) throw InputError("an attribute's name must be a string");
  Object value = arguments[0];
  for (const std::string& name : split_list(*path, ".")) value = attribute(py, value, name);
  return value;
}

// (device, dtype, enabled, cache). It gives the state that leaving restores.
Object enter_autocast(Caller& py, const List& given) {
  List arguments = given;
  arguments.resize(3);
  Object before = py.autocast ? Object(*py.autocast) : Object();
  const auto* device = arguments[0].get<std::string>();
  const auto* dtype = arguments[1].get<DType>();
  const DType usual = device && *device == "cpu" ? DType::kBF16 : DType::kF16;
  const bool enabled = arguments[2].constant() != 0.0;
  py.autocast = enabled ? std::optional(dtype ? *dtype : usual) : std::nullopt;
  return before;
}

Object exit_autocast(Caller& py, const List& arguments) {
  const auto* before = at(arguments, 0).get<DType>();
  py.autocast = before ? std::optional(*before) : std::nullopt;
  return {};
}

// (value, choices...), for the library: the value's position among them.
Object position_among(Caller&, const List& arguments) {
  for (size_t i = 1; i < arguments.size(); ++i) {
    if (are_equal(arguments[0], arguments[i])) return Size(static_cast<int64_t>(i) - 1);
  }
  const auto* text = at(arguments, 0).get<std::string>();
  throw InputError("graphc does not know the mode '{}'", text ? *text : arguments[0].kind());
}

// (cause, way out), for the library.
Object refuse(Caller&, const List& arguments) {
  const auto text = [&](size_t position) {
    const auto* given =
        position < arguments.size() ? arguments[position].get<std::string>() : nullptr;
    return given ? *given : std::string();
  };
  throw Unusable{text(0), text(1)}.refusal();
}

class BuiltinTable {
 public:
  BuiltinTable() {
    add_operators();
    add_conversions();
    add(kGetItem, Builtin::kAliases, get_item);
    add(kSetItem, Builtin::kWrites, set_item);
    add("getattr", Builtin::kAliases, get_attribute);
    add("len", Builtin::kReads, [](Caller& py, const List& arguments) -> Object {
      if (is_tensor(at(arguments, 0))) return py("aten.size.int", {arguments[0], Size(0)});
      return Size(std::ssize(list_at(arguments, 0)));
    });
    for (const bool is_same : {true, false}) {
      add(is_same ? "operator.is_" : "operator.is_not", Builtin::kReads,
          [=](Caller&, const List& arguments) -> Object {
            if (!at(arguments, 1).is_none()) throw InputError("graphc has `is` only for None");
            return condition(arguments[0].is_none() == is_same);
          });
    }
    add("torch.amp.autocast_mode._enter_autocast", Builtin::kReads, enter_autocast);
    add("torch.amp.autocast_mode._exit_autocast", Builtin::kReads, exit_autocast);
    for (const std::string& name : split_list(kWithoutEffect, " ")) {
      add(name, Builtin::kReads, [](Caller&, const List&) { return Object(); });
    }
    for (const std::string_view name : {"rearrange", "repeat", "reduce"}) {
      by_name_[fmt::format("einops.einops.{}", name)] = {
          name == "reduce" ? Builtin::kReads : Builtin::kAliases,
          [](Caller& py, const Arguments& given, bool) { return apply_einops_pattern(py, given); }};
    }
    add("_position", Builtin::kReads, position_among);
    add("_refuse", Builtin::kReads, refuse);
    add("_tensor_of", Builtin::kReads, [](Caller& py, const List& arguments) {
      return tensor_of(py, at(arguments, 0), at(arguments, 1));
    });
  }

  const Builtin* find(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : &found->second;
  }

 private:
  void add(std::string_view name, Builtin::Use use,
           const std::function<Object(Caller&, const List&)>& run) {
    by_name_[std::string(name)] = {
        use, [=](Caller& py, const Arguments& given, bool) { return run(py, values_of(given)); }};
  }

  void add_operator(const std::string& name, std::string_view aten) {
    by_name_[name] = {Builtin::kReads, [=](Caller& py, const Arguments& given, bool is_result) {
                        return apply_operator(py, name, aten, values_of(given), is_result);
                      }};
  }

  void add_operators() {
    for (const auto& [name, aten] : kOtherOperators) add_operator(std::string(name), aten);
    for (const Spelling& spelling : kArithmetic) {
      const std::string name = fmt::format("operator.{}", spelling.first);
      const std::string_view stem = spelling.first.substr(0, spelling.first.find('_'));
      add_operator(name, spelling.second);
      add(fmt::format("operator.i{}", stem), Builtin::kWrites,
          [=](Caller& py, const List& operands) {
            if (!is_tensor(at(operands, 0))) return py(name, operands);
            return py(fmt::format("aten.{}_", spelling.second), operands);
          });
      add(fmt::format("operator.r{}", stem), Builtin::kReads,
          [=](Caller& py, const List& operands) {
            return py(name, {at(operands, 1), operands[0]});
          });
    }
    for (const char* name : {"min", "max"}) {
      add(name, Builtin::kReads, [=](Caller& py, const List& given) {
        const List operands = flatten(given);
        if (std::ranges::none_of(operands, is_tensor)) {
          return apply_number_function(py.b, name, operands, /*may_read_back=*/true);
        }
        Object best = operands.front();
        for (size_t i = 1; i < operands.size(); ++i) {
          best = py(fmt::format("aten.{}imum", name), {best, operands[i]});
        }
        return best;
      });
    }
  }

  void add_conversions() {
    constexpr Spelling kConversions[] = {
        {"int", "trunc"},           {"torch.sym_int", "trunc"},   {"operator.index", "pos"},
        {"float", "float"},         {"torch.sym_float", "float"}, {"operator.int", "trunc"},
        {"operator.float", "float"}};
    for (const Spelling& conversion : kConversions) {
      add(conversion.first, Builtin::kReads, [=](Caller& py, const List& arguments) {
        const Object& x = at(arguments, 0);
        const Object number = is_tensor(x) ? py("aten.item", {x}) : x;
        return apply_number_function(py.b, conversion.second, {number}, /*may_read_back=*/true);
      });
    }
  }

  std::unordered_map<std::string, Builtin> by_name_;
};

}  // namespace

const Builtin* find_builtin(const std::string& name) {
  static const BuiltinTable table;
  return table.find(name);
}

}  // namespace graphc::fx::python
