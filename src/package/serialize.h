#pragma once

#include <vector>

#include "package/blobs.h"
#include "package/contents.h"

namespace kiln {

/// The payloads are views of the contents' constants.
std::vector<Blob> to_blobs(const PackageContents& contents);

/// The constants are views of the payloads. Throws if the blobs do not make one whole package.
PackageContents from_blobs(const std::vector<Blob>& blobs);

}  // namespace kiln
