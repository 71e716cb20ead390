// The files of codegen's `templates` folders, embedded in the binary. Generated sources and the
// templates themselves include them as "graphc/NAME", whichever folder they come from.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "codegen/artifact/artifact.h"

namespace graphc {

// Both strings end in a NUL.
struct Template {
  std::string_view name;  // such as "graphc/vector.cuh"
  std::string_view text;
};

std::span<const Template> all_templates();

// The templates that `source` includes, directly or not, sorted by name. A header brings the
// .cpp file of its name, which must then be linked.
std::vector<Template> included_templates(std::string_view source);
std::vector<Template> included_templates(std::span<const SourceFile> sources);

}  // namespace graphc
