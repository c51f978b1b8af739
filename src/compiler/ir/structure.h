#pragma once

#include "compiler/ir/op.h"
#include "kiln/tensor.h"

// The ops that give a graph its structure. They never become instructions.

namespace kiln {

struct Input {
  static constexpr std::string_view kName = "input";
  /// As declared, whatever the graph learns later.
  Type type;
  UnbackedSymbols sizes;
  void fields(auto& visit) { visit("sizes", sizes); }
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  Tensor tensor;
  void fields(auto& /*visit*/) {}
};

struct Return {
  static constexpr std::string_view kName = "return";
};

inline Types infer(const Input& op, TypeRules& /*rules*/) { return {op.type}; }
inline Types infer(const Constant& op, TypeRules& /*rules*/) {
  return {{op.tensor.dtype(), to_dims(op.tensor.shape())}};
}
inline Types infer(const Return& /*op*/, TypeRules& /*rules*/) { return {}; }

}  // namespace kiln
