#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::tool {

/// Throws if `output` cannot be written, or is one of `inputs` or of the files read so far. Writing
/// checks that too, but it is better to know before the long work than after. An empty `output` is
/// an option that was not given.
void check_output(const std::string& output, const std::vector<std::string>& inputs);

/// A file's name, less its ending, for each of `names`. None has a slash, is hidden or looks like
/// an option, and no two differ only in case, which some file systems ignore.
std::vector<std::string> file_stems(const std::vector<std::string>& names);

/// Makes a folder and its parents, and at the end removes those of them that are still empty.
class NewFolders {
 public:
  explicit NewFolders(const std::filesystem::path& folder);
  ~NewFolders();
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;

 private:
  NewFolders() = default;

  std::vector<std::filesystem::path> made_;
};

}  // namespace kiln::tool
