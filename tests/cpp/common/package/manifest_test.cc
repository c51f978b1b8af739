// Holds the stored format to tests/packages/manifest.txt, and the manifest to the fixtures.

#include <gmock/gmock.h>

#include <fstream>

#include "common/op_defs/elementwise.h"
#include "common/op_defs/shape.h"
#include "common/package/stored_format.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// No package that a user stores can hold an entry that begins so.
constexpr std::string_view kNeverStored[] = {
    "kernel reshape",  // Lowering makes it a view.
    "attribute reshape ",
    "kernel summarize",                           // Only the profiler's own package has it.
    "enum Kind::kNone",                           // Only a run's values have it.
    "attribute cpu.conv_concat parts.*.pools.*",  // A part has no pool.
};

/// Each line is "KEY" or "KEY = VALUE".
FormatEntries read_manifest() {
  std::ifstream file(fs::path(KILN_STORED_PACKAGES) / "manifest.txt");
  FormatEntries entries;
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    const size_t equals = line.find(" = ");
    entries[line.substr(0, equals)] = equals == std::string::npos ? "" : line.substr(equals + 3);
  }
  return entries;
}

/// The lines of `entries` that `others` lacks.
std::string lines_beyond(const FormatEntries& entries, const FormatEntries& others) {
  std::string lines;
  for (const auto& [key, value] : entries) {
    if (others.contains(key) && others.at(key) == value) continue;
    lines += fmt::format("\n{}{}{}", key, value.empty() ? "" : " = ", value);
  }
  return lines;
}

/// The files of package NAME are NAME.0.kiln, NAME.1.kiln and so on.
std::set<std::string> entries_in_fixtures() {
  std::map<fs::path, std::set<fs::path>> packages;
  for (const fs::path& file : fs::recursive_directory_iterator(KILN_STORED_PACKAGES)) {
    if (file.extension() == ".kiln") packages[file.parent_path() / file.stem().stem()].insert(file);
  }
  std::set<std::string> keys;
  for (const auto& [name, files] : packages)
    keys.merge(entries_used_by({files.begin(), files.end()}));
  return keys;
}

TEST(Manifest, NoEntryIsLostOrChanged) {
  const std::string lost = lines_beyond(read_manifest(), current_format());
  EXPECT_TRUE(lost.empty()) << "Stored packages rely on these, so restore them:" << lost;
}

TEST(Manifest, ListsEveryEntry) {
  const std::string added = lines_beyond(current_format(), read_manifest());
  EXPECT_TRUE(added.empty()) << "Append these to manifest.txt:" << added;
}

TEST(Manifest, EveryEntryHasAFixture) {
  const std::set<std::string> used = entries_in_fixtures();
  for (const auto& entry : current_format()) {
    const std::string& key = entry.first;
    const bool is_exempt = std::ranges::any_of(
        kNeverStored, [&](std::string_view start) { return key.starts_with(start); });
    if (used.contains(key) != is_exempt) continue;
    ADD_FAILURE() << key << (is_exempt ? " is stored after all" : " is in no fixture");
  }
}

TEST(StoredAttributes, AnAbsentOneKeepsItsDefault) {
  EXPECT_TRUE(from_attributes<Cast>({{"to", Ints{1}}}).options.saturate);
}

TEST(StoredAttributes, AnUnknownOneIsRefused) {
  const Attributes attributes = {{"axis", Ints{0}}, {"stride", Ints{2}}};
  EXPECT_THAT([&] { from_attributes<Concat>(attributes); },
              ThrowsMessage<Error>(HasSubstr("does not know the attribute 'stride'")));
  EXPECT_THAT([&] { from_attributes<Select>(attributes); },
              ThrowsMessage<Error>(HasSubstr("does not know the attribute 'axis'")));
}

TEST(StoredAttributes, AnUnknownEnumValueIsRefused) {
  for (const int64_t number : {-1, 200, 256}) {
    const Attributes attributes = {{"fn", Ints{number}}};
    EXPECT_THAT([&] { from_attributes<Unary>(attributes); },
                ThrowsMessage<Error>(HasSubstr("of attribute 'fn'")));
  }
}

}  // namespace
}  // namespace kiln::test
