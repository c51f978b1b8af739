#pragma once

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/partition/config.h"
#include "compiler/partition/quantity.h"
#include "compiler/yaml/text.h"

// The YAML of a device file, read so that each error names its key and its line.

namespace kiln::partition {

using Keys = std::vector<std::string_view>;

/// A value of the file, with its key and its line.
class Field {
 public:
  Field(const Config& config, const YAML::Node& node, std::string key, int line)
      : config_(&config), node_(node), key_(std::move(key)), line_(line) {}

  const std::string& key() const { return key_; }
  int line() const { return line_; }
  bool is_map() const { return node_.IsMap(); }

  [[noreturn]] void refuse(std::string_view why) const {
    config_->fail_at(line_, "{}{}{}", key_, key_.empty() ? "" : ": ", why);
  }

  std::string text() const {
    if (node_.IsScalar() && !node_.Scalar().empty()) return yaml::to_name(node_);
    refuse(node_.IsMap() || node_.IsSequence() ? "it must be a single value" : "it has no value");
  }

  int whole(int least, int most) const {
    return parsed([&](const std::string& text) { return parse_whole(text, least, most); });
  }
  double quantity(Unit unit) const {
    return parsed([&](const std::string& text) { return parse_quantity(text, unit); });
  }
  bool truth() const { return parsed(parse_truth); }
  std::vector<int> cores() const { return parsed(parse_core_range); }

  /// The items of a list. With `splits`, a single value is a list too, with commas in it.
  std::vector<Field> items(bool splits = false) const {
    std::vector<Field> items;
    if (node_.IsSequence()) {
      for (const YAML::Node& item : node_) items.push_back(child(item, key_, item));
    } else if (node_.IsScalar() && splits) {
      std::istringstream stream(yaml::to_name(node_));
      for (std::string item; std::getline(stream >> std::ws, item, ',');) {
        item.erase(item.find_last_not_of(" \t\r\n") + 1);
        if (!item.empty()) items.emplace_back(*config_, YAML::Node(item), key_, line_);
      }
    } else if (!node_.IsNull()) {
      refuse("it must be a list");
    }
    return items;
  }

  std::vector<Mention> mentions() const {
    std::vector<Mention> names;
    for (const Field& item : items(true)) names.push_back({item.text(), item.line()});
    return names;
  }

  /// The entries of a map, or of Glow's block of text that holds one.
  std::vector<Field> entries() const {
    std::vector<Field> entries;
    if (node_.IsScalar() && key_ == "parameters") return quoted_pairs();
    if (!node_.IsMap() && !node_.IsNull()) refuse("it must be a map of keys and values");
    for (const auto& entry : node_) {
      entries.push_back(
          child(entry.second, child(entry.first, "a key", entry.first).text(), entry.first));
    }
    return entries;
  }

  /// The same entry under its key as `keys` spells it.
  Field among(const Keys& keys) const {
    const auto found = std::ranges::find(keys, folded(key_), folded);
    if (found == keys.end()) {
      config_->fail_at(line_, "unknown key '{}'; the keys here are {}", key_,
                       fmt::join(keys, ", "));
    }
    return {*config_, node_, std::string(*found), line_};
  }

 private:
  template <class Parse>
  std::invoke_result_t<Parse, std::string> parsed(const Parse& parse) const {
    const std::string written = text();
    return with_context([&] { return fmt::format("{}: {}", config_->place(line_), key_); },
                        [&] { return parse(written); });
  }

  Field child(const YAML::Node& node, std::string key, const YAML::Node& marked) const {
    return {*config_, node, std::move(key), std::max(marked.Mark().line + 1, 1)};
  }

  /// Glow's lines, such as "key":"value", are not YAML, which wants a space after the colon.
  std::vector<Field> quoted_pairs() const {
    const auto bare = [](std::string_view text) {
      constexpr std::string_view kAround = " \t\r\"'";
      text.remove_prefix(std::min(text.find_first_not_of(kAround), text.size()));
      return std::string(text.substr(0, text.find_last_not_of(kAround) + 1));
    };
    std::vector<Field> entries;
    std::istringstream stream(node_.Scalar());
    int line = line_ + (node_.Scalar().find('\n') == std::string::npos ? 0 : 1);
    for (std::string text; std::getline(stream, text); ++line) {
      if (bare(text).empty() || bare(text).starts_with('#')) continue;
      const size_t colon = text.find(':');
      if (colon == std::string::npos) {
        config_->fail_at(line, R"(parameters: '{}' is not "key" : "value")", text);
      }
      entries.emplace_back(*config_, YAML::Node(bare(text.substr(colon + 1))),
                           bare(text.substr(0, colon)), line);
    }
    return entries;
  }

  const Config* config_;
  YAML::Node node_;
  std::string key_;
  int line_;
};

/// A map whose keys are known, and given once each.
class Record {
 public:
  Record(const Field& whole, const Keys& keys) : whole_(whole) { add(whole, keys); }

  const Field* find(std::string_view key) const {
    const auto found = std::ranges::find(fields_, key, &Field::key);
    return found == fields_.end() ? nullptr : &*found;
  }

  const Field& require(std::string_view key) const {
    if (!find(key)) whole_.refuse(fmt::format("this entry lacks the key '{}'", key));
    return *find(key);
  }

  int whole(std::string_view key, int fallback, int least, int most) const {
    return find(key) ? find(key)->whole(least, most) : fallback;
  }
  std::optional<double> quantity(std::string_view key, Unit unit) const {
    return find(key) ? std::optional(find(key)->quantity(unit)) : std::nullopt;
  }
  std::vector<Field> items(std::string_view key, bool splits = true) const {
    return find(key) ? find(key)->items(splits) : std::vector<Field>();
  }
  std::vector<Mention> mentions(std::string_view key) const {
    return find(key) ? find(key)->mentions() : std::vector<Mention>();
  }

 private:
  void add(const Field& map, const Keys& keys) {
    for (const Field& entry : map.entries()) {
      const Field field = entry.among(keys);
      if (find(field.key())) field.refuse("it is given twice");
      fields_.push_back(field);
      if (field.key() == "parameters") add(field, keys);
    }
  }

  Field whole_;
  std::vector<Field> fields_;
};

}  // namespace kiln::partition
