#pragma once

#include <string>
#include <vector>

#include "common/package/contents.h"
#include "runtime/bundle/bundle.h"

namespace kiln::bundle {

/// An input or an output.
struct Placeholder {
  Anchor anchor;
  Ints shape;
  /// In the mutable region.
  int64_t offset = 0;
};

/// A package's main program, with an address for each tensor. The fields are as in `BundleImage`.
struct Layout {
  Executable executable;
  std::vector<BundlePlace> places;
  std::vector<const KernelEntry*> kernels;
  std::vector<BundleCopy> copies;
  uint64_t weights_checksum = 0;

  /// The inputs, and then the outputs.
  std::vector<Placeholder> placeholders;
  /// They follow the checksum in this order, and each is aligned.
  std::vector<Tensor> weights;
  /// By `BundlePlace::Region`.
  std::array<int64_t, 3> region_bytes{};
};

/// Runs the load program, whose results become weights. Throws, with the reason, if the package
/// cannot be a bundle.
Layout lay_out(const Package& package);

}  // namespace kiln::bundle
