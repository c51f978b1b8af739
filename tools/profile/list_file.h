#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::tool {

struct ListLine {
  /// Such as "list.txt: line 3", for messages.
  std::string place;
  /// Never empty.
  std::vector<std::string> fields;
};

/// Reads the lines of a text file that are not blank. Commas, semicolons and white space part
/// their fields, except within quotes.
std::vector<ListLine> read_list(const std::filesystem::path& file);

}  // namespace kiln::tool
