#pragma once

#include "compiler/lower/schedule.h"

// Passes that let buffers share memory. Run them in this order.

namespace kiln {

/// Drops each reshape, and makes its result a view of its operand.
void make_views(Schedule& schedule);

/// Writes a result over an operand that is as large and is never read again, if the op allows it.
void reuse_in_place(Schedule& schedule);

}  // namespace kiln
