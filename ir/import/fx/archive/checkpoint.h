// Reads the tensors that torch.save wrote: a zip of one pickle and the raw storages.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/support/zip.h"
#include "ir/import/fx/archive/stored_tensor.h"

namespace graphc::fx {

using StateDict = std::map<std::string, StoredTensor, std::less<>>;

// PyTorch puts all entries under one folder of any name. Gives that folder, with its slash, or an
// empty string, if the archive has `entry` there.
std::optional<std::string> find_root(const ZipArchive& archive, std::string_view entry);

bool is_checkpoint(const ZipArchive& archive);
// A dict of tensors, possibly inside a training checkpoint's "state_dict". A lone tensor gets the
// empty name.
StateDict read_checkpoint(const ZipArchive& archive);

}  // namespace graphc::fx
