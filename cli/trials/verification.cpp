#include "cli/trials/verification.h"

#include <algorithm>
#include <functional>

#include "cli/render/step_timer.h"
#include "core/support/temporary_folder.h"
#include "ir/eval/evaluator.h"
#include "ir/nesting.h"
#include "runtime/session/session.h"

namespace graphc::cli {
namespace {

using Tensors = std::vector<Tensor>;

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const Node node{.op = Op::kCast,
                  .types = {{dtype, {tensor.shape().begin(), tensor.shape().end()}}}};
  SizeBindings none;
  return evaluate(node, {&tensor, 1}, none).front();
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
      : options_(options), timer_(options.compile.time_passes) {}

  Verification run() {
    AfterEachPass keep_first([&](std::string_view /*pass*/, const Module& module) {
      if (!imported_.main) imported_ = module;
    });
    compile_with({.folder = artifact(), .observers = {&keep_first, &timer_}});
    least_tolerance_ = tolerance_of_computation(*imported_.main, precision());
    const std::shared_ptr<const Model> model = options_.device.load(artifact());
    device_ = model->device_name() == "sim" ? DeviceChoice::kSimulator : DeviceChoice::kCuda;
    inputs_ = options_.inputs.load(model->manifest().inputs);
    const Tensors got = run_model(model);
    timer_.finished("run");
    expected_ = evaluate(*imported_.main, arguments());
    timer_.finished("evaluate");

    Verification verification{.results = check_results(got)};
    verification.matches = !first_mismatch(verification.results);
    if (!verification.matches) verification.divergence = find_kernel();
    if (!verification.matches && !verification.divergence) verification.divergence = find_pass();
    return verification;
  }

 private:
  std::filesystem::path artifact() const { return folder_.path() / "artifact"; }
  std::string_view precision() const { return to_string(options_.compile.options.precision); }

  Compilation compile_with(CompileRequest request) const {
    request.use_cache = !options_.compile.no_cache;
    return compile(options_.compile.options, request);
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

  Tensors run_model(const std::shared_ptr<const Model>& model) const {
    Session session(model);
    for (const NamedTensor& input : inputs_) session.set_input(input.name, input.tensor);
    session.run();
    Tensors results;
    for (const NamedTensor& output : session.outputs()) results.push_back(output.tensor);
    for (const NamedTensor& state : session.states()) results.push_back(state.tensor);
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
  std::optional<Divergence> find_kernel() const {
    const std::filesystem::path folder = folder_.path() / "probe";
    const Compilation probed = compile_with({.folder = folder, .probes_kernels = true});
    const Module& module = probed.module;
    const Tensors got = run_model(Model::load(folder, {device_}));
    const Tensors expected = evaluate(*probed.probe_reference, arguments());

    for (size_t i = 0; i < module.outputs.size(); ++i) {
      Divergence divergence{.result = check("", got[i], expected[i])};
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

  const VerifyOptions& options_;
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
