#pragma once

#include "compiler/ir/graph.h"
#include "compiler/passes/axis_fate.h"

namespace kiln::padding {

/// Where a tensor has the mask's two axes. A batch that is fixed at 1 has no place.
struct TokenLayout {
  AxisPlace batch;
  AxisPlace position;

  bool operator==(const TokenLayout&) const = default;
};

/// Moves tensors between their padded form and their packed one. That has the same axes, as for a
/// batch of one sequence which holds all the real tokens.
class Packer {
 public:
  /// Adds the nodes that find the real tokens of `mask`, which is [batch, length].
  explicit Packer(Value mask);

  Dim batch() const { return real_.dim(0); }
  Dim length() const { return real_.dim(1); }
  /// Bools [batch, length].
  Value real() const { return real_; }
  /// As `RaggedAttention` takes them.
  Value slots() const { return slots_; }
  Value places() const { return places_; }

  /// Requires a formula, such as a broadcast with a table's slice, to equal `size`.
  void equate(const Dim& formula, const Dim& size);
  /// With each such formula replaced.
  Dims shape_of(Value x) const;

  Dims packed_shape(Dims shape, const TokenLayout& layout) const;
  Value pack(Value x, const TokenLayout& layout) const;
  /// Masked positions get zeros.
  Value unpack(Value packed, const Dims& shape, const TokenLayout& layout) const;
  /// For an operand that broadcasts against tokens of that shape.
  Value pack_operand(Value x, const Dims& shape, const TokenLayout& layout) const;
  /// Lays out flags [batch, length] so that they broadcast against such tokens.
  Value spread(Value flags, const Dims& shape, const TokenLayout& layout) const;

 private:
  /// A shape with the batch and the positions on axes of their own.
  struct Factored {
    Dims shape;
    /// The batch's axis, the positions', and then the others.
    Ints order;
  };

  Factored factored(const Dims& shape, const TokenLayout& layout) const;

  Value real_;
  Value places_;
  Value slots_;
  std::vector<std::pair<Dim, Dim>> equalities_;
};

}  // namespace kiln::padding
