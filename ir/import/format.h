// Tells a model file's format by its content, and names the files that users mistake for models.
#pragma once

#include <cstdint>
#include <filesystem>

namespace graphc {

enum class ModelFormat : uint8_t { kOnnx, kFxArchive, kFxText };

// Throws InputError, saying what the file is and how to get a model from it.
ModelFormat detect_format(const std::filesystem::path& path);

}  // namespace graphc
