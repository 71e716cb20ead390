// Splits a graph into runs of work on one device. Every boundary costs a copy and a wait, so there
// are as few as the dependencies allow, and only what the other side reads crosses one.
//
// It reorders `main` by partition, sets Node::partition, inserts transfers, and fills
// report.partitions and report.operators. Inputs and weights are readable on both devices. A state
// lives on one, which its parameter's Node::device names. The parameters and results of a nested
// function live on the device of the node that holds it.
#pragma once

#include "ir/graph.h"

namespace graphc {

void partition(Module& module);

}  // namespace graphc
