#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "common/base/shape.h"

namespace kiln::generation {

/// What Optimum, ONNX Runtime GenAI's builder or sentence-transformers writes.
struct ModelFolder {
  /// Throws if it has no model, or several that it does not tell apart.
  explicit ModelFolder(const std::filesystem::path& folder);

  /// What the package's main program runs: the encoder, if there is one.
  std::filesystem::path main;
  /// The decoder with a past, if that is another file.
  std::optional<std::filesystem::path> step;
  /// With an encoder: the decoder that computes the keys and values of its output.
  std::optional<std::filesystem::path> first_step;

  /// As in `PackageContents`.
  std::map<std::string, std::string> files;
  std::optional<int64_t> context_length;
  Ints stop_tokens;
  Ints start_tokens;
};

}  // namespace kiln::generation
