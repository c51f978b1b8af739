#pragma once

#include "common/op_defs/cache.h"
#include "compiler/ir/graph.h"

namespace kiln::frontend {

/// For importing a decoder as one step of generation. Each token is then a row of the batch, with
/// a past of its own, and the cache is no tensor.
class DecodingStep {
 public:
  /// Of the tokens in their sequences: int64 [tokens].
  virtual Value positions() const = 0;

  /// Whether it stands for the past keys or values of a layer.
  virtual bool is_past(Value x) const = 0;

  /// The slot of the layer that has these pasts. `shape` lacks only the offset. Throws unless both
  /// `is_past`.
  virtual CacheSlot slot_of(Value past_keys, Value past_values, CacheSlot shape) = 0;

  /// Notes a cap for the scores of the layer that has these keys, and returns true. Returns false
  /// if they begin with no past.
  virtual bool cap_scores(Value keys, float softcap) = 0;

  /// Notes that the model takes this past with room to spare, and writes each token at its
  /// position.
  virtual void note_static(Value past) = 0;

 protected:
  ~DecodingStep() = default;
};

}  // namespace kiln::frontend
