#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

struct kiln_plugin_operator;  // NOLINT(readability-identifier-naming): a C name.

namespace kiln {

/// Only the list that suits `type` has values.
struct CustomAttribute {
  std::string name;
  int32_t type = 0;  ///< As in <kiln/plugin.h>.
  Ints ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  void fields(auto& visit) {
    visit("name", name), visit("type", type);
    visit("ints", ints), visit("floats", floats), visit("strings", strings);
  }
};

/// A plugin's operator. It has an input, perhaps left out, for each that the operator declares.
struct Custom {
  static constexpr std::string_view kName = "custom";
  std::string plugin;
  std::string domain;
  std::string name;
  int32_t version = 1;
  /// All that the operator declares, so that a package keeps the defaults that it was compiled
  /// with.
  std::vector<CustomAttribute> attributes;
  /// The compiler's. A package does not hold it, and the runtime looks the operator up again.
  const kiln_plugin_operator* definition = nullptr;
  void fields(auto& visit) {
    visit("plugin", plugin), visit("domain", domain), visit("name", name);
    visit("version", version), visit("attributes", attributes);
  }
};

/// (the inputs of `forward`, its outputs, their gradients) to the gradients of some of its inputs.
/// What the operator's gradient does not need is left out.
struct CustomGrad {
  static constexpr std::string_view kName = "custom_grad";
  struct Result {
    int input = 0;
    DType dtype = DType::kFloat32;
    Dims shape;
    void fields(auto& visit) {
      visit("input", input), visit("dtype", dtype), visit("shape", shape);
    }
  };
  Custom forward;
  std::vector<Result> results;
  void fields(auto& visit) { forward.fields(visit), visit("results", results); }
};

inline bool is_custom(std::string_view op) {
  return op == Custom::kName || op == CustomGrad::kName;
}

}  // namespace kiln
