#include "compiler/io/picture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::io {
namespace {

/// Scales the middle axis of [outer, from, inner] to `scaled`, and keeps the middle `kept`.
std::vector<uint16_t> scale_axis(const std::vector<uint16_t>& source, int64_t from, int64_t inner,
                                 int64_t scaled, int64_t kept) {
  const int64_t outer = std::ssize(source) / (from * inner);
  const double step = static_cast<double>(from) / static_cast<double>(scaled);
  const double reach = std::max(step, 1.0);
  const int64_t margin = (scaled - kept) / 2;
  std::vector<uint16_t> result(outer * kept * inner);
  std::vector<double> weights;
  for (int64_t to = 0; to < kept; ++to) {
    const double center = (static_cast<double>(to + margin) + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::llround(center - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(center + reach), from);
    weights.clear();
    for (int64_t tap = first; tap < end; ++tap) {
      weights.push_back(
          std::max(1 - std::abs(static_cast<double>(tap) + 0.5 - center) / reach, 0.0));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int64_t line = 0; line < outer; ++line) {
      for (int64_t i = 0; i < inner; ++i) {
        const uint16_t* taps = &source[(line * from + first) * inner + i];
        double sum = 0;
        for (int64_t tap = 0; tap < end - first; ++tap) sum += weights[tap] * taps[tap * inner];
        result[(line * kept + to) * inner + i] = static_cast<uint16_t>(std::lround(sum / total));
      }
    }
  }
  return result;
}

}  // namespace

Picture scale_and_crop(const Picture& picture, PictureSize scaled, PictureSize kept) {
  const std::vector<uint16_t> narrowed =
      scale_axis(picture.pixels, picture.width, picture.channels, scaled.width, kept.width);
  return {kept.height, kept.width, picture.channels,
          scale_axis(narrowed, picture.height, kept.width * picture.channels, scaled.height,
                     kept.height),
          picture.white};
}

}  // namespace kiln::io
