#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/base/file.h"
#include "kiln/bundle.h"

namespace kiln::bundle {

/// The target's compiler and Kiln's runtime for it, with a temporary folder to work in.
class Toolchain {
 public:
  /// Throws if this installation has no runtime for the target.
  explicit Toolchain(const BundleOptions& options);
  ~Toolchain();
  Toolchain(const Toolchain&) = delete;
  Toolchain& operator=(const Toolchain&) = delete;

  void add_file(const std::string& name, Bytes contents) const;

  /// Compiles that file, and joins it with the parts of the runtime that `exports` need. Every
  /// other symbol becomes private.
  std::shared_ptr<const MappedFile> build_object(const std::string& source,
                                                 const std::vector<std::string>& exports) const;

 private:
  using Words = std::vector<std::string>;

  /// Gives what the program printed. Throws with that if it fails.
  std::string call(Words program, const Words& arguments) const;

  Words compiler_;
  Words archives_;
  std::filesystem::path folder_;
};

}  // namespace kiln::bundle
