#include "common/op_defs/text.h"

#include <algorithm>
#include <unordered_map>

#include "common/base/pattern.h"
#include "common/base/utf8.h"
#include "kernels/interface/kernel.h"

namespace kiln::portable {
namespace {

using Text = std::string_view;
using Texts = std::vector<Text>;

std::span<Text> strings_of(const TensorView& view) {
  return {view.as<Text>(), static_cast<size_t>(view.size)};
}

void join_strings(const JoinStrings&, KernelCall& call) {
  const Text* a = call.input(0).as<Text>();
  const Text* b = call.input(1).as<Text>();
  for (Text& joined : strings_of(call.output(0)))
    joined = call.keep(std::string(*a++).append(*b++));
}

void change_case(const ChangeCase& op, KernelCall& call) {
  const Text* x = call.input(0).as<Text>();
  for (Text& changed : strings_of(call.output(0))) changed = call.keep(with_case(*x++, op.upper));
}

class WordFilter {
 public:
  explicit WordFilter(const DropWords& op) : ignore_case_(op.ignore_case) {
    for (const std::string& word : op.words) words_.push_back(key(word));
    std::sort(words_.begin(), words_.end());
  }

  void operator()(KernelCall& call) const {
    Texts kept;
    for (const Text word : strings_of(call.input(0))) {
      if (!std::binary_search(words_.begin(), words_.end(), key(word))) kept.push_back(word);
    }
    if (kept.empty()) kept.emplace_back("");
    const int64_t count = std::ssize(kept);
    call.bind({&count, 1});
    std::copy(kept.begin(), kept.end(), call.output(0).as<Text>());
  }

 private:
  std::string key(Text word) const {
    return ignore_case_ ? with_case(word, false) : std::string(word);
  }

  bool ignore_case_;
  std::vector<std::string> words_;
};

/// Lets `cut` append the pieces of each input string, and lays them out as the padded rows of
/// output 0. Returns the number in each row.
Ints cut_into_rows(KernelCall& call, Text padding, FunctionRef<void(Text, Texts&)> cut) {
  Texts pieces;
  Ints counts;
  int64_t width = 0;
  for (const Text text : strings_of(call.input(0))) {
    const int64_t before = std::ssize(pieces);
    cut(text, pieces);
    counts.push_back(std::ssize(pieces) - before);
    width = std::max(width, counts.back());
  }
  call.bind({&width, 1});
  Text* target = call.output(0).as<Text>();
  const Text* source = pieces.data();
  for (const int64_t count : counts) {
    target = std::fill_n(std::copy_n(source, count, target), width - count, padding);
    source += count;
  }
  return counts;
}

/// The length of the leading run of characters that are, or are not, white space.
size_t leading_run(Text text, bool of_white_space) {
  size_t length = 0;
  while (length < text.size()) {
    const Character character = character_at(text, length);
    if (is_white_space(character.code) != of_white_space) break;
    length += character.bytes;
  }
  return length;
}

void split_at_white_space(Text text, int64_t max_splits, Texts& pieces) {
  for (int64_t splits = 0;; ++splits) {
    text.remove_prefix(leading_run(text, true));
    if (text.empty()) return;
    pieces.push_back(splits == max_splits ? text : text.substr(0, leading_run(text, false)));
    text.remove_prefix(pieces.back().size());
  }
}

void split_at_delimiter(Text text, Text delimiter, int64_t max_splits, Texts& pieces) {
  for (int64_t splits = 0; splits != max_splits; ++splits) {
    const size_t end = text.find(delimiter);
    if (end == Text::npos) break;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  pieces.push_back(text);
}

void split_strings(const SplitStrings& op, KernelCall& call) {
  const Ints counts = cut_into_rows(call, "", [&](Text text, Texts& pieces) {
    if (op.delimiter.empty()) return split_at_white_space(text, op.max_splits, pieces);
    split_at_delimiter(text, op.delimiter, op.max_splits, pieces);
  });
  std::copy(counts.begin(), counts.end(), call.output(1).as<int64_t>());
}

class Tokenizer {
 public:
  explicit Tokenizer(Tokenize op) : op_(std::move(op)), token_(op_.token_pattern) {
    for (const std::string& separator : op_.separators) separators_.emplace_back(separator);
  }

  void operator()(KernelCall& call) const {
    cut_into_rows(call, call.keep(op_.padding), [&](Text text, Texts& tokens) {
      if (op_.mark_ends) tokens.emplace_back("\x02");
      op_.token_pattern.empty() ? split(text, tokens) : find_tokens(text, tokens);
      if (op_.mark_ends) tokens.emplace_back("\x03");
    });
  }

 private:
  bool is_long_enough(Text token) const {
    return !token.empty() && count_characters(token) >= op_.min_characters;
  }

  void find_tokens(Text text, Texts& tokens) const {
    for (size_t from = 0; from < text.size();) {
      const std::optional<Text> match = token_.find(text, from);
      if (!match) return;
      from = match->data() - text.data();
      if (is_long_enough(*match)) {
        tokens.push_back(*match);
        from += match->size();
      } else if (from < text.size()) {
        from += character_at(text, from).bytes;
      }
    }
  }

  void split(Text text, Texts& tokens) const {
    Texts pieces = {text};
    for (const Pattern& separator : separators_) {
      Texts finer;
      for (const Text piece : pieces) split_at(separator, piece, finer);
      pieces = std::move(finer);
    }
    tokens.insert(tokens.end(), pieces.begin(), pieces.end());
  }

  void split_at(const Pattern& separator, Text text, Texts& pieces) const {
    size_t begin = 0;
    for (size_t from = 0; from < text.size();) {
      const std::optional<Text> match = separator.find(text, from);
      if (!match) break;
      const size_t end = match->data() - text.data();
      const Text piece = text.substr(begin, end - begin);
      if (is_long_enough(piece)) pieces.push_back(piece);
      from = begin = end + match->size();
      if (match->empty() && from < text.size()) from += character_at(text, from).bytes;
    }
    if (is_long_enough(text.substr(begin))) pieces.push_back(text.substr(begin));
  }

  Tokenize op_;
  Pattern token_;
  std::vector<Pattern> separators_;
};

class PatternMatcher {
 public:
  explicit PatternMatcher(const MatchPattern& op) : pattern_(op.pattern) {}

  void operator()(KernelCall& call) const {
    bool* matches = call.output(0).as<bool>();
    for (const Text text : strings_of(call.input(0))) *matches++ = pattern_.matches_whole(text);
  }

 private:
  Pattern pattern_;
};

/// Holds the n-grams as a trie, whose root is node 0.
class NgramCounter {
 public:
  explicit NgramCounter(const CountNgrams& op) : max_stride_(op.max_stride) {
    const int64_t* token = op.tokens.data();
    for (size_t i = 0; i < op.lengths.size(); ++i) {
      int64_t node = 0;
      for (int64_t n = 0; n < op.lengths[i]; ++n) {
        node = children_.try_emplace({node, *token++}, std::ssize(columns_)).first->second;
        if (node == std::ssize(columns_)) columns_.push_back(kNoColumn);
      }
      columns_[node] = op.columns[i];
    }
  }

  void operator()(KernelCall& call) const {
    const TensorView x = call.input(0);
    const TensorView y = call.output(0);
    const int64_t length = x.dim(1);
    std::fill_n(y.as<float>(), y.size, 0.0F);
    for (int64_t row = 0; row < x.dim(0); ++row) {
      const int64_t* tokens = x.as<int64_t>() + row * length;
      for (int64_t start = 0; start < length; ++start) {
        count_prefixes(tokens + start, length - start, y.as<float>() + row * y.dim(1));
      }
    }
  }

 private:
  static constexpr int64_t kNoColumn = -1;
  using Edge = std::pair<int64_t, int64_t>;  ///< A node and a token.
  struct EdgeHash {
    size_t operator()(const Edge& edge) const {
      return static_cast<uint64_t>(edge.first) * 0x9E3779B97F4A7C15 + edge.second;
    }
  };

  /// Counts the n-gram that `token` completes, if any. Returns the child, or 0 if there is none.
  int64_t step(int64_t node, int64_t token, float* counts) const {
    const auto child = children_.find({node, token});
    if (child == children_.end()) return 0;
    if (columns_[child->second] != kNoColumn) ++counts[columns_[child->second]];
    return child->second;
  }

  void count_prefixes(const int64_t* tokens, int64_t length, float* counts) const {
    const int64_t first = step(0, tokens[0], counts);
    for (int64_t stride = 1; first != 0 && stride <= max_stride_ && stride < length; ++stride) {
      int64_t node = first;
      for (int64_t i = stride; node != 0 && i < length; i += stride) {
        node = step(node, tokens[i], counts);
      }
    }
  }

  int64_t max_stride_;
  std::unordered_map<Edge, int64_t, EdgeHash> children_;
  Ints columns_ = {kNoColumn};  ///< By node.
};

}  // namespace

struct TextKernels {
  static constexpr std::array kEntries = {
      kernel<JoinStrings, join_strings>(),          kernel<ChangeCase, change_case>(),
      prepared_kernel<DropWords, WordFilter>(),     kernel<SplitStrings, split_strings>(),
      prepared_kernel<Tokenize, Tokenizer>(),       prepared_kernel<MatchPattern, PatternMatcher>(),
      prepared_kernel<CountNgrams, NgramCounter>(),
  };
};

KernelList text_kernels() { return list_of<TextKernels>(); }

}  // namespace kiln::portable
