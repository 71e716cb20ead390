#pragma once

#include "core/temporary_folder.h"

namespace graphc::test {

using graphc::TemporaryFolder;

}  // namespace graphc::test
