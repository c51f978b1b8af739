#pragma once

#include "common/base/atomic_file.h"
#include "kiln/blob.h"

// A package file as a run of checksummed blobs, whatever they mean.

namespace kiln {

bool starts_like_package(Bytes file);

/// These two are `read_blobs` and `write_blobs` for a file's contents. The first copies them.
std::vector<Blob> blobs_from_bytes(Bytes file);
std::vector<std::byte> blobs_to_bytes(const std::vector<Blob>& blobs);

/// Leaves it to the caller to commit the file.
void write_blobs(AtomicFile& file, const std::vector<Blob>& blobs);

}  // namespace kiln
