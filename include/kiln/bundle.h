#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kiln/package.h"

namespace kiln {

struct BundleOptions {
  /// Of the files, and the prefix of the header's names. It must be a C identifier.
  std::string name;
  /// Of the function that runs the model. By default it is `name`.
  std::string entry;
  /// "x86_64" or "aarch64". By default it is this machine's.
  std::string target;
  /// Also writes NAME.weights.txt, whose bytes can be included in a C array.
  bool weights_as_text = false;
  /// The folder that has the runtime for each target. By default it is ../lib/kiln from this
  /// program's own folder.
  std::filesystem::path runtimes;
};

/// A C identifier like `text`, which neither the language nor its library has taken.
std::string bundle_name(std::string_view text);

/// Writes NAME.o, NAME.h and NAME.weights.bin to an existing folder: all of them whole, or none.
/// The package must have fixed sizes, and be for the CPU. It runs the C++ compiler that the
/// environment variable CXX names, or else the target's usual one.
void write_bundle(const Package& package, const std::filesystem::path& folder,
                  const BundleOptions& options);

}  // namespace kiln
