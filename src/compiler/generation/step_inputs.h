#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/package/decoder.h"
#include "compiler/frontend/decoding_step.h"
#include "compiler/frontend/model.h"

// Exporters agree on the names of a decoder's inputs, and on little else.

namespace kiln::generation {

/// Whether an input of this name holds past keys or values.
bool names_past(std::string_view name);

/// Binds a decoder's inputs for one token in each row of the batch, with nothing masked. All rows
/// seem to have pasts of one length, until `build_step` has removed whatever depends on it.
class StepInputs final : public frontend::DecodingStep {
 public:
  struct Past {
    std::string name;
    Value input;
    /// Whether it holds an encoder's output, and so never grows.
    bool is_of_source = false;
    /// For keys: see `CachedAttention`.
    float softcap = 0;
    /// The output that is this with the new token's appended, if there is one.
    std::string present;
    /// As in `Decoder`.
    bool may_be_static = false;
  };
  struct Layer {
    const Past* keys;
    const Past* values;
    CacheSlot slot;
  };

  /// The import must not outlive this object.
  void attach_to(frontend::ImportOptions& options);

  Value positions() const override { return positions_; }
  bool is_past(Value x) const override { return find_past(x) != nullptr; }
  CacheSlot slot_of(Value past_keys, Value past_values, CacheSlot shape) override;
  bool cap_scores(Value keys, float softcap) override;
  void note_static(Value past) override;

  /// Sets `Past::present`, once the model is imported.
  void find_presents(const frontend::ImportedModel& model);

  /// It sees through casts. Null if there is none.
  const Past* find_past(Value x) const;

  Value tokens() const { return tokens_; }
  Dim rows() const { return positions_.dim(0); }
  /// An empty tensor whose first two sizes are the lengths of the past and of the source.
  Value lengths() const { return lengths_; }
  const Dim& past_length() const { return past_length_; }
  /// The inputs that only stand in for what the cache holds.
  const Values& placeholders() const { return placeholders_; }
  const std::deque<Past>& pasts() const { return pasts_; }

  /// In the order of their slots.
  std::vector<Layer> layers(bool of_source) const;
  int64_t width(bool of_source) const;
  /// As in `Decoder`.
  std::vector<AppendedCache> appended() const;

 private:
  Value bind(Graph& graph, const std::string& name, const Type& declared);
  void add_common_inputs(Graph& graph);
  /// The sizes that `declared` leaves open, but for the first and the length's, are new symbols.
  Value add_placeholder(const std::string& name, Type declared, int length_axis, const Dim& length);

  Value positions_;
  Value tokens_;
  Value lengths_;
  Dim past_length_;
  Dim source_length_;
  Values placeholders_;
  std::deque<Past> pasts_;
  std::vector<Layer> layers_;
};

/// Binds the inputs of a decoder that has no past, so that only the encoder's output is left.
Value bind_for_source(Graph& graph, const std::string& name, const Type& declared);

}  // namespace kiln::generation
