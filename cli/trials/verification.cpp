#include "cli/trials/verification.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "cli/render/step_timer.h"
#include "cli/trials/precision_advice.h"
#include "core/support/temporary_folder.h"
#include "ir/eval/evaluator.h"
#include "ir/nesting.h"
#include "passes/generation/carried_pairs.h"
#include "runtime/session/session.h"

namespace graphc::cli {
namespace {

using Tensors = std::vector<Tensor>;

// Of [..., positions, features].
Tensor last_position(const Tensor& tensor) {
  std::vector<int64_t> shape = tensor.shape();
  const int64_t positions = std::exchange(shape[shape.size() - 2], 1);
  Tensor last = Tensor::zeros(tensor.dtype(), shape);
  for (int64_t at = 0; at < last.element_count(); ++at) {
    last.set(at, tensor.at(at + (at / shape.back() + 1) * (positions - 1) * shape.back()));
  }
  return last;
}

// A kernel may skip the roundings of a model that computes in 16 bits, whatever its outputs' types.
double tolerance_of_computation(const Function& main, std::string_view precision) {
  double tolerance = 0;
  for (const Function* function : callees_first(main)) {
    for (const auto& node : function->nodes()) {
      if (node->kind() == OpKind::kLeaf || node->kind() == OpKind::kMovement) continue;
      for (const Type& type : node->types) {
        if (!is_half(type.dtype)) continue;
        tolerance = std::max(tolerance, default_tolerance(precision, type.dtype));
      }
    }
  }
  return tolerance;
}

class AfterEachPass : public CompileObserver {
 public:
  using Action = std::function<void(std::string_view pass, const Module&)>;

  explicit AfterEachPass(Action action) : action_(std::move(action)) {}
  void passed(std::string_view pass, const Module& module, double /*seconds*/) override {
    action_(pass, module);
  }

 private:
  Action action_;
};

class Verifier {
 public:
  explicit Verifier(const VerifyOptions& options)
      : options_(options),
        compile_options_(options.compile.options),
        timer_(options.compile.time_passes) {}

  Verification run() {
    AfterEachPass keep_first([&](std::string_view /*pass*/, const Module& module) {
      if (!imported_.main) imported_ = module;
    });
    compile_with({.folder = artifact(), .observers = {&keep_first, &timer_}});
    least_tolerance_ = tolerance_of_computation(*imported_.main, precision());
    const std::shared_ptr<const Model> model = options_.device.load(artifact());
    device_ = model->device_name() == "sim" ? DeviceChoice::kSimulator : DeviceChoice::kCuda;
    inputs_ = options_.inputs.load(model->manifest().inputs);
    const std::vector<NamedTensor> got = run_model(model);
    timer_.finished("run");
    expected_ = evaluate(*imported_.main, arguments());
    timer_.finished("evaluate");

    Verification verification{.results = check_run(got)};
    verification.matches = !first_mismatch(verification.results);
    if (verification.matches) return verification;
    // The evaluator knows caches only as inputs and outputs.
    compile_options_.carry.clear();
    compile_options_.last.clear();
    verification.divergence = find_kernel();
    if (!verification.divergence) verification.divergence = find_pass();
    if (compile_options_.precision >= Precision::kFp16) {
      verification.keep_fp32 = find_remedy(first_mismatch(verification.results)->tolerance);
    }
    return verification;
  }

 private:
  std::filesystem::path artifact() const { return folder_.path() / "artifact"; }
  std::string_view precision() const { return to_string(options_.compile.options.precision); }

  Compilation compile_with(CompileRequest request) const {
    request.use_cache = !options_.compile.no_cache;
    return compile(compile_options_, request);
  }

  Tensors arguments() const {
    Tensors tensors;
    for (const Input& input : imported_.inputs) {
      const auto given = std::find_if(inputs_.begin(), inputs_.end(),
                                      [&](const auto& named) { return named.name == input.name; });
      tensors.push_back(given != inputs_.end() ? given->tensor : input.default_value.value());
    }
    for (const State& state : imported_.states) tensors.push_back(state.initial);
    return tensors;
  }

  // Gives the outputs and then the states. A carried state may be given among the inputs, and
  // otherwise its first value joins them.
  std::vector<NamedTensor> run_model(const std::shared_ptr<const Model>& model) {
    Session session(model);
    const std::vector<manifest::TensorSpec>& states = model->manifest().states;
    for (const auto& [name, tensor] : inputs_) {
      const auto state = std::ranges::find(states, name, &manifest::TensorSpec::name);
      const bool is_carried = state != states.end() && state->initial.empty();
      is_carried ? session.set_state(name, tensor) : session.set_input(name, tensor);
    }
    for (const manifest::TensorSpec& state : states) {
      if (!state.initial.empty() || std::ranges::count(inputs_, state.name, &NamedTensor::name) > 0)
        continue;
      inputs_.push_back(
          {state.name, Tensor::zeros(state.dtype, evaluate(state.shape, session.sizes()))});
    }
    session.run();
    std::vector<NamedTensor> results = session.outputs();
    std::ranges::move(session.states(), std::back_inserter(results));
    return results;
  }

  std::vector<CheckedTensor> check_run(const std::vector<NamedTensor>& got) const {
    Tensors expected = expected_;
    for (const std::string& name : compile_options_.last) {
      Tensor& output = expected[*find_output(imported_, name)];
      output = last_position(output);
    }
    // The carried outputs follow all else, as states.
    std::vector<size_t> order(expected.size());
    std::iota(order.begin(), order.end(), 0);
    for (const CarriedPair& pair : find_carried_pairs(imported_, compile_options_.carry)) {
      std::erase(order, pair.output);
      order.push_back(pair.output);
    }
    std::vector<CheckedTensor> results;
    results.reserve(got.size());
    for (const auto& [name, tensor] : got) {
      results.push_back(check(name, tensor, expected[order[results.size()]]));
    }
    return results;
  }

  CheckedTensor check(std::string name, const Tensor& got, const Tensor& expected) const {
    const double tolerance = options_.tolerance.value_or(
        std::max(least_tolerance_, default_tolerance(precision(), got.dtype())));
    return {std::move(name), got.type_string(), tolerance,
            compare_tensors(cast(got, expected.dtype()), expected, tolerance)};
  }

  std::vector<CheckedTensor> check_results(const Tensors& got) const {
    std::vector<std::string> names = imported_.outputs;
    for (const State& state : imported_.states) names.push_back(state.name);
    std::vector<CheckedTensor> results;
    results.reserve(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      results.push_back(check(names[i], got[i], expected_[i]));
    }
    return results;
  }

  static std::optional<CheckedTensor> first_mismatch(const std::vector<CheckedTensor>& results) {
    for (const CheckedTensor& result : results) {
      if (!result.comparison.matches) return result;
    }
    return std::nullopt;
  }

  // Runs the same kernels again, keeping every result.
  std::optional<Divergence> find_kernel() {
    const std::filesystem::path folder = folder_.path() / "probe";
    const Compilation probed = compile_with({.folder = folder, .probes_kernels = true});
    const Module& module = probed.module;
    const std::vector<NamedTensor> got = run_model(Model::load(folder, {device_}));
    const Tensors expected = evaluate(*probed.probe_reference, arguments());

    for (size_t i = 0; i < module.outputs.size(); ++i) {
      Divergence divergence{.result = check("", got[i].tensor, expected[i])};
      if (divergence.result.comparison.matches) continue;
      const Node& node = *module.main->results()[i].node;
      divergence.kernel = node.op == Op::kFusion
                              ? node.get<attr::Call>().body->name()
                              : fmt::format("the body of `{}`", info(node.op).name);
      for (const int origin : node.origins) divergence.nodes.push_back(module.sources[origin].name);
      return divergence;
    }
    return std::nullopt;
  }

  std::optional<Divergence> find_pass() const {
    std::optional<Divergence> found;
    AfterEachPass compare([&](std::string_view pass, const Module& current) {
      if (found) return;
      if (auto mismatch = first_mismatch(check_results(evaluate(*current.main, arguments())))) {
        found = Divergence{.pass = std::string(pass), .result = std::move(*mismatch)};
      }
    });
    compile_with({.extent = Extent::kOptimized, .observers = {&compare}});
    return found;
  }

  std::vector<std::string> find_remedy(double tolerance) {
    Module unlowered;
    bool is_lowered = false;
    AfterEachPass keep([&](std::string_view pass, const Module& module) {
      is_lowered |= pass == "precision";
      if (!is_lowered) unlowered = module;
    });
    compile_with({.extent = Extent::kPartitioned, .observers = {&keep}});
    const auto passes = [&](const std::vector<std::string>& entries) {
      compile_options_ = options_.compile.options;
      std::ranges::copy(entries, std::back_inserter(compile_options_.keep_fp32));
      const std::filesystem::path folder = folder_.path() / "spared";
      compile_with({.folder = folder});
      return !first_mismatch(check_run(run_model(Model::load(folder, {device_}))));
    };
    const DType narrow =
        compile_options_.precision == Precision::kFp16 ? DType::kF16 : DType::kBF16;
    const bool is_found =
        find_nodes_to_spare({imported_, unlowered, arguments(), narrow, tolerance}, passes)
            .has_value();
    return is_found ? compile_options_.keep_fp32 : std::vector<std::string>();
  }

  const VerifyOptions& options_;
  CompileOptions compile_options_;
  StepTimer timer_;
  TemporaryFolder folder_;
  DeviceChoice device_ = DeviceChoice::kCuda;
  Module imported_;
  double least_tolerance_ = 0;
  std::vector<NamedTensor> inputs_;
  Tensors expected_;
};

}  // namespace

Verification verify_model(const VerifyOptions& options) {
  return Verifier(options).run();
}

}  // namespace graphc::cli
