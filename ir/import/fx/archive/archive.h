// Reads the .pt2 archives of torch.export.save, in the layouts of PyTorch 2.6 to 2.14.
#pragma once

#include <filesystem>

#include "ir/import/fx/program.h"

namespace graphc::fx {

// The weights point into the mapped file.
Program read_archive(const std::filesystem::path& path);

}  // namespace graphc::fx
