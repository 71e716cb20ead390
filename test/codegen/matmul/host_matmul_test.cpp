// The host matmul template, built by the system's compiler.
#include <fmt/core.h>

#include "codegen/artifact/artifact.h"
#include "runtime/model/host_library.h"
#include "test/codegen/matmul/dense_problem.h"
#include "test/support/catch.h"
#include "test/support/temporary_folder.h"

namespace graphc::test {

TEST_CASE("the host matmul is exact on ragged shapes in every layout") {
  std::vector<ProblemForm> forms;
  for (const DType dtype : {DType::kF32, DType::kF32, DType::kF16, DType::kBF16}) {
    for (int count = 0; count < 2; ++count) forms.push_back(numbered_form(dtype, forms.size()));
  }
  for (ProblemForm& form : forms) form.a.along_k = true;  // the host takes no other A

  Artifact artifact;
  std::string source =
      "#include \"graphc/matmul.h\"\nusing namespace graphc;\n#define __device__\n"
      "#define STOP() __builtin_trap()\n" +
      dense_problem_source();
  for (const ProblemForm& form : forms) {
    manifest::Kernel kernel;
    kernel.name = fmt::format("matmul_{}", artifact.manifest.kernels.size());
    kernel.device = Device::kHost;
    kernel.source = "kernels/host.cpp";
    artifact.manifest.kernels.push_back(kernel);
    source += fmt::format(R"(
extern "C" void {0}(void* const* buffers, const int64_t* sizes, int*) {{
  const auto *a = (const {1}*)buffers[0], *b = (const {1}*)buffers[1];
  auto* out = (float*)buffers[2];
  const {2} rows = sizes[1], columns = sizes[2], depth = sizes[3];
  matmul({3}{{{{a, rows, depth}}, {{b, columns, depth}}, out}}, sizes[0]);
}})",
                          kernel.name, form.element(), form.index(), form.type());
  }
  artifact.files.push_back({"kernels/host.cpp", source});
  artifact.manifest.targets = {{"portable", Device::kHost}};
  const TemporaryFolder folder;
  const manifest::Manifest built = write_artifact(artifact, {}, folder.path());
  const HostLibrary library(Checksums(folder.path()), built.targets[0].library);
  const HostLibrary::Threads threads(library, 3);

  for (size_t index = 0; index < forms.size(); ++index) {
    INFO(forms[index].type());
    HostKernel* const kernel = library.kernel(built.kernels[index].name);
    for (const Extents extents :
         {Extents{1, 1, 1, 1}, Extents{2, 3, 5, 0}, Extents{2, 0, 5, 4}, Extents{3, 11, 70, 33},
          Extents{1, 192, 256, 256}, Extents{2, 205, 270, 530}, Extents{1, 1, 1000, 300}}) {
      ProblemData data(forms[index], extents);
      const auto [batch, rows, columns, depth] = data.extents;
      const int64_t sizes[] = {batch, rows, columns, depth};
      void* const buffers[] = {data.a.mutable_data(), data.b.mutable_data(),
                               data.out.mutable_data()};
      kernel(buffers, sizes, nullptr);
      CHECK_THAT(data.first_difference(), Catch::Matchers::Equals(""));
    }
  }
}

}  // namespace graphc::test
