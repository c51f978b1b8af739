#pragma once

#include <cstdint>

#include "common/package/executable.h"

// What a bundle's generated source calls. That source includes nothing, and so repeats these
// declarations: see `compiler/bundle/source.cc`. Each bundle has a private copy of this code.

namespace kiln {

struct KernelEntry;

/// An address in one of the caller's three regions.
struct BundlePlace {
  enum Region : int64_t { kConstant, kMutable, kActivations };  // NOLINT(performance-enum-size)

  Region region = kActivations;
  int64_t offset = 0;
};

/// An output that is not computed in its place, such as one that is also an input.
struct BundleCopy {
  BundlePlace from;
  BundlePlace to;
  int64_t bytes = 0;
};

struct BundleImage {
  /// From `bare_executable_blob`. None of its sizes is a symbol.
  const void* executable;
  /// By slot. A region's arguments get theirs as it is entered.
  const BundlePlace* places;
  /// For each instruction of each routine in turn. Null for one that does nothing.
  const KernelEntry* const* kernels;
  const BundleCopy* copies;
  int64_t copy_count;
  /// What the weights begin with.
  uint64_t weights_checksum;
};

/// The value of each size register, for an executable that has no symbols.
Ints fixed_sizes(const Executable& executable);

/// These two return 0, or else 1, and `bundle_error` then has the cause.
int run_bundle(const BundleImage& image, uint8_t* constants, uint8_t* mutables,
               uint8_t* activations) noexcept;
int set_bundle_threads(int threads) noexcept;

const char* bundle_error() noexcept;

}  // namespace kiln
