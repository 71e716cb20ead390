#include "ir/import/import.h"

#include "core/support/error.h"
#include "core/support/files.h"
#include "ir/import/format.h"
#include "ir/import/fx/archive/archive.h"
#include "ir/import/fx/archive/weight_files.h"
#include "ir/import/fx/import_fx.h"
#include "ir/import/fx/text/dump.h"
#include "ir/import/module_context.h"
#include "ir/import/onnx/import_onnx.h"
#include "ir/ops/batching.h"

namespace graphc {
namespace {

struct SourceGraph {
  std::filesystem::path path;
  std::optional<fx::Program> program;  // none for ONNX, which is read as it is built
};

template <typename Step>
void naming_file(const std::filesystem::path& path, const Step& step) {
  try {
    step();
  } catch (Error& error) {
    error.add_context(path.string());
    throw;
  }
}

// A log may hold several graphs, and each counts as a model.
void find_graphs(const std::filesystem::path& path, std::vector<SourceGraph>& graphs) {
  switch (detect_format(path)) {
    case ModelFormat::kOnnx: graphs.push_back({path, std::nullopt}); break;
    case ModelFormat::kFxArchive: graphs.push_back({path, fx::read_archive(path)}); break;
    case ModelFormat::kFxText:
      for (fx::Program& program : fx::parse_dump(map_file(path).text())) {
        graphs.push_back({path, std::move(program)});
      }
  }
}

void refuse_escape_from_vmap(const Module& module) {
  const Node* element = ops::find_escaped_element(*module.main);
  if (!element) return;
  InputError error(
      "a size, a branch, a check or an output depends on one element of a vmap; compute it outside "
      "the vmap, or choose with torch.where");
  if (element->origins.empty()) throw InputError(error);
  const std::string& node = module.sources[element->origins.front()].name;
  error.blame(node);
  error.add_context(fmt::format("node '{}'", node));
  throw InputError(error);
}

}  // namespace

Module import_models(const ImportOptions& options) {
  if (options.models.empty()) throw InputError("no model was given");
  std::vector<SourceGraph> graphs;
  for (const std::filesystem::path& path : options.models) {
    naming_file(path, [&] { find_graphs(path, graphs); });
  }
  fx::WeightFiles weights(options.weights);
  for (size_t i = 0; i < graphs.size(); ++i) {
    if (graphs[i].program) weights.attach(*graphs[i].program, graph_prefix(i, graphs.size()));
  }
  weights.check_used();

  ModuleContext context(options, graphs.size());
  for (const SourceGraph& graph : graphs) {
    naming_file(graph.path, [&] {
      context.begin_graph();
      if (graph.program) {
        import_fx(context, *graph.program);
      } else {
        import_onnx(context, graph.path);
      }
      context.end_graph();
    });
  }
  Module module = context.finish();
  refuse_escape_from_vmap(module);
  return module;
}

}  // namespace graphc
