#include "common/base/unicode.h"

#include <array>
#include <bit>
#include <cstdint>

#include "common/base/error.h"

namespace kiln {
namespace {

bool is_scalar_value(char32_t code) { return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF); }

int encoded_length(char32_t code) { return 1 + (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF); }

}  // namespace

char32_t take_code_point(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int length = std::countl_one(lead);
  char32_t code = lead & (0x7F >> length);
  int used = 1;
  for (; used < length && used < std::ssize(text) && (text[used] & 0xC0) == 0x80; ++used) {
    code = code << 6 | (text[used] & 0x3F);
  }
  const bool is_valid = length == 0 || (length > 1 && used == length && is_scalar_value(code) &&
                                        encoded_length(code) == length);
  text.remove_prefix(is_valid ? used : 1);
  return is_valid ? code : kStrayByte + lead;
}

void append_code_point(char32_t code, std::string& text) {
  constexpr std::array<uint8_t, 4> kLeadBits = {0x00, 0xC0, 0xE0, 0xF0};
  if (is_stray_byte(code)) return text.push_back(static_cast<char>(code - kStrayByte));
  if (!is_scalar_value(code)) fail("{:#x} is not a Unicode character", uint32_t{code});
  int trailing = encoded_length(code) - 1;
  text.push_back(static_cast<char>(kLeadBits[trailing] | code >> 6 * trailing));
  while (trailing-- > 0) text.push_back(static_cast<char>(0x80 | (code >> 6 * trailing & 0x3F)));
}

std::u32string from_utf8(std::string_view text) {
  std::u32string result;
  while (!text.empty()) result.push_back(take_code_point(text));
  return result;
}

std::string to_utf8(std::u32string_view text) {
  std::string result;
  for (const char32_t code : text) append_code_point(code, result);
  return result;
}

}  // namespace kiln
