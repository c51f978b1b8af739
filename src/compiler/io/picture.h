#pragma once

#include <cstdint>
#include <vector>

namespace kiln::io {

/// Rows of pixels, each with its channels side by side.
struct Picture {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  std::vector<uint16_t> pixels;
  /// 255, or 65535 for a file with 16 bits to a channel.
  int white = 255;
};

struct PictureSize {
  int64_t height;
  int64_t width;

  bool operator==(const PictureSize&) const = default;
};

/// Scales a picture to `scaled`, and returns the middle `kept` of it, which must be no larger. The
/// filter is bilinear, and widens when shrinking so that every pixel counts, as Pillow's does.
Picture scale_and_crop(const Picture& picture, PictureSize scaled, PictureSize kept);

}  // namespace kiln::io
