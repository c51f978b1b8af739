#pragma once

#include "common/base/file.h"
#include "kiln/io.h"

namespace kiln::io {

/// Decodes a PNG or JPEG file to eight bits a channel, as a batch of one in the layout of `input`.
Tensor parse_image(Bytes file, const Anchor& input, const ImageOptions& options);

}  // namespace kiln::io
