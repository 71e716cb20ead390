#include "ir/import/fx/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/support/error.h"
#include "core/support/limits.h"
#include "ir/import/fx/numbers.h"
#include "ir/import/fx/records.h"
#include "ir/import/option_syntax.h"

namespace graphc::fx {
namespace {

using Kind = Record::Kind;
using Role = ProgramInput::Role;

std::string axis_of(const ProgramInput& input, size_t axis) {
  return fmt::format("axis {} of '{}'", axis, input.user_name());
}

template <typename Step>
void for_each_weight(const std::vector<const ProgramInput*>& weights, const Step& step) {
  for (const ProgramInput* input : weights) {
    try {
      step(*input);
    } catch (Error& error) {
      error.add_context(fmt::format("weight '{}'", input->model_name()));
      throw;
    }
  }
}

// A stride of 0, or windows that overlap, let a few stored bytes stand for any number.
void check_expansion(const std::vector<const ProgramInput*>& weights) {
  std::set<const std::byte*> storages;
  uint64_t stored = 0;
  for (const ProgramInput* input : weights) {
    const SharedBytes& storage = input->stored->storage;
    if (storages.insert(storage.bytes.data()).second) stored += storage.size();
  }
  const limits::Limit limit = limits::expansion_of(stored, "expand it inside forward()");
  uint64_t copied = 0;
  for_each_weight(weights, [&](const ProgramInput& input) {
    limit.check(copied += input.stored->copied_bytes());
  });
}

// The values that some `cat` puts something after, with its axis. transformers first joins a cache
// to an empty tensor, or clones it, so a value also stands for what it is a copy of.
std::vector<std::pair<std::string, int64_t>> appended_inputs(const Graph& graph) {
  std::vector<std::pair<std::string, int64_t>> appended;
  std::map<std::string, std::string> sources;
  std::set<std::string> empty;
  const auto source_of = [&](const Object& item) {
    const auto* name = item.get<Name>();
    if (name == nullptr || empty.contains(name->text)) return std::string();
    return sources.contains(name->text) ? sources[name->text] : name->text;
  };
  for (const Node& node : graph.nodes) {
    if (node.results.size() == 1 && std::ranges::count(node.results[0].sizes, "0") > 0) {
      empty.insert(node.name);
    }
    if (node.arguments.empty()) continue;
    const auto is_any_of = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::any_of(
          names, [&](std::string_view name) { return (node.target + ".").starts_with(name); });
    };
    if (is_any_of({"aten.clone.", "torch.Tensor.clone.", "identity."})) {
      sources[node.name] = source_of(node.arguments[0].value);
    }
    if (!is_any_of({"aten.cat.", "aten.concat", "torch.cat.", "torch.concat"})) continue;
    std::vector<std::string> pieces;
    for (const Object& item : flatten(node.arguments[0].value)) pieces.push_back(source_of(item));
    std::erase(pieces, "");
    const std::optional<Size> axis =
        node.arguments.size() > 1 ? node.arguments[1].value.integer() : Size(0);
    if (pieces.size() == 1) sources[node.name] = pieces[0];
    if (pieces.size() > 1 && axis && axis->is_constant())
      appended.emplace_back(pieces[0], axis->value());
  }
  return appended;
}

class InputDeclarer {
 public:
  InputDeclarer(ImportContext& context, Memory& memory, Symbols& symbols, const Program& program,
                const Survey& survey)
      : context_(context),
        b_(context.builder()),
        memory_(memory),
        symbols_(symbols),
        program_(program),
        survey_(survey) {}

  DeclaredInputs declare() {
    std::vector<const ProgramInput*> data;
    std::vector<const ProgramInput*> weights;
    for (const ProgramInput& input : program_.inputs) {
      if (input.role == Role::kConstant) {
        result_.values[input.record.name] = input.value;
      } else if (!input.stored) {
        if (!is_idle_symbol(input)) data.push_back(&input);
      } else if (survey_.used_inputs.contains(input.record.name) || is_written(input)) {
        weights.push_back(&input);
      }
    }
    check_expansion(weights);
    for_each_weight(weights, [&](const ProgramInput& input) { declare_weight(input); });
    check_overlaps();
    find_sizes_that_may_be_zero(data);
    find_solvable_symbols(data);
    for (const ProgramInput* input : data) {
      if (input->record.kind != Kind::kTensor) continue;
      context_.declare_input(input->user_name(), declared_shape(input->record));
    }
    for (const ProgramInput* input : data) declare_data(*input);
    bind_symbols(data);
    return std::move(result_);
  }

 private:
  bool is_written(const ProgramInput& input) const {
    return survey_.written_inputs.contains(input.record.name) ||
           std::ranges::any_of(program_.mutations,
                               [&](const auto& entry) { return entry.second == input.target; });
  }

  // Dynamo passes each symbol under its own name, even one that only a stride has.
  bool is_idle_symbol(const ProgramInput& input) const {
    const Record& record = input.record;
    return record.kind == Kind::kNumber && record.name == record.sizes.front() &&
           !survey_.used_inputs.contains(record.name) && !context_.is_described(record.name);
  }

  void declare_weight(const ProgramInput& input) {
    const std::string& name = input.model_name();
    const Tensor tensor = input.stored->load();
    const bool is_complex = input.record.dtype.is<ComplexType>();
    const Record record = is_complex ? record_of_pairs(input.record) : input.record;
    check_weight(input, record, tensor);
    add_weight(input, name, tensor);
  }

  void check_weight(const ProgramInput& input, const Record& record, const Tensor& tensor) {
    if (record.kind != Kind::kTensor) return;
    if (const auto* unusable = record.dtype.get<Unusable>()) {
      throw unusable->refusal();
    }
    const DType dtype = *record.dtype.get<DType>();
    const auto mismatch = [&] {
      return InputError("it is {}, but the graph takes {}[{}]", tensor.type_string(),
                        to_string(dtype), fmt::join(record.sizes, ", "));
    };
    if (tensor.dtype() != dtype || tensor.shape().size() != record.sizes.size()) throw mismatch();
    for (size_t axis = 0; axis < record.sizes.size(); ++axis) {
      if (const auto name = symbol_name(symbols_.parse(record.sizes[axis]))) {
        symbols_.bind(*name, tensor.shape()[axis], axis_of(input, axis));
      }
      const std::optional<Size> expected = symbols_.value_of(record.sizes[axis]);
      if (expected && *expected != tensor.shape()[axis]) throw mismatch();
    }
  }

  void add_weight(const ProgramInput& input, const std::string& name, const Tensor& tensor) {
    // Tied buffers are one tensor, so a write to either name shows in both.
    const auto tied = [&](const ProgramInput& other) {
      return other.stored && other.stored->storage.size() > 0 &&
             other.stored->same_window(*input.stored);
    };
    bool is_state = is_written(input);
    if (!survey_.written_inputs.empty() || !program_.mutations.empty()) {
      for (const DeclaredTensor& earlier : result_.tensors) {
        if (!earlier.state.empty() && tied(*earlier.input)) {
          return add(input, earlier.tensor, earlier.state);
        }
      }
      is_state |= std::ranges::any_of(program_.inputs, [&](const ProgramInput& other) {
        return tied(other) && is_written(other);
      });
    }
    const Value value = is_state ? context_.state(name, tensor) : b_.constant(tensor, name);
    const Strides strides =
        recorded_strides(symbols_, input.record, value.shape())
            .value_or(Strides(input.stored->strides.begin(), input.stored->strides.end()));
    add(input, memory_.create(value, strides, is_state), is_state ? name : "");
  }

  void add(const ProgramInput& input, TensorId tensor, const std::string& state) {
    const bool is_complex = input.record.dtype.is<ComplexType>();
    result_.values[input.record.name] = is_complex ? Object(Complex{tensor}) : tensor;
    // An in-place transpose changes what `tensor` stands for, but not what this view does.
    const TensorId whole =
        memory_.view(tensor, memory_.type(tensor).shape, [](const Shape& at) { return at; });
    result_.tensors.push_back({&input, whole, state});
  }

  void check_overlaps() const {
    for (const DeclaredTensor& state : result_.tensors) {
      if (state.state.empty()) continue;
      for (const DeclaredTensor& other : result_.tensors) {
        if (other.state == state.state || !state.input->stored->may_overlap(*other.input->stored)) {
          continue;
        }
        throw InputError(
            "the model writes to '{}', which shares memory with '{}'; clone one of the two",
            state.state, other.input->target);
      }
    }
  }

  // Those that --dim starts at 0, and the lengths of the inputs that the program appends to.
  void find_sizes_that_may_be_zero(const std::vector<const ProgramInput*>& data) {
    for (const std::string& text : context_.options().dims) {
      const DimOption option = parse_dim_option(text);
      const std::string_view range = std::string_view(text).substr(text.rfind('=') + 1);
      if (option.range.min > 0 || range.starts_with("..")) continue;
      symbols_.allow_zero(option.name.substr(option.name.rfind('.') + 1));
    }
    for (const auto& [name, axis] : appended_inputs(program_.main)) {
      const auto is_it = [&, &name = name](const ProgramInput* at) {
        return at->record.name == name;
      };
      const auto input = std::ranges::find_if(data, is_it);
      if (input == data.end() || (*input)->record.kind != Kind::kTensor) continue;
      const std::vector<std::string>& sizes = (*input)->record.sizes;
      if (axis < -std::ssize(sizes) || axis >= std::ssize(sizes)) continue;
      const std::string& size = sizes[axis < 0 ? axis + sizes.size() : axis];
      if (const auto symbol = symbol_name(symbols_.parse(size))) symbols_.allow_zero(*symbol);
    }
  }

  // The runtime binds a symbol from an extent that is linear in it, once the others are known.
  void find_solvable_symbols(const std::vector<const ProgramInput*>& data) {
    for (bool progress = true; progress;) {
      progress = false;
      for (const ProgramInput* input : data) {
        if (input->record.kind != Kind::kTensor) continue;
        for (const std::string& size : input->record.sizes) {
          const std::vector<std::string> unknown = unknown_symbols(size);
          if (unknown.size() != 1) continue;
          const std::optional<Size> value = extent(size);
          const Size symbol = dimension(unknown.front());
          const auto form = value && symbol.is_symbol() ? linear_in(*value, symbol) : std::nullopt;
          if (symbol.is_constant() || (form && form->coefficient.is_constant())) {
            solvable_.insert(unknown.front());
            progress = true;
          }
        }
      }
    }
  }

  std::vector<std::string> unknown_symbols(const std::string& expression) {
    std::vector<std::string> names = symbol_names(symbols_.parse(expression));
    std::erase_if(names, [&](const std::string& name) {
      return symbols_.is_bound(name) || solvable_.contains(name);
    });
    return names;
  }

  Size dimension(const std::string& name) {
    const Range range = symbols_.range(name);
    return context_.dimension(name, {std::max<int64_t>(range.min, 0), range.max});
  }

  std::optional<Size> extent(const std::string& expression) {
    // An error in --dim must not pass for an expression that has no value.
    for (const std::string& name : symbol_names(symbols_.parse(expression))) {
      if (!symbols_.is_bound(name)) dimension(name);
    }
    return symbols_.value_of(expression, [&](const std::string& name) { return dimension(name); });
  }

  // Any other extent is a dimension of its own, which bind_symbols() ties to its expression.
  std::vector<DeclaredSize> declared_shape(const Record& record) {
    std::vector<DeclaredSize> shape;
    for (const std::string& size : record.sizes) {
      shape.push_back({unknown_symbols(size).empty() ? extent(size) : std::nullopt, ""});
    }
    return shape;
  }

  void declare_data(const ProgramInput& input) {
    const Record& record = input.record;
    const std::string& name = input.user_name();
    const bool is_described = context_.is_described(name);
    if (const auto* unusable = record.dtype.get<Unusable>()) {
      throw InputError("input '{}': {}", name, unusable->reason);
    }
    if (record.dtype.is<ComplexType>()) {
      throw InputError("input '{}' is complex; pass torch.view_as_real of it", name);
    }
    if (record.kind == Kind::kNumber) {
      // A SymInt that the shapes determine is no input.
      const DType dtype = *record.dtype.get<DType>();
      if (is_described || dtype != DType::kI64 || !unknown_symbols(record.sizes.front()).empty()) {
        numbers_[&input] = context_.input(name, dtype, std::vector<DeclaredSize>());
      }
      return;
    }
    if (record.kind == Kind::kUnknown && !is_described) {
      // Without a type, it is a Python constant that the nodes have baked in, or a SymInt.
      if (!survey_.used_inputs.contains(record.name)) return;
      if (const auto size = context_.described_dimension(name)) {
        result_.values[record.name] = *size;
        return;
      }
    }
    const bool is_typed = record.kind == Kind::kTensor;
    const DType dtype = is_typed ? *record.dtype.get<DType>()
                                 : context_.described_dtype(name).value_or(DType::kF32);
    std::optional<Tensor> usual;
    if (const auto* number = input.value.get<double>()) {
      usual = Tensor::filled(Scalar::from_double(dtype, *number));
    }
    tensors_[&input] = context_.input(
        name, dtype, is_typed ? std::optional(declared_shape(record)) : std::nullopt, usual);
  }

  void bind_symbols(const std::vector<const ProgramInput*>& data) {
    for (const std::string& name : solvable_) symbols_.bind(name, dimension(name), name);
    for (const ProgramInput* input : data) {
      if (input->record.kind == Kind::kNumber) bind_number_input(*input);
    }
    for (const ProgramInput* input : data) {
      const auto declared = tensors_.find(input);
      if (declared == tensors_.end()) continue;
      const Value value = declared->second;
      for (size_t axis = 0; axis < input->record.sizes.size(); ++axis) {
        if (const auto expected = symbols_.value_of(input->record.sizes[axis])) {
          b_.unify(value.shape()[axis], *expected,
                   axis_of(*input, axis) + " and what the other inputs make it");
        }
      }
      const auto strides = recorded_strides(symbols_, input->record, value.shape());
      add(*input, memory_.create(value, strides.value_or(row_major_strides(value.shape()))), "");
    }
  }

  void bind_number_input(const ProgramInput& input) {
    const std::string& expression = input.record.sizes.front();
    const std::optional<Size> known = symbols_.value_of(expression);
    const auto given = numbers_.find(&input);
    Object& value = result_.values[input.record.name];
    if (given == numbers_.end()) {
      if (!known) throw InputError("graphc cannot compute input '{}'", input.record.name);
      value = *known;
      return;
    }
    value = tensor_as_number(b_, given->second, symbols_.range_of_expression(expression));
    if (known && value.is<Size>()) {
      b_.unify(*value.get<Size>(), *known,
               fmt::format("input '{}' and the shapes", input.record.name));
      value = *known;
    }
    bind_number(symbols_, input.record, value);
  }

  ImportContext& context_;
  Builder& b_;
  Memory& memory_;
  Symbols& symbols_;
  const Program& program_;
  const Survey& survey_;

  std::set<std::string> solvable_;
  std::map<const ProgramInput*, Value> tensors_;
  std::map<const ProgramInput*, Value> numbers_;
  DeclaredInputs result_;
};

}  // namespace

DeclaredInputs declare_inputs(ImportContext& context, Memory& memory, Symbols& symbols,
                              const Program& program, const Survey& survey) {
  return InputDeclarer(context, memory, symbols, program, survey).declare();
}

}  // namespace graphc::fx
