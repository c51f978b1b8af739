#pragma once

#include "common/base/atomic_file.h"
#include "kiln/blob.h"

// A package file as a run of checksummed blobs, whatever they mean.

namespace kiln {

bool starts_like_package(Bytes file);

/// Leaves it to the caller to commit the file.
void write_blobs(AtomicFile& file, const std::vector<Blob>& blobs);

}  // namespace kiln
