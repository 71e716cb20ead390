// Compiles a module, and holds what it gives to the reference evaluator.
#pragma once

#include "codegen/program/generate.h"
#include "core/tensor/compare.h"
#include "ir/eval/evaluator.h"
#include "ir/rewrite.h"
#include "ir/text/text.h"
#include "runtime/session/session.h"
#include "test/support/catch.h"
#include "test/support/device.h"
#include "test/support/temporary_folder.h"

namespace graphc {

using Tensors = std::vector<Tensor>;

inline FunctionRef moved_to_host(const Function& function) {
  Rewriter rewriter(function);
  return rewriter.run([&](const Node&) {
    rewriter.builder().site().device = Device::kHost;
    return std::nullopt;
  });
}

class Compiled {
 public:
  Compiled(Module module, const GenerateOptions& options) : inputs_(module.inputs) {
    if (options.target == Device::kHost) module.main = transform_nested(module.main, moved_to_host);
    run_passes(module, {.precision = options.precision});
    write_artifact(generate(module, options), {.architectures = {"sm_80"}}, folder_.path() / "out");
    session_.emplace(Model::load(folder_.path() / "out", {test::device_under_test()}));
  }

  Tensors run(const Tensors& arguments) {
    for (size_t i = 0; i < inputs_.size(); ++i) session_->set_input(inputs_[i].name, arguments[i]);
    session_->run();
    Tensors results;
    for (const NamedTensor& output : session_->outputs()) results.push_back(output.tensor);
    return results;
  }

  const RunStats& stats() const { return session_->stats(); }
  const manifest::Manifest& manifest() const { return session_->model().manifest(); }

 private:
  test::TemporaryFolder folder_;
  std::vector<Input> inputs_;
  std::optional<Session> session_;
};

inline void check_against_evaluator(const Module& module, const std::vector<Tensors>& runs,
                                    const GenerateOptions& options, double tolerance = 1e-5) {
  INFO("on " << to_string(options.target) << ":\n" << print(module));
  Compiled compiled(module, options);
  for (const Tensors& arguments : runs) {
    const Tensors expected = evaluate(*module.main, arguments);
    const Tensors got = compiled.run(arguments);
    for (size_t i = 0; i < got.size(); ++i) {
      const Comparison comparison = compare_tensors(got[i], expected[i], tolerance);
      INFO("output " << module.outputs[i] << ": " << comparison.summary);
      CHECK(comparison.matches);
    }
  }
}

inline void check_on_both(const Module& module, const std::vector<Tensors>& runs,
                          double tolerance = 1e-5) {
  for (const Device target : {Device::kCuda, Device::kHost}) {
    check_against_evaluator(module, runs, {.target = target}, tolerance);
  }
}

}  // namespace graphc
