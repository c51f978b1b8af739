#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/file.h"

// A package file as a run of checksummed blobs, whatever they mean.

namespace kiln {

enum class BlobKind : uint32_t { kMetadata = 1, kExecutable, kTensorData };

struct Blob {
  BlobKind kind;
  Bytes descriptor;  ///< A FlatBuffer.
  Bytes payload;     ///< Aligned to `kAlignment`.
  /// Keeps both alive.
  std::shared_ptr<const void> owner;
};

bool starts_like_package(Bytes file);

/// Maps the file, and checks every byte of it.
std::vector<Blob> read_blobs(const std::filesystem::path& path);

void write_blobs(const std::filesystem::path& path, const std::vector<Blob>& blobs);

}  // namespace kiln
