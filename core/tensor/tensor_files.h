// Tensors on disk: NumPy's .npy and .npz, and safetensors.
//
// Readers map the file and borrow from it where the layout allows, and throw InputError, naming the
// file. Writers stream, replace the file atomically, and give the same bytes for the same tensors.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "core/support/files.h"
#include "core/tensor/tensor.h"

namespace graphc {

// Any of the three formats, told by content, in the file's order. The one tensor of a .npy file has
// an empty name.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& path);
// By extension: .safetensors, .npy (for exactly one tensor), and otherwise .npz.
void write_tensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

// Any order, byte order and header version is read. NumPy has no bf16, so it is written as f32.
Tensor parse_npy(const SharedBytes& data);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);
void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

// Throws InputError for the few lines that Git leaves in place of a large file.
void refuse_lfs_pointer(const SharedBytes& data, const std::string& label);

bool looks_like_safetensors(const SharedBytes& data);
std::vector<NamedTensor> parse_safetensors(const SharedBytes& data,
                                           const std::string& label = "safetensors data");
std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path);
// The format allows no gaps, so the data is ordered for alignment: each tensor starts at a multiple
// of the largest power of two, up to 64, that divides its byte count. Names must be distinct.
void write_safetensors(const std::filesystem::path& path, std::span<const NamedTensor> tensors);

}  // namespace graphc
