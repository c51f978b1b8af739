#pragma once

#include <string>
#include <vector>

namespace kiln {

struct SupportedOperator {
  std::string domain;  ///< Such as "ai.onnx" or "com.microsoft".
  std::string name;
  /// The oldest version of the domain in which Kiln accepts it.
  int since = 1;
};

/// The ONNX operators that Kiln compiles, sorted by domain and name.
std::vector<SupportedOperator> supported_operators();

}  // namespace kiln
