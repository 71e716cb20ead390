// Local functions multiply: twenty that each call the next twice make a million nodes.
#pragma once

#include "ir/import/onnx/model.h"

namespace graphc::onnx {

// Throws InputError if inlining the calls would pass the limit on nodes or on nesting. Its time
// depends on the file's size alone.
void check_expansion(const Model& model);

}  // namespace graphc::onnx
