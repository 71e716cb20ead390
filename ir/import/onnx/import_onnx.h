// Reads an ONNX file, with its external data, into the graph that the context is building.
#pragma once

#include <filesystem>

#include "ir/import/context.h"

namespace graphc {

void import_onnx(ImportContext& context, const std::filesystem::path& path);

}  // namespace graphc
