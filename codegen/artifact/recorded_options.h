// The options of a compile, kept in its artifact so that `refit` and `tune` need not be told them.
// Paths are left out, as they are from all of an artifact.
#pragma once

#include <filesystem>

#include "codegen/compile.h"

namespace graphc {

SourceFile record_options(const CompileOptions& options);

// The record in `artifact`, as it is.
SourceFile read_options_file(const std::filesystem::path& artifact);

// Without models and weights, and with the artifact's own copies of the plugins.
CompileOptions recorded_options(const std::filesystem::path& artifact,
                                const manifest::Manifest& manifest);

}  // namespace graphc
