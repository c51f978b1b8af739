#include "common/base/utf8.h"

#include <clocale>
#include <cwctype>

#include "common/base/error.h"
#include "common/base/unicode.h"

namespace kiln {
namespace {

constexpr char32_t kFirstBeyondAscii = 0x80;

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

locale_t unicode_locale() {
  static const locale_t locale = [] {
    const locale_t neutral = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return neutral ? neutral : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  if (!locale) fail("changing the case of text beyond ASCII needs the system's C.UTF-8 locale");
  return locale;
}

char32_t with_case(char32_t code, bool upper) {
  if (code >= kFirstBeyondAscii) {
    return upper ? towupper_l(code, unicode_locale()) : towlower_l(code, unicode_locale());
  }
  if (upper) return code >= 'a' && code <= 'z' ? code - 'a' + 'A' : code;
  return code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code;
}

}  // namespace

Character character_at(std::string_view text, size_t position) {
  std::string_view rest = text.substr(position);
  const char32_t code = take_code_point(rest);
  if (is_stray_byte(code)) fail("a string is not valid UTF-8 at byte {}", position);
  return {code, text.size() - position - rest.size()};
}

int64_t count_characters(std::string_view text) {
  int64_t count = 0;
  for (const char byte : text) count += is_continuation(byte) ? 0 : 1;
  return count;
}

bool is_white_space(char32_t code) {
  return (code >= 0x09 && code <= 0x0D) || (code >= 0x1C && code <= 0x20) || code == 0x85 ||
         code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 ||
         code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

std::string with_case(std::string_view text, bool upper) {
  std::string result;
  result.reserve(text.size());
  for (size_t position = 0; position < text.size();) {
    const Character character = character_at(text, position);
    append_code_point(with_case(character.code, upper), result);
    position += character.bytes;
  }
  return result;
}

}  // namespace kiln
