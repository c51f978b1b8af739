#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace kiln::test {

// An entry of the stored format is a kernel, one of its attributes, or a value of an enum. Its key
// is such as "kernel pad", "attribute pad mode" or "enum Pad::Mode::kEdge".

/// By key, what must never change: an attribute's type and default, or an enum value's number.
using FormatEntries = std::map<std::string, std::string>;

/// All that this build can read.
FormatEntries current_format();

/// The keys of the entries that a package file uses.
std::set<std::string> entries_used_by(const std::vector<std::filesystem::path>& files);

}  // namespace kiln::test
