#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace kiln {

/// A regular expression in RE2's syntax, over UTF-8. Matching takes linear time. Cheap to copy, and
/// safe to share between threads.
class Pattern {
 public:
  /// Throws, with the reason, if the expression is not valid.
  explicit Pattern(const std::string& expression);

  bool matches_whole(std::string_view text) const;

  /// The longest of the leftmost matches that start at `from` or later, as a part of `text`.
  std::optional<std::string_view> find(std::string_view text, size_t from) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace kiln
