#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/package.h"

namespace kiln::tool {

/// Escapes control characters and bytes that are not UTF-8, so that a name in a model cannot steer
/// the terminal.
std::string printable(std::string_view text, bool keep_newlines = false);

/// Changes only ASCII letters.
std::string lowercase(std::string text);

/// Such as "float32[batch, 3]" or "sequence<int64>".
std::string type_text(const Anchor& anchor);
std::string type_text(const Datum& datum);

/// Such as "1.5 MiB".
std::string bytes_text(uint64_t bytes);

/// Such as "12.3 ms".
std::string duration_text(double seconds);

using Row = std::vector<std::string>;

/// `alignment` has '<' or '>' for each column, or '~' for one that is aligned left and may lose the
/// middle of its cells, so that the table fits 120 columns.
void print_table(std::string_view alignment, std::vector<Row> rows);

}  // namespace kiln::tool
