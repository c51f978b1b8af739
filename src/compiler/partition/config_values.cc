#include "compiler/partition/config_values.h"

#include <algorithm>
#include <sstream>

#include "compiler/yaml/text.h"

namespace kiln::partition {

using yaml::Field;
using yaml::Record;

int read_whole(const Field& field, int least, int most) {
  return field.parse([&](const std::string& text) { return parse_whole(text, least, most); });
}

int read_whole(const Record& record, std::string_view key, int fallback, int least, int most) {
  const Field* field = record.find(key);
  return field ? read_whole(*field, least, most) : fallback;
}

std::optional<double> read_quantity(const Record& record, std::string_view key, Unit unit) {
  const Field* field = record.find(key);
  if (!field) return std::nullopt;
  return field->parse([&](const std::string& text) { return parse_quantity(text, unit); });
}

std::vector<Field> read_list(const Record& record, std::string_view key) {
  const Field* field = record.find(key);
  if (!field || !field->node().is_scalar()) return record.items(key);
  std::vector<Field> items;
  std::istringstream stream(yaml::to_name(field->node()));
  for (std::string item; std::getline(stream >> std::ws, item, ',');) {
    item.erase(item.find_last_not_of(" \t\r\n") + 1);
    if (!item.empty())
      items.push_back(field->with(yaml::Node::of_text(item), field->key(), field->line()));
  }
  return items;
}

std::vector<Mention> read_mentions(const Record& record, std::string_view key) {
  std::vector<Mention> names;
  for (const Field& item : read_list(record, key)) names.push_back({item.text(), item.line()});
  return names;
}

std::vector<Field> read_parameters(const Field& field) {
  if (!field.node().is_scalar()) return field.entries();
  // These lines are not YAML, which wants a space after the colon.
  const auto bare = [](std::string_view text) {
    constexpr std::string_view kAround = " \t\r\"'";
    text.remove_prefix(std::min(text.find_first_not_of(kAround), text.size()));
    return std::string(text.substr(0, text.find_last_not_of(kAround) + 1));
  };
  const std::string block(field.node().text());
  std::vector<Field> entries;
  std::istringstream stream(block);
  int line = field.line() + (block.find('\n') == std::string::npos ? 0 : 1);
  for (std::string text; std::getline(stream, text); ++line) {
    if (bare(text).empty() || bare(text).starts_with('#')) continue;
    const size_t colon = text.find(':');
    if (colon == std::string::npos) {
      field.with({}, field.key(), line).refuse(fmt::format(R"('{}' is not "key" : "value")", text));
    }
    entries.push_back(field.with(yaml::Node::of_text(bare(text.substr(colon + 1))),
                                 bare(text.substr(0, colon)), line));
  }
  return entries;
}

}  // namespace kiln::partition
