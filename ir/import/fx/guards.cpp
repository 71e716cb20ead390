#include "ir/import/fx/guards.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/terminal.h"
#include "ir/import/fx/archive/weight_files.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

using Role = ProgramInput::Role;

// The steps of L['pair']['low'] or L['x'].field, or nothing if the expression does not start at L.
std::optional<std::vector<std::string>> access_path(const Expression& expression) {
  std::vector<std::string> path;
  const Expression* owner = &expression;
  for (; owner->calls(kGetItem) || owner->calls("getattr"); owner = &owner->parts[0]) {
    if (owner->parts.size() != 2) return std::nullopt;
    const Object& key = owner->parts[1].literal;
    if (!key.is<std::string>() && !key.is<Size>()) return std::nullopt;
    path.insert(path.begin(),
                key.is<Size>() ? key.get<Size>()->to_string() : *key.get<std::string>());
  }
  if (owner->text != "L" || path.empty()) return std::nullopt;
  return path;
}

class GuardReader {
 public:
  GuardReader(Builder& b, Memory& memory, const Program& program, const Bindings& values)
      : b_(b), memory_(memory), values_(values) {
    for (const ProgramInput& input : program.inputs) {
      if (input.role != Role::kWeight) user_inputs_.push_back(input.record.name);
    }
  }

  // None if the guard is about something else than the inputs' sizes and values.
  std::optional<Size> condition(const std::string& guard) {
    mentioned_.clear();
    try {
      return value_of(parse_expression(guard)).integer();
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  const std::vector<std::string>& mentioned() const { return mentioned_; }

 private:
  Object value_of(const Expression& expression) {
    const auto resolver = [&](const Expression& part) { return resolve(part); };
    return evaluate(b_, expression, resolver, /*may_read_back=*/true);
  }

  // A scaled size may have to be read from the device, and many guards repeat it.
  Object truncated(const Object& number) {
    const auto* symbolic = number.get<SymbolicFloat>();
    const auto compute = [&] { return apply_number_function(b_, "trunc", {number}, true); };
    if (symbolic == nullptr || !symbolic->product) return compute();
    const auto [entry, is_new] =
        truncated_[symbolic->product->first].try_emplace(symbolic->product->second);
    if (is_new) entry->second = compute();
    return entry->second;
  }

  std::optional<Object> resolve(const Expression& expression) {
    if (const auto path = access_path(expression)) return input_at(*path);
    if (expression.calls("math.trunc") && expression.parts.size() == 1) {
      return truncated(value_of(expression.parts[0]));
    }
    // L['x'].size()[1]
    if (!expression.calls(kGetItem) || expression.parts.size() != 2) return std::nullopt;
    const Expression& method = expression.parts[0];
    if (!method.calls("call_method") || method.parts.size() != 2) return std::nullopt;
    const auto* name = method.parts[1].literal.get<std::string>();
    const auto* axis = expression.parts[1].literal.get<Size>();
    std::optional<std::vector<std::string>> path = access_path(method.parts[0]);
    if (!name || !axis || !path) return std::nullopt;
    // The parser takes `field.size` in L['x'].field.size() for one name.
    const size_t dot = name->rfind('.');
    if (dot != name->npos) path->push_back(name->substr(0, dot));
    const std::optional<Object> owner = input_at(*path);
    if (name->substr(dot + 1) != "size" || !owner || !owner->is<TensorId>()) return std::nullopt;
    const Type& type = memory_.type(*owner->get<TensorId>());
    return type.shape[normalize_axis(axis->value(), type.rank())];
  }

  // Export names an input after its path. The name of a **kwargs dict is left out.
  std::optional<Object> input_at(const std::vector<std::string>& path) {
    std::vector<std::string> names;
    for (size_t first = 0; first < path.size() && first < 2; ++first) {
      std::string name = path[first];
      for (size_t i = first + 1; i < path.size(); ++i) name += "_" + path[i];
      names.push_back(placeholder_name(name));
    }
    const auto position =
        path.size() == 2 && path[0] == "flat_args" ? parse_count(path[1]) : std::nullopt;
    if (position && *position < std::ssize(user_inputs_)) names.push_back(user_inputs_[*position]);
    for (const std::string& name : names) {
      const auto found = values_.find(name);
      if (found == values_.end()) continue;
      const std::string quoted = "'" + name + "'";
      if (std::ranges::count(mentioned_, quoted) == 0) mentioned_.push_back(quoted);
      return found->second;
    }
    return std::nullopt;
  }

  Builder& b_;
  Memory& memory_;
  const Bindings& values_;
  std::vector<std::string> user_inputs_;
  std::vector<std::string> mentioned_;
  std::unordered_map<Size, std::map<double, Object>> truncated_;
};

// Names the input that has this size, if one does.
std::string describe_size(Memory& memory, const Program& program, const Bindings& values,
                          Size size) {
  for (const ProgramInput& input : program.inputs) {
    const auto found = values.find(input.record.name);
    if (input.stored || found == values.end() || !found->second.is<TensorId>()) continue;
    const Shape& shape = memory.type(*found->second.get<TensorId>()).shape;
    const auto axis = std::ranges::find(shape, size) - shape.begin();
    if (axis < std::ssize(shape))
      return fmt::format("axis {} of input '{}'", axis, input.user_name());
  }
  return "the size " + size.to_string();
}

}  // namespace

void require_guards(Builder& b, Memory& memory, Symbols& symbols, const Program& program,
                    const Bindings& inputs) {
  for (const auto& entry : program.ranges) {
    if (const std::optional<Size> size = symbols.value_of(entry.first)) {
      require_in_range(b, *size, symbols.range(entry.first),
                       describe_size(memory, program, inputs, *size));
    }
  }
  GuardReader reader(b, memory, program, inputs);
  for (const std::string& guard : program.guards) {
    if (const std::optional<Size> condition = reader.condition(guard)) {
      b.require(*condition, fmt::format("input {} must satisfy what the model was exported for: {}",
                                        list_names(reader.mentioned()), guard));
    } else if (!program.ranges.empty() && guard.find(".stride()") == std::string::npos &&
               guard.find(".storage_offset()") == std::string::npos) {
      // Guards on strides are moot, since graphc lays out every tensor itself, and so are all
      // guards where no size varies.
      throw InputError(
          "the program is right only for inputs that satisfy {}, which graphc cannot check; export "
          "it with fixed sizes for the inputs that this names, or pass them as plain arguments",
          guard);
    }
  }
}

}  // namespace graphc::fx
