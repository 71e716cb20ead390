// Tells people what partitioning decided, in terms of the model's own nodes.
#pragma once

#include "ir/graph.h"
#include "passes/partition/schedule.h"

namespace graphc {

// `module.main` is partitioned as `schedule` says. The function that was scheduled must be alive.
void report_partitions(Module& module, const PartitionSchedule& schedule);

}  // namespace graphc
