#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// yaml-cpp's own tree takes 450 bytes for each number of a list, and a profile holds millions. This
// one is built from its parser's events, and takes 16.

namespace kiln::yaml {

/// A value of a document, which it keeps alive.
class Node {
 public:
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  Node() = default;
  static Node of_text(std::string text);

  Kind kind() const { return record_.kind; }
  bool is_null() const { return kind() == Kind::kNull; }
  bool is_scalar() const { return kind() == Kind::kScalar; }
  bool is_list() const { return kind() == Kind::kList; }
  bool is_map() const { return kind() == Kind::kMap; }
  /// From 1.
  int line() const { return record_.line; }

  /// Empty unless it is a scalar.
  std::string_view text() const;
  /// Whether it has the tag `!!binary`.
  bool is_binary() const { return record_.is_binary; }

  /// A list's items, or a map's keys and values in turn.
  size_t child_count() const { return is_list() || is_map() ? record_.size : 0; }
  Node child(size_t index) const;
  /// Whether it is a map with this key.
  bool has(std::string_view key) const;

 private:
  friend class TreeBuilder;

  struct Record {
    Kind kind = Kind::kNull;
    bool is_binary = false;
    int line = 1;
    /// Among the document's characters, or else its records.
    uint32_t first = 0;
    uint32_t size = 0;
  };
  struct Storage;

  std::shared_ptr<const Storage> storage_;
  Record record_;
};

/// Throws if it is not valid YAML, with `prefix` before the line.
std::vector<Node> load_documents(std::string text, std::string_view prefix = {});

}  // namespace kiln::yaml
