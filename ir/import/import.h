// Reads model files, whose format is told by content, into one module.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/builder/growth_limit.h"
#include "ir/graph.h"

namespace graphc {

struct ImportOptions {
  std::vector<std::filesystem::path> models;
  std::vector<std::filesystem::path> weights;  // --weights
  std::vector<std::string> links;              // --link 1.x=0.2
  std::vector<std::string> shapes;             // --shape INPUT=1x128, or INPUT=f32[batch,128]
  std::vector<std::string> dims;               // --dim seq=1..512, or seq=128
  std::vector<std::string> host_ops;           // source operators or node names
  std::vector<std::filesystem::path> plugins;
  Device device = Device::kCuda;  // where a node runs unless something moves it to the host
  // Keeps unknown operators as custom nodes on the host, for `inspect`. Otherwise they are
  // refused, all at once, with counts.
  bool allow_unknown = false;
  // --carry is given, so an operator that keeps a cache may leave alone what no row counts.
  bool carries = false;
  GrowthLimit growth_limit;
};

Module import_models(const ImportOptions& options);

}  // namespace graphc
