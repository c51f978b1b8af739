#pragma once

#include <string>
#include <string_view>

// As in Python's "surrogateescape", a byte that is not part of valid UTF-8 stands for the code
// point `kStrayByte` + byte, so that any string survives both conversions.

namespace kiln {

inline constexpr char32_t kStrayByte = 0xDC00;

constexpr bool is_stray_byte(char32_t code) {
  return code >= kStrayByte + 0x80 && code <= kStrayByte + 0xFF;
}

/// Removes one from the front of `text`, which must not be empty.
char32_t take_code_point(std::string_view& text);

/// Throws for what is not a code point.
void append_code_point(char32_t code, std::string& text);

std::u32string from_utf8(std::string_view text);
std::string to_utf8(std::u32string_view text);

}  // namespace kiln
