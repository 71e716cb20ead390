// Holds a model's configuration against its artifact, and fills in what the user left out.
#pragma once

#include <string>
#include <string_view>

#include "runtime/triton/signature.h"

namespace graphc::triton {

struct CompletionRules {
  bool may_complete = true;  // otherwise, what is left out is refused
  int64_t default_max_batch_size = 0;
};

// Takes and gives the server's JSON. Throws ServingError, naming the field that is wrong.
std::string complete_config(std::string_view config, const Signature& signature,
                            const CompletionRules& rules);

}  // namespace graphc::triton
