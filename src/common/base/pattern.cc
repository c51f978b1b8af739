#include "common/base/pattern.h"

#include <re2/re2.h>

#include "common/base/error.h"

namespace kiln {
namespace {

/// RE2 takes a null pointer for "no match", which an empty view may hold.
re2::StringPiece piece_of(std::string_view text) {
  return {text.data() ? text.data() : "", text.size()};
}

}  // namespace

Pattern::Pattern(const std::string& expression) {
  RE2::Options options;
  options.set_log_errors(false);
  options.set_longest_match(true);
  compiled_ = std::make_shared<const RE2>(expression, options);
  if (!compiled_->ok()) fail("the pattern '{}' is not valid: {}", expression, compiled_->error());
}

bool Pattern::matches_whole(std::string_view text) const {
  return compiled_->Match(piece_of(text), 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t from) const {
  const re2::StringPiece whole = piece_of(text);
  re2::StringPiece match;
  if (!compiled_->Match(whole, from, text.size(), RE2::UNANCHORED, &match, 1)) return std::nullopt;
  return text.substr(match.data() - whole.data(), match.size());
}

}  // namespace kiln
