#pragma once

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/unicode.h"

// YAML's strings hold only Unicode characters, and ONNX's names any bytes. A name that is not UTF-8
// is written with YAML's tag `!!binary`.

namespace kiln::yaml {

/// Throws `YAML::Exception`.
inline std::vector<YAML::Node> load_documents(std::string text) {
  // yaml-cpp does not know that a lone CR ends a line.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return YAML::LoadAll(text);
}

/// The name that a scalar holds.
inline std::string to_name(const YAML::Node& scalar) {
  if (scalar.Tag() == "tag:yaml.org,2002:binary") {
    const std::vector<unsigned char> bytes = YAML::DecodeBase64(scalar.Scalar());
    return {bytes.begin(), bytes.end()};
  }
  // yaml-cpp turns the escapes \N and \_, which PyYAML writes, into Latin-1.
  std::u32string text = from_utf8(scalar.Scalar());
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
