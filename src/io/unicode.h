#pragma once

#include <string>
#include <string_view>

// As in Python's "surrogateescape", a byte that is not part of valid UTF-8 stands for the code
// point 0xDC00 + byte, so that any string survives both conversions.

namespace kiln::io {

std::u32string from_utf8(std::string_view text);

/// Throws for what is not a code point.
std::string to_utf8(std::u32string_view text);

}  // namespace kiln::io
