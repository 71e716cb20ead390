#pragma once

#include "core/support/temporary_folder.h"

namespace graphc::test {

using graphc::TemporaryFolder;

}  // namespace graphc::test
