#pragma once

#include <fmt/format.h>
#include <yaml-cpp/binary.h>

#include <string>
#include <vector>

#include "common/base/unicode.h"
#include "compiler/yaml/document.h"

// YAML's strings hold only Unicode characters, and ONNX's names any bytes. A name that is not UTF-8
// is written with YAML's tag `!!binary`.

namespace kiln::yaml {

/// The name that a scalar holds.
inline std::string to_name(const Node& scalar) {
  if (scalar.is_binary()) {
    const std::vector<unsigned char> bytes = YAML::DecodeBase64(std::string(scalar.text()));
    return {bytes.begin(), bytes.end()};
  }
  // yaml-cpp turns the escapes \N and \_, which PyYAML writes, into Latin-1.
  std::u32string text = from_utf8(scalar.text());
  for (char32_t& code : text) {
    if (code == kStrayByte + 0x85 || code == kStrayByte + 0xA0) code -= kStrayByte;
  }
  return to_utf8(text);
}

/// One line that any YAML parser reads back as the name. yaml-cpp's own emitter would leave DEL and
/// Unicode's line ends bare, and replace noncharacters.
inline std::string to_scalar(const std::string& name) {
  std::string text = "\"";
  for (const char32_t code : from_utf8(name)) {
    if (is_stray_byte(code)) {
      const auto* bytes = reinterpret_cast<const unsigned char*>(name.data());
      return fmt::format("!!binary \"{}\"", YAML::EncodeBase64(bytes, name.size()));
    }
    if (code < 0x20 || (code >= 0x7F && code <= 0xA0) || code == 0x2028 || code == 0x2029 ||
        code == 0xFEFF || code == 0xFFFE || code == 0xFFFF) {
      text += fmt::format("\\u{:04x}", uint32_t{code});
    } else {
      if (code == '"' || code == '\\') text += '\\';
      append_code_point(code, text);
    }
  }
  return text + '"';
}

}  // namespace kiln::yaml
