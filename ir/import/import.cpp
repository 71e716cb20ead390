#include "ir/import/import.h"

#include "core/error.h"
#include "ir/import/format.h"
#include "ir/import/module_context.h"
#include "ir/import/onnx/import_onnx.h"

namespace graphc {
namespace {

void import_graph(ModuleContext& context, const std::filesystem::path& path) {
  context.begin_graph();
  if (detect_format(path) != ModelFormat::kOnnx) throw InputError("this is no ONNX model");
  import_onnx(context, path);
  context.end_graph();
}

}  // namespace

Module import_models(const ImportOptions& options) {
  if (options.models.empty()) throw InputError("no model was given");
  ModuleContext context(options);
  for (const std::filesystem::path& path : options.models) {
    try {
      import_graph(context, path);
    } catch (Error& error) {
      error.add_context(path.string());
      throw;
    }
  }
  return context.finish();
}

}  // namespace graphc
