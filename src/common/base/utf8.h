#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

struct Character {
  char32_t code;
  size_t bytes;
};

/// The character that starts at a byte of `text`. Throws if that is not UTF-8.
Character character_at(std::string_view text, size_t position);

int64_t count_characters(std::string_view text);

/// As Python's `str.isspace`.
bool is_white_space(char32_t code);

/// Unicode's simple case mapping, whatever the process's locale is.
std::string with_case(std::string_view text, bool upper);

}  // namespace kiln
