#include "compiler/yaml/fields.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/yaml/text.h"

namespace kiln::yaml {

std::string folded(std::string_view word) {
  std::string result;
  for (const char c : word) {
    if (c != '_' && c != '-' && c != ' ') result += c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  }
  return result;
}

Field::Field(const Node& document, std::string_view prefix)
    : prefix_(prefix), node_(document), line_(document.line()) {}

Field Field::with(const Node& node, std::string key, int line) const {
  Field other(node, prefix_);
  other.key_ = std::move(key);
  other.line_ = line;
  return other;
}

std::string Field::place() const {
  return fmt::format("{}line {}{}{}", prefix_, line_, key_.empty() ? "" : ": ", key_);
}

void Field::refuse(std::string_view why) const { fail("{}: {}", place(), why); }

std::string Field::text() const {
  if (!node_.text().empty()) return to_name(node_);
  refuse(node_.is_map() || node_.is_list() ? "it must be a single value" : "it has no value");
}

std::vector<Field> Field::items() const {
  if (!node_.is_list() && !node_.is_null()) refuse("it must be a list");
  std::vector<Field> items;
  items.reserve(node_.child_count());
  for (size_t i = 0; i < node_.child_count(); ++i) {
    const Node item = node_.child(i);
    items.push_back(with(item, key_, item.line()));
  }
  return items;
}

std::vector<Field> Field::entries() const {
  if (!node_.is_map() && !node_.is_null()) refuse("it must be a map of keys and values");
  std::vector<Field> entries;
  for (size_t i = 0; i < node_.child_count(); i += 2) {
    const Node key = node_.child(i);
    entries.push_back(with(node_.child(i + 1), with(key, "a key", key.line()).text(), key.line()));
  }
  return entries;
}

Record::Record(const Field& map, const Keys& keys) : map_(map) { add(map.entries(), keys); }

void Record::add(const std::vector<Field>& entries, const Keys& keys) {
  for (const Field& entry : entries) {
    const auto known = std::ranges::find(keys, folded(entry.key()), folded);
    if (known == keys.end()) {
      entry.with({}, "", entry.line())
          .refuse(fmt::format("unknown key '{}'; the keys here are {}", entry.key(),
                              fmt::join(keys, ", ")));
    }
    const Field field = entry.with(entry.node(), std::string(*known), entry.line());
    if (find(field.key())) field.refuse("it is given twice");
    fields_.push_back(field);
  }
}

const Field* Record::find(std::string_view key) const {
  const auto found = std::ranges::find(fields_, key, &Field::key);
  return found == fields_.end() ? nullptr : &*found;
}

const Field& Record::require(std::string_view key) const {
  const Field* field = find(key);
  if (!field) map_.refuse(fmt::format("this entry lacks the key '{}'", key));
  return *field;
}

std::vector<Field> Record::items(std::string_view key) const {
  const Field* field = find(key);
  return field ? field->items() : std::vector<Field>();
}

}  // namespace kiln::yaml
