#pragma once

#include "common/op_defs/fused.h"
#include "compiler/ir/graph.h"

namespace kiln {

/// The ops of one backend that elementwise work fuses into.
struct FusedOps {
  /// Whether a `Unary` or `Binary` node on floats may become a step of a program.
  bool (*takes)(const Node& node);
  /// Whether programs on float32 also take bools, as masks, and bytes.
  bool has_masks;
  Op (*make_program)(const ElementwiseProgram& program, const Type& result);
  /// Each is null for any other op.
  const ElementwiseProgram* (*program_of)(const Op& op);
  const EpilogueAttrs* (*epilogue_of)(const Op& op);
  Op (*with_epilogue)(const Op& op, const EpilogueAttrs& epilogue);

  /// `Program` has the members {program, shape}, and `to` if it has masks. Each of `Producers` has
  /// an `epilogue`, and a bias and a residual as its inputs 2 and 3.
  template <class Program, class... Producers>
  static constexpr FusedOps of(bool (*takes)(const Node&)) {
    constexpr bool kHasMasks = requires(Program op) { op.to; };
    return {
        takes,
        kHasMasks,
        [](const ElementwiseProgram& program, const Type& result) -> Op {
          Program op{program, result.shape};
          if constexpr (kHasMasks) op.to = result.dtype;
          return op;
        },
        [](const Op& op) { return op.as<Program>() ? &op.as<Program>()->program : nullptr; },
        [](const Op& op) {
          const EpilogueAttrs* found = nullptr;
          ((found = op.as<Producers>() ? &op.as<Producers>()->epilogue : found), ...);
          return found;
        },
        [](const Op& op, const EpilogueAttrs& epilogue) {
          Op result = op;
          const auto replace = [&](auto producer) {
            producer.epilogue = epilogue, result = producer;
          };
          ((op.as<Producers>() ? replace(*op.as<Producers>()) : void()), ...);
          return result;
        },
    };
  }
};

/// Moves biases, residuals and clamps into the matmul or convolution before them.
void fuse_epilogues(Graph& graph, const FusedOps& ops);

/// Merges elementwise ops into programs, and those of one input into the epilogue before them.
void fuse_elementwise(Graph& graph, const FusedOps& ops);

}  // namespace kiln
