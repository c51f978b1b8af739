#include "kernels/cpu/image/pool.h"

#include <algorithm>
#include <cmath>

#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

double pool_window(const PoolParams& p, const float* plane, int64_t row, int64_t column) {
  const PoolAxis &h = p.height, &w = p.width;
  double sum = 0, count = 0, peak = -INFINITY;
  for (int64_t i = 0; i < h.window; ++i) {
    for (int64_t j = 0; j < w.window; ++j) {
      const int64_t y = row * h.stride + i * h.dilation - h.pad_begin;
      const int64_t x = column * w.stride + j * w.dilation - w.pad_begin;
      if (y >= 0 && y < h.input && x >= 0 && x < w.input) {
        const double value = plane[(y * w.input + x) * p.channels];
        sum += value, ++count, peak = std::isnan(value) ? value : std::max(peak, value);
      } else if (p.kind == PoolKind::kAverageWithPadding && y < h.input + h.pad_end &&
                 x < w.input + w.pad_end) {
        ++count;
      }
    }
  }
  return p.kind == PoolKind::kMax ? peak : sum / count;
}

void expect_pool(const PoolParams& p) {
  const int64_t image = p.height.input * p.width.input * p.channels;
  const GuardedFloats x(random_floats(p.batch * image, 1, -2, 1));
  x.data()[image / 2] = NAN;
  std::vector<double> expected;
  for (int64_t n = 0; n < p.batch; ++n) {
    for (int64_t pixel = 0; pixel < p.height.output * p.width.output; ++pixel) {
      for (int64_t c = 0; c < p.channels; ++c) {
        expected.push_back(pool_window(p, x.data() + n * image + c, pixel / p.width.output,
                                       pixel % p.width.output));
      }
    }
  }
  expect_kernel(expected, p.kind == PoolKind::kMax ? 0 : 5e-7, 0,
                [&](float* y, Workspace& workspace) { pool(p, x.data(), y, workspace); });
}

TEST(Pool, MatchesTheDefinition) {
  const PoolAxis halving = {12, 6, 3, 2, 1, 1, 1}, overhanging = {6, 4, 3, 2, 1, 1, 1},
                 dilated = {9, 10, 3, 1, 2, 3, 2}, with_empty_windows = {2, 6, 2, 1, 1, 2, 3},
                 long_line = {41, 21, 3, 2, 1, 1, 1};
  const std::pair<PoolAxis, PoolAxis> cases[] = {{halving, overhanging},
                                                 {overhanging, dilated},
                                                 {with_empty_windows, halving},
                                                 {{}, dilated},
                                                 {dilated, long_line}};
  for (const auto& [height, width] : cases) {
    for (const int64_t channels : {1, 83}) {
      SCOPED_TRACE(fmt::format("{} x {} x {}", height.input, width.input, channels));
      for (const PoolKind kind :
           {PoolKind::kMax, PoolKind::kAverage, PoolKind::kAverageWithPadding}) {
        expect_pool({2, channels, height, width, kind});
      }
    }
  }
}

}  // namespace
}  // namespace kiln::cpu
