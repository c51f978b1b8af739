#pragma once

#include "common/base/convert.h"
#include "common/op_defs/attributes.h"
#include "common/op_defs/elementwise_program.h"

// The operands of these ops broadcast as in NumPy.

namespace kiln {

struct Unary {
  static constexpr std::string_view kName = "unary";
  static constexpr std::array kInPlace = {0};
  UnaryFn fn = UnaryFn::kNeg;
  void fields(auto& visit) { visit("fn", fn); }
};

/// (a, b), of one type. Strings have only `kEqual`.
struct Binary {
  static constexpr std::string_view kName = "binary";
  static constexpr std::array kInPlace = {0, 1};
  BinaryFn fn = BinaryFn::kAdd;
  void fields(auto& visit) { visit("fn", fn); }
};

/// (condition, if_true, if_false)
struct Select {
  static constexpr std::string_view kName = "select";
};

/// As `convert_elements`, and also between strings and numbers.
struct Cast {
  static constexpr std::string_view kName = "cast";
  DType to = DType::kFloat32;
  ConvertOptions options;
  void fields(auto& visit) { visit("to", to), visit("options", options); }
};

}  // namespace kiln
