#include "profile/labels.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "profile/list_file.h"
#include "support/errors.h"

namespace kiln::tool {
namespace {

/// `numpy.savetxt` writes the class 3 as 3.000000000000000000e+00.
int64_t parse_label(const ListLine& line) {
  const std::string& text = line.fields[line.fields.size() > 1 ? 1 : 0];
  double label = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), label).ptr;
  if (end != text.data() + text.size() || !(label >= 0 && label < 0x1p53) ||
      label != std::floor(label)) {
    fail("{}: expected the number of a class, alone or after a file's name, and found '{}'",
         line.place, text);
  }
  return static_cast<int64_t>(label);
}

}  // namespace

std::vector<int64_t> read_labels(const std::filesystem::path& file,
                                 const std::vector<std::filesystem::path>& runs) {
  const std::vector<ListLine> lines = read_list(file);
  if (lines.empty()) fail("{}: expected labels, and found none", file.string());
  std::vector<int64_t> labels;
  std::multimap<std::string, const ListLine*> by_file_name;
  for (const ListLine& line : lines) {
    if ((line.fields.size() == 1) != (lines[0].fields.size() == 1)) {
      fail("{}: either every line names a file, or none does", line.place);
    }
    labels.push_back(parse_label(line));
    by_file_name.emplace(std::filesystem::path(line.fields[0]).filename(), &line);
  }
  if (lines[0].fields.size() == 1 || runs.empty()) return labels;

  // Folders of classes often repeat names, so the line whose path fits longest is the one meant.
  labels.clear();
  for (const std::filesystem::path& wanted : runs) {
    const auto fit = [&](const auto& entry) {
      const std::string& path = entry.second->fields[0];
      return ("/" + wanted.string()).ends_with("/" + path) ? path.size() : 0;
    };
    const auto [first, end] = by_file_name.equal_range(wanted.filename());
    const auto best = std::ranges::max_element(first, end, {}, fit);
    if (best == end || (fit(*best) == 0 && std::next(first) != end)) {
      fail("{}: expected one label for {}", file.string(), wanted.string());
    }
    labels.push_back(parse_label(*best->second));
    for (auto other = first; other != end; ++other) {
      if (fit(*other) < fit(*best) || parse_label(*other->second) == labels.back()) continue;
      fail("{}: {} has another label already", other->second->place, wanted.string());
    }
  }
  return labels;
}

}  // namespace kiln::tool
