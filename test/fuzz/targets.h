// Each parser that graphc has, as a function of bytes. Bad input must be an InputError: any other
// exception leaves these functions, as a bug.
#pragma once

#include <string_view>

namespace graphc::test {

// onnx, pt2, pickle, fx_text, size, ir_text, manifest or tensors.
void run_fuzz_target(std::string_view name, std::string_view input);

}  // namespace graphc::test
