#pragma once

#include <memory>
#include <string>

#include "common/base/dtype.h"
#include "common/op_defs/cache.h"

namespace kiln {

struct PackageContents;

/// A layer whose present keys and values, in the main program, are its past ones and those of the
/// new tokens. The names are those of anchors.
struct AppendedCache {
  std::string past_keys;
  std::string past_values;
  std::string present_keys;
  std::string present_values;
  CacheSlot slot;

  void fields(auto& visit) {
    visit("past_keys", past_keys), visit("past_values", past_values);
    visit("present_keys", present_keys), visit("present_values", present_values);
    visit("slot", slot);
  }
};

/// What a `Generator` runs. Its parts are packages of their own, which share the outer one's
/// weights.
struct Decoder {
  /// Takes int64 (positions [tokens], tokens [tokens], wanted [rows]) and a `RaggedBatch`, and
  /// gives the float32 logits [rows, vocabulary] of the wanted tokens. Null if there is a
  /// `refusal`.
  std::shared_ptr<const PackageContents> step;
  /// Null unless the outer package is an encoder. It takes that one's first output, and gives the
  /// keys and the values [1, heads, length, depth] of each slot of the source's cache in turn.
  std::shared_ptr<const PackageContents> source;

  /// Why the model cannot generate.
  std::string refusal;
  int64_t vocabulary = 0;
  int64_t context_length = 0;
  /// As in `RaggedBatch`.
  int64_t cache_width = 0;
  int64_t source_width = 0;
  DType cache_dtype = DType::kFloat32;
  /// Whether the tokens of a step change one another's results, as through a shared scale.
  bool mixes_tokens = false;
  Ints stop_tokens;
  /// What the decoder begins with, if there is an encoder.
  Ints start_tokens;
  /// All the layers, if a stream may take the step in place of the main program. Otherwise empty.
  std::vector<AppendedCache> appended;
  /// Whether the main program takes each of those with room to spare, and fills it from the front.
  bool may_be_static = false;

  void fields(auto& visit) {
    visit("refusal", refusal), visit("vocabulary", vocabulary);
    visit("context_length", context_length), visit("cache_width", cache_width);
    visit("source_width", source_width), visit("cache_dtype", cache_dtype);
    visit("mixes_tokens", mixes_tokens), visit("stop_tokens", stop_tokens);
    visit("start_tokens", start_tokens), visit("appended", appended);
    visit("may_be_static", may_be_static);
  }
};

}  // namespace kiln
