#include "support/outputs.h"

#include <cctype>
#include <set>

#include "kiln/io.h"
#include "support/errors.h"
#include "support/process.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

/// Leaves room for a suffix within the 255 bytes that file systems allow.
constexpr size_t kMaxStem = 200;

std::string safe_stem(std::string_view name) {
  std::string stem;
  for (const char c : name.substr(0, kMaxStem)) {
    const bool is_safe =
        std::isalnum(static_cast<unsigned char>(c)) || (!stem.empty() && (c == '.' || c == '-'));
    stem += is_safe ? c : '_';
  }
  return stem.empty() ? "_" : stem;
}

}  // namespace

void check_output(const std::string& output, const std::vector<std::string>& inputs) {
  if (output.empty()) return;
  for (const std::string& input : inputs) protect_input(input);
  while_writing([&] { FileBatch().add_text(output, ""); });
}

std::vector<std::string> file_stems(const std::vector<std::string>& names) {
  std::vector<std::string> stems(names.size());
  std::set<std::string> taken;
  const auto claim = [&](size_t index, const std::string& stem) {
    if (taken.insert(lowercase(stem)).second) stems[index] = stem;
  };
  // Names that are safe as they are get first choice.
  for (size_t i = 0; i < names.size(); ++i) {
    if (safe_stem(names[i]) == names[i]) claim(i, names[i]);
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string stem = safe_stem(names[i]);
    for (int number = 1; stems[i].empty(); ++number) {
      claim(i, number == 1 ? stem : fmt::format("{}_{}", stem, number));
    }
  }
  return stems;
}

// Delegating makes the destructor run even if this throws.
NewFolders::NewFolders(const std::filesystem::path& folder) : NewFolders() {
  std::error_code error;
  for (auto path = folder; path.has_relative_path() && !exists(symlink_status(path, error));
       path = path.parent_path()) {
    made_.push_back(path);
  }
  create_directories(folder, error);
  if (error) fail("cannot make the folder {}: {}", folder.string(), error.message());
}

NewFolders::~NewFolders() {
  std::error_code not_empty;
  for (const std::filesystem::path& path : made_) remove(path, not_empty);
}

}  // namespace kiln::tool
