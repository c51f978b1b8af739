#include "compiler/ops/text.h"

#include <algorithm>
#include <map>

#include "common/base/convert.h"
#include "compiler/frontend/onnx/ml_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/tabular.h"

namespace kiln::frontend::onnx {
namespace {

using Strings = std::vector<std::string>;

Values string_concat(const NodeContext& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const Dims shape = node.graph().broadcast(a.shape(), b.shape());
  return {node.graph().add(JoinStrings{}, {expand(a, shape), expand(b, shape)})};
}

Values string_split(const NodeContext& node) {
  const SplitStrings op{node.get_string("delimiter", ""),
                        node.get_int("maxsplit", -1),
                        {{node.graph().new_size("the most pieces in a string")}}};
  return node.graph().add_all(op, {node.input(0)});
}

Values regex_full_match(const NodeContext& node) {
  return {node.graph().add(MatchPattern{node.get<std::string>("pattern")}, {node.input(0)})};
}

Values string_normalizer(const NodeContext& node) {
  enum class Case : uint8_t { kNone, kLower, kUpper };
  Graph& graph = node.graph();
  const auto change = node.get_choice<Case>(
      "case_change_action", "NONE",
      {{"NONE", Case::kNone}, {"LOWER", Case::kLower}, {"UPPER", Case::kUpper}});
  const std::string locale = node.get_string("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az")) {
    fail("the locale '{}' has its own rules of case, which are not supported", locale);
  }
  const Value x = node.input(0);
  if ((x.rank() != 1 && x.rank() != 2) || x.dtype() != DType::kString) {
    fail("the input must be strings of shape [C] or [1, C], but is {}", x.type().text());
  }
  if (x.rank() == 2)
    graph.require(Relation::kEqual, x.dim(0), 1, "the input must have one row, but has {a}");

  Value words = reshape(x, {x.dim(-1)});
  const Strings stop_words = node.find<Strings>("stopwords").value_or(Strings());
  if (!stop_words.empty()) {
    const Dim count = graph.new_size("the number of words that remain", {1, kMaxSize});
    words =
        graph.add(DropWords{stop_words, !node.get_flag("is_case_sensitive"), {{count}}}, {words});
  }
  if (change != Case::kNone) words = graph.add(ChangeCase{change == Case::kUpper}, {words});
  return {with_rank(words, x.rank())};
}

Values tokenizer(const NodeContext& node) {
  Tokenize op{
      node.get_string("tokenexp", ""),    node.find<Strings>("separators").value_or(Strings()),
      node.get<int64_t>("mincharnum"),    node.get_flag("mark"),
      node.get<std::string>("pad_value"), {{node.graph().new_size("the most tokens in a string")}}};
  if (op.token_pattern.empty() == op.separators.empty()) {
    fail("exactly one of tokenexp and separators must be set");
  }
  // This pattern asks for every character, line breaks included.
  if (op.token_pattern == ".") op.token_pattern = "(?s).";
  return {node.graph().add(op, {node.input(0)})};
}

/// Replaces each string in the pool by its position among the distinct ones, which it returns.
Tensor number_words(const Tensor& pool, Ints& tokens) {
  std::map<std::string_view, int64_t> numbers;
  Strings words;
  for (const std::string_view word : pool.elements<std::string_view>()) {
    const auto [entry, is_new] = numbers.try_emplace(word, std::ssize(words));
    if (is_new) words.emplace_back(word);
    tokens.push_back(entry->second);
  }
  return Tensor::of_strings({std::ssize(words)}, words);
}

/// Keeps the pool's n-grams of the lengths that the node asks for.
CountNgrams read_ngrams(const NodeContext& node, const Ints& pool) {
  const auto min_length = node.get<int64_t>("min_gram_length");
  const auto max_length = node.get<int64_t>("max_gram_length");
  const auto max_skip = node.get<int64_t>("max_skip_count");
  if (min_length < 1 || max_length < min_length || max_skip < 0) {
    fail("n-grams cannot have {} to {} tokens and skip {}", min_length, max_length, max_skip);
  }
  const Ints columns = node.get<Ints>("ngram_indexes");
  Ints starts = node.get<Ints>("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::is_sorted(starts.begin(), starts.end())) {
    fail("ngram_counts must be ascending positions in the pool");
  }

  CountNgrams op{.max_stride = std::min(max_skip, kMaxSize) + 1};
  for (const int64_t column : columns) {
    if (column < 0 || column >= kMaxSize) fail("an n-gram cannot have the index {}", column);
    op.width = std::max(op.width, column + 1);
  }
  size_t ngram = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0) {
      fail("the pool ends its {}-grams in the middle of one", length);
    }
    for (int64_t first = starts[length - 1]; first < starts[length]; first += length, ++ngram) {
      if (ngram == columns.size()) fail("the pool has more n-grams than ngram_indexes");
      if (length < min_length || length > max_length) continue;
      op.tokens.insert(op.tokens.end(), pool.begin() + first, pool.begin() + first + length);
      op.lengths.push_back(length);
      op.columns.push_back(columns[ngram]);
    }
  }
  return op;
}

/// Attribute `weights` goes by n-gram, and this by output column.
Value column_weights(const NodeContext& node, int64_t width) {
  const Ints columns = node.get<Ints>("ngram_indexes");
  const std::vector<float> weights = read_floats(node, "weights");
  if (weights.size() != columns.size()) {
    fail("there are {} weights for {} n-grams", weights.size(), columns.size());
  }
  std::map<int64_t, float> by_column;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (by_column.emplace(columns[i], weights[i]).first->second == weights[i]) continue;
    fail("the n-grams that share column {} have different weights", columns[i]);
  }
  Graph& graph = node.graph();
  return graph.add(ScatterElements{},
                   {filled(graph, {width}, 0, DType::kFloat32), ints_constant(graph, columns),
                    graph.add_constant(to_tensor(weights))});
}

Values tf_idf_vectorizer(const NodeContext& node) {
  enum class Mode : uint8_t { kTf, kIdf, kTfIdf };
  const auto mode = node.get_choice<Mode>(
      "mode", "", {{"TF", Mode::kTf}, {"IDF", Mode::kIdf}, {"TFIDF", Mode::kTfIdf}});
  const Value x = node.input(0);
  const Tensor pool = read_list(node, {"pool_int64s", "pool_strings"});
  Ints tokens;
  Value numbers;
  if (pool.dtype() == DType::kString) {
    numbers = lookup(x, number_words(pool, tokens));
  } else {
    if (!is_integer(x.dtype())) fail("the pool has integers, but the input is {}", x.type().text());
    tokens = to_vector<int64_t>(pool);
    numbers = cast(x, DType::kInt64);
  }
  const CountNgrams op = read_ngrams(node, tokens);
  Value counts = node.graph().add(op, {with_rank(numbers, std::max(2, x.rank()))});
  if (mode == Mode::kIdf) counts = binary(BinaryFn::kMin, counts, 1);
  if (!read_floats(node, "weights").empty() && mode != Mode::kTf) {
    counts = counts * column_weights(node, op.width);
  }
  return {x.rank() == 2 ? counts : squeeze(counts, {0})};
}

}  // namespace

Operators text_operators() {
  return {
      {"RegexFullMatch", 20, regex_full_match},    {"StringConcat", 20, string_concat},
      {"StringNormalizer", 10, string_normalizer}, {"StringSplit", 20, string_split},
      {"TfIdfVectorizer", 9, tf_idf_vectorizer},   {"Tokenizer", 1, tokenizer, kMicrosoftDomain},
  };
}

}  // namespace kiln::frontend::onnx
