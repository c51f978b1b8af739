#pragma once

#include "common/base/file.h"
#include "compiler/io/picture.h"

namespace kiln::io {

/// Turns and mirrors the pixels of a JPEG or PNG file as its EXIF data says to show them.
Picture upright(Picture stored, Bytes file);

}  // namespace kiln::io
