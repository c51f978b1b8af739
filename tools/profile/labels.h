#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace kiln::tool {

/// Reads classes in the order of the runs. A line holds one, or the name of a file among `runs` and
/// then one.
std::vector<int64_t> read_labels(const std::filesystem::path& file,
                                 const std::vector<std::filesystem::path>& runs);

}  // namespace kiln::tool
