#pragma once

#include "kiln/package.h"

namespace kiln {

/// Throws, naming the input and what was expected, unless `datum` suits `anchor`.
void check_input(const Anchor& anchor, const Datum& datum);

/// Such as "'ids', 'mask'".
std::string quoted_names(const std::vector<Anchor>& anchors);

}  // namespace kiln
