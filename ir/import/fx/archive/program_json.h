// The JSON inside a .pt2 archive: the exported program, and the tables that place its tensors.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/import/fx/program.h"

namespace graphc::fx {

// Everything but the weights' data.
Program parse_program_json(std::string_view text);

struct PayloadEntry {
  std::string name;
  std::string path;  // of the storage, beside the table
  bool is_pickled = false;
  StoredTensor tensor;  // without its storage
};

std::vector<PayloadEntry> parse_payload_config(std::string_view text);

}  // namespace graphc::fx
