#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/base/error.h"
#include "compiler/yaml/document.h"

// Reads YAML strictly, so that each error names its key and its line.

namespace kiln::yaml {

using Keys = std::vector<std::string_view>;

/// In lower case, and without what only separates words, so that `peak_compute` is `peakCompute`.
std::string folded(std::string_view word);

/// A value in a file, with its key and its line.
class Field {
 public:
  /// Errors begin with `prefix`, such as "devices.yaml, ", which must outlive all the file's
  /// fields.
  Field(const Node& document, std::string_view prefix);

  const std::string& key() const { return key_; }
  int line() const { return line_; }
  const Node& node() const { return node_; }

  [[noreturn]] void refuse(std::string_view why) const;

  /// A single value, which is not empty.
  std::string text() const;

  /// `read(text())`, with this field's place in any error.
  template <class Read>
  std::invoke_result_t<Read, std::string> parse(const Read& read) const {
    const std::string written = text();
    return with_context([&] { return place(); }, [&] { return read(written); });
  }

  /// Of a list, or of a map. Null has none.
  std::vector<Field> items() const;
  std::vector<Field> entries() const;

  /// Another field of the same file, for values that are found inside a text.
  Field with(const Node& node, std::string key, int line) const;

 private:
  std::string place() const;

  std::string_view prefix_;
  Node node_;
  std::string key_;
  int line_;
};

/// A map whose keys are known, and given once each. Keys match once they are `folded`.
class Record {
 public:
  Record(const Field& map, const Keys& keys);

  /// Takes more entries, as if the map held them.
  void add(const std::vector<Field>& entries, const Keys& keys);

  /// Null if the key is missing.
  const Field* find(std::string_view key) const;
  const Field& require(std::string_view key) const;

  /// The items of a list, or none if the key is missing.
  std::vector<Field> items(std::string_view key) const;

 private:
  Field map_;
  std::vector<Field> fields_;
};

}  // namespace kiln::yaml
