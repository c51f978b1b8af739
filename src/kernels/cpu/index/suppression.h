#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/portable/boxes.h"

namespace kiln::cpu {

/// For each row of scores, writes the boxes that it takes to a row of `taken`, which is [rows,
/// limit], and their number to `counts`. There must be under 2^32 boxes.
void suppress(const portable::Suppression& job, bool centered, int64_t* taken, int64_t* counts,
              Workspace& workspace);

}  // namespace kiln::cpu
