#pragma once

#include <optional>

#include "common/op_defs/cpu/int8.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const PackIntegerMatrix& op, TypeRules& rules);
Types infer(const PackIntegerFilter& op, TypeRules& rules);
Types infer(const IntegerLayer& op, TypeRules& rules);
Types infer(const QuantizeRows& op, TypeRules& rules);
Types infer(const QuantizedAdd& op, TypeRules& rules);
Types infer(const QuantizedLut& op, TypeRules& rules);
Types infer(const QuantizedMean& op, TypeRules& rules);

namespace cpu {

/// Null unless the node is an integer matmul or convolution.
const IntegerLayer* as_integer_layer(const Node& node);

/// An integer matmul or convolution that is being changed.
class LayerEdit {
 public:
  explicit LayerEdit(const Node& node);
  /// If an integer layer computes `x`, and it has one user.
  static std::optional<LayerEdit> feeding(Value x);

  /// Adds the changed node.
  Value build() const;

  IntegerLayer op;
  Values inputs;

 private:
  const Node* node_;
};

/// The unit of a `Quantize` to uint8 or a `Dequantize` from it, if that is one positive constant.
std::optional<QuantParams> constant_unit(const Node& node);

/// Bytes with a constant unit.
struct Bytes {
  Value values;
  QuantParams unit;
};

/// If `x` is a `Dequantize` of such.
std::optional<Bytes> match_bytes(Value x);

}  // namespace cpu
}  // namespace kiln
