// A merged model is two in one: an input chooses the branch of an `If`, and the inputs that only
// the other branch reads are dummies. A dummy's sizes need not be what their names promise.
#pragma once

#include <map>
#include <string>

#include "ir/import/onnx/model.h"

namespace graphc::onnx {

// By input and axis: the dimensions that get a name of their own, since their inputs may be dummies
// while another input of that name is not. The batch, at axis 0, is left tied.
using UntiedNames = std::map<std::pair<std::string_view, size_t>, std::string>;

UntiedNames untie_dummy_inputs(const Graph& graph);

}  // namespace graphc::onnx
