#pragma once

#include "common/op_defs/attributes.h"

// Ops on tensors of UTF-8 strings. Patterns are in RE2's syntax.

namespace kiln {

/// (a, b), of one shape.
struct JoinStrings {
  static constexpr std::string_view kName = "join_strings";
};

/// Maps each character on its own, so "ß" stays as it is.
struct ChangeCase {
  static constexpr std::string_view kName = "change_case";
  bool upper = false;
  void fields(auto& visit) { visit("upper", upper); }
};

/// The elements of a vector that are not among `words`, or one empty string if there is none.
struct DropWords {
  static constexpr std::string_view kName = "drop_words";
  std::vector<std::string> words;
  bool ignore_case = false;
  UnbackedSymbols count;
  void fields(auto& visit) {
    visit("words", words), visit("ignore_case", ignore_case), visit("count", count);
  }
};

/// Gives each string's pieces along a new last axis, padded with empty strings, and their int64
/// numbers.
struct SplitStrings {
  static constexpr std::string_view kName = "split_strings";
  /// If empty, runs of white space separate the pieces, and no piece is empty.
  std::string delimiter;
  /// Negative for no limit.
  int64_t max_splits = -1;
  UnbackedSymbols width;
  void fields(auto& visit) {
    visit("delimiter", delimiter), visit("max_splits", max_splits), visit("width", width);
  }
};

/// Gives each string's tokens along a new last axis. Patterns take their longest match.
struct Tokenize {
  static constexpr std::string_view kName = "tokenize";
  /// What a token matches. If empty, each of the `separators` in turn splits the text instead.
  std::string token_pattern;
  std::vector<std::string> separators;
  /// Shorter tokens are dropped.
  int64_t min_characters = 1;
  /// Whether "\x02" goes before a string's tokens, and "\x03" after.
  bool mark_ends = false;
  std::string padding;
  UnbackedSymbols width;
  void fields(auto& visit) {
    visit("token_pattern", token_pattern), visit("separators", separators);
    visit("min_characters", min_characters), visit("mark_ends", mark_ends);
    visit("padding", padding), visit("width", width);
  }
};

/// Whether each whole string matches.
struct MatchPattern {
  static constexpr std::string_view kName = "match_pattern";
  std::string pattern;
  void fields(auto& visit) { visit("pattern", pattern); }
};

/// Counts the n-grams in each row of int64 tokens [rows, length], into float32 [rows, `width`].
/// An n-gram's tokens may lie any one distance apart, from 1 to `max_stride`.
struct CountNgrams {
  static constexpr std::string_view kName = "count_ngrams";
  /// The n-grams, end to end.
  Ints tokens;
  /// One entry for each n-gram.
  Ints lengths;
  Ints columns;
  int64_t width = 0;
  int64_t max_stride = 1;
  void fields(auto& visit) {
    visit("tokens", tokens), visit("lengths", lengths), visit("columns", columns);
    visit("width", width), visit("max_stride", max_stride);
  }
};

}  // namespace kiln
