#pragma once

#include "common/package/executable.h"
#include "compiler/lower/schedule.h"

namespace kiln {

/// Turns sizes into registers, plans memory, and flattens regions into routines.
Executable emit(const Schedule& schedule, const SizeFacts& facts);

/// The bytes of the constants and the slots, with every symbol at 1.
uint64_t nominal_memory(const Executable& executable);

}  // namespace kiln
