#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/compiler.h"
#include "support/options.h"

namespace kiln::tool {

/// What Glow's -model-input says that the model's inputs are.
class DeclaredInputs {
 public:
  /// The shapes go to `options`.
  void add_option(const Command& command, CompileOptions& options);

  /// Throws unless the model has those inputs, of those types.
  void check(const std::vector<Anchor>& inputs) const;

 private:
  void declare(const std::string& text, CompileOptions& options);

  std::map<std::string, std::optional<DType>> types_;
};

}  // namespace kiln::tool
