#include "profile/list_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include "kiln/io.h"
#include "support/errors.h"

namespace kiln::tool {
namespace {

constexpr std::string_view kSeparators = ",; \t";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string read_text(const std::filesystem::path& file) {
  const auto refuse = [&](std::string_view cause) { fail("{}: {}", file.string(), cause); };
  std::error_code unknown;
  if (std::filesystem::is_directory(file, unknown)) refuse("expected a list, not a folder");
  const std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse(std::generic_category().message(errno));
  protect_input(file);
  std::ostringstream buffer;
  buffer << stream.rdbuf();
  std::string text = std::move(buffer).str();
  if (text.find('\0') != std::string::npos) {
    refuse("expected a list as UTF-8 text, but it is UTF-16 or binary");
  }
  return text.erase(0, text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

/// A quote that nothing closes is an ordinary character, as in a label such as 'tis.
std::vector<std::string> split_fields(std::string_view line) {
  std::vector<std::string> fields;
  for (size_t start = 0; (start = line.find_first_not_of(kSeparators, start)) < line.size();) {
    const char first = line[start];
    const size_t closing = first == '"' || first == '\'' ? line.find(first, start + 1) : line.npos;
    if (closing != line.npos) {
      fields.emplace_back(line.substr(start + 1, closing - start - 1));
      start = closing + 1;
    } else {
      fields.emplace_back(line.substr(start, line.find_first_of(kSeparators, start) - start));
      start += fields.back().size();
    }
  }
  return fields;
}

}  // namespace

std::vector<ListLine> read_list(const std::filesystem::path& file) {
  const std::string text = read_text(file);
  std::vector<ListLine> lines;
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    std::vector<std::string> fields =
        split_fields(std::string_view(text).substr(start, end - start));
    if (!std::ranges::all_of(fields, &std::string::empty)) {
      lines.push_back({fmt::format("{}: line {}", file.string(), number), std::move(fields)});
    }
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

}  // namespace kiln::tool
