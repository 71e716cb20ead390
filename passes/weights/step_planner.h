// Makes the plans that step_plan.h describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace graphc {

int64_t step_plan_bytes(int64_t depth, int64_t columns);

// `levels` is one i8 matrix in panels, with its depth padded to whole steps.
void write_step_plans(std::span<const std::byte> levels, int64_t depth, int64_t columns,
                      std::span<std::byte> plans);

}  // namespace graphc
