#include "ir/import/fx/import_fx.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/terminal.h"
#include "ir/import/fx/guards.h"
#include "ir/import/fx/inputs.h"
#include "ir/import/fx/numbers.h"

namespace graphc {
namespace fx {
namespace {

Value advancing_random_state(ImportContext& context, const std::string& drawing_node) {
  const bool is_dropout = drawing_node.find("dropout") != std::string::npos;
  notice(fmt::format("node {} draws random numbers{}", drawing_node,
                     is_dropout ? "; for inference, call model.eval() before exporting" : ""));
  const std::string name = "random_state";
  const Value state = context.state(name, Tensor::zeros(DType::kU64, {}));
  context.begin_node(name, "seed");
  context.update_state(name, context.builder().add(state, 1));
  return state;
}

class ProgramImporter {
 public:
  ProgramImporter(ImportContext& context, const Program& program)
      : context_(context),
        b_(context.builder()),
        program_(program),
        memory_(b_),
        symbols_(b_, program.ranges) {}

  void run() {
    const Survey facts = survey(program_);
    context_.check_supported(facts.unknown_operators);
    inputs_ = declare_inputs(context_, memory_, symbols_, program_, facts);
    require_guards(b_, memory_, symbols_, program_, inputs_.values);
    const Value random_state =
        facts.random_node.empty() ? Value{} : advancing_random_state(context_, facts.random_node);
    Interpreter interpreter(context_, memory_, symbols_, random_state);
    return_results(interpreter.run(program_, inputs_.values));
    keep_writes();
  }

 private:
  Value value_of(const Object& result) {
    if (const auto* tensor = result.get<TensorId>()) return memory_.read(*tensor);
    if (const auto* unusable = result.get<Unusable>()) throw unusable->refusal();
    if (result.is<Complex>())
      throw InputError("an output is complex; return torch.view_as_real of it");
    return number_as_tensor(b_, result);
  }

  void return_results(const Object& returned) {
    const List results = flatten(returned);
    const List spelled = flatten(program_.main.result);
    std::vector<std::pair<std::string, Value>> mutations;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].is_none() || results[i].is<std::string>()) {
        context_.skip_output();
        continue;
      }
      const auto* name = spelled.size() == results.size() ? spelled[i].get<Name>() : nullptr;
      if (const auto mutation = program_.mutations.find(i); mutation != program_.mutations.end()) {
        const auto* z = results[i].get<Complex>();
        mutations.emplace_back(mutation->second, value_of(z ? z->pairs : results[i]));
      } else {
        context_.output(name ? name->text : fmt::format("output_{}", i), value_of(results[i]));
      }
    }
    for (const auto& mutation : mutations) store(mutation.first, mutation.second);
  }

  void store(const std::string& target, Value value) {
    const auto declared = std::ranges::find_if(inputs_.tensors, [&](const DeclaredTensor& tensor) {
      return tensor.input->model_name() == target;
    });
    if (declared == inputs_.tensors.end()) {
      throw InputError("the signature changes '{}', which is no input", target);
    }
    const Type type = memory_.type(declared->tensor);
    memory_.write(declared->tensor, b_.broadcast_to(b_.cast(value, type.dtype), type.shape));
  }

  void keep_writes() {
    for (const DeclaredTensor& declared : inputs_.tensors) {
      if (!memory_.was_written(declared.tensor)) continue;
      const Value value = memory_.read(declared.tensor);
      if (!declared.state.empty()) {
        context_.update_state(declared.state, value);
      } else if (!declared.input->stored) {
        context_.update_input(declared.input->user_name(), value);
      } else {
        throw InputError("graphc cannot follow how the model writes to '{}'",
                         declared.input->target);
      }
    }
  }

  ImportContext& context_;
  Builder& b_;
  const Program& program_;
  Memory memory_;
  Symbols symbols_;
  DeclaredInputs inputs_;
};

}  // namespace
}  // namespace fx

void import_fx(ImportContext& context, const fx::Program& program) {
  fx::ProgramImporter(context, program).run();
}

std::vector<std::string> aten_operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : fx::OperatorTable::instance().entries()) names.push_back(entry.first);
  return names;
}

}  // namespace graphc
