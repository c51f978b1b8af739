#include "kernels/cpu/conv_chain.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/integer.h"
#include "kernels/cpu/blocking.h"
#include "kernels/cpu/conv_depthwise.h"
#include "kernels/cpu/conv_direct.h"
#include "kernels/cpu/packing.h"

namespace kiln::cpu {
namespace {

// Measured on Skylake-SP, which has 1 MB of L2 cache.
/// Images between stages of fewer elements stay in the cache even when they are made whole.
constexpr int64_t kMinFusedElements = 64 * 1024;
/// Output pixels in one step: enough rows for a product.
constexpr int64_t kStepPixels = 48;
/// Each band computes again the expanded lines that it shares with the band above.
constexpr int64_t kMinBandLines = 28;

/// Pixels between stages start at a cache line.
int64_t middle_stride(const ConvChain& chain) {
  return round_up(chain.depthwise->filter.groups, kPanelWidth);
}

void convolve_in_turn(const ConvChain& chain, Workspace& workspace) {
  Conv depthwise = *chain.depthwise;
  const int64_t stride = middle_stride(chain);
  if (chain.expand) {
    Conv expand = *chain.expand;
    depthwise.input = expand.output =
        workspace.scratch<float>(expand.batch * expand.output_size.area() * stride);
    depthwise.input_stride = expand.output_stride = stride;
    convolve(expand, workspace);
  }
  if (!chain.project) return convolve(depthwise, workspace);
  Conv project = *chain.project;
  project.input = depthwise.output =
      workspace.scratch<float>(project.batch * project.input_size.area() * stride);
  project.input_stride = depthwise.output_stride = stride;
  convolve(depthwise, workspace);
  convolve(project, workspace);
}

/// Runs a chain over bands of output lines, a step of a few lines at a time. Each worker keeps the
/// expanded lines that a step needs in a ring.
class BandRunner {
 public:
  BandRunner(const ConvChain& chain, Workspace& workspace)
      : expand_(chain.expand),
        depthwise_(*chain.depthwise),
        project_(chain.project),
        runner_(depthwise_, workspace),
        step_lines_(ceil_div(kStepPixels, depthwise_.output_size.width)),
        input_lines_(depthwise_.input_size.height) {
    const int64_t stride = middle_stride(chain);
    if (expand_) {
      const ConvFilter& filter = depthwise_.filter;
      input_lines_ = std::min(input_lines_, (step_lines_ - 1) * filter.stride.height + reach());
      const int64_t pixels = input_lines_ * depthwise_.input_size.width;
      depthwise_.input_stride = stride;
      rings_ = workspace.scratch_per_worker<float>(pixels * stride);
      windows_.emplace(*expand_, pixels, workspace);
    }
    if (project_) {
      depthwise_.output_stride = stride;
      filtered_ =
          workspace.scratch_per_worker<float>(step_lines_ * depthwise_.output_size.width * stride);
    }
  }

  void run(int64_t image, Range lines, int worker) const {
    const int64_t steps = ceil_div(lines.size(), step_lines_);
    int64_t expanded = 0;
    for (int64_t index = 0; index < steps; ++index) {
      const Range share = even_share(lines.size(), steps, index);
      const Range step = {lines.begin + share.begin, lines.begin + share.end};
      if (expand_) {
        const int64_t end = std::min(top(step.end - 1) + reach(), depthwise_.input_size.height);
        expand(image, {std::max(expanded, top(step.begin)), end}, worker);
        expanded = std::max(expanded, end);
      }
      filter(image, step, worker);
      if (project_) project(image, step, worker);
    }
  }

 private:
  /// The first input line under output line `y`, and how many lines the kernel spans.
  int64_t top(int64_t y) const {
    return y * depthwise_.filter.stride.height - depthwise_.padding.height;
  }
  int64_t reach() const {
    return (depthwise_.filter.kernel.height - 1) * depthwise_.filter.dilation.height + 1;
  }

  int64_t first_pixel(int64_t image, int64_t y) const {
    return (image * depthwise_.output_size.height + y) * depthwise_.output_size.width;
  }

  void expand(int64_t image, Range lines, int worker) const {
    const Extent size = depthwise_.input_size;
    for (int64_t y = lines.begin, count = 0; y < lines.end; y += count) {
      const int64_t place = y % input_lines_;
      count = std::min(lines.end - y, input_lines_ - place);
      const int64_t first = (image * size.height + y) * size.width;
      multiply_block({.rows = count * size.width,
                      .columns = expand_->filter.output_channels,
                      .a = windows_->view(0, {first, first + count * size.width}, worker),
                      .packed_b = expand_->packed_filter,
                      .c = rings_[worker] + place * size.width * depthwise_.input_stride,
                      .c_stride = depthwise_.input_stride,
                      .epilogue = expand_->epilogue.at(first, 0)});
    }
  }

  void filter(int64_t image, Range lines, int worker) const {
    const int64_t width = depthwise_.output_size.width;
    const int64_t stride = depthwise_.output_stride;
    const float* input =
        expand_ ? rings_[worker]
                : depthwise_.input + image * depthwise_.input_size.area() * depthwise_.input_stride;
    float* output =
        project_ ? filtered_[worker] : depthwise_.output + first_pixel(image, lines.begin) * stride;
    for (int64_t y = lines.begin; y < lines.end; ++y, output += width * stride) {
      runner_.run({.input = input,
                   .input_lines = input_lines_,
                   .y = y,
                   .end = width,
                   .output = output,
                   .epilogue = depthwise_.epilogue.at(first_pixel(image, y), 0)},
                  worker);
    }
  }

  void project(int64_t image, Range lines, int worker) const {
    const int64_t first = first_pixel(image, lines.begin);
    multiply_block({.rows = lines.size() * depthwise_.output_size.width,
                    .columns = project_->filter.output_channels,
                    .a = {.data = filtered_[worker],
                          .stride = depthwise_.output_stride,
                          .depth = depthwise_.filter.groups},
                    .packed_b = project_->packed_filter,
                    .c = project_->output + first * project_->output_stride,
                    .c_stride = project_->output_stride,
                    .epilogue = project_->epilogue.at(first, 0)});
  }

  const Conv* expand_;
  Conv depthwise_;
  const Conv* project_;
  DepthwiseRunner runner_;
  int64_t step_lines_;
  int64_t input_lines_;
  std::optional<WindowMatrix> windows_;
  PerWorker<float> rings_ = {};
  PerWorker<float> filtered_ = {};
};

bool is_dense_direct(const Conv& conv) {
  return conv.algorithm == ConvAlgorithm::kDirect && conv.filter.groups == 1;
}

}  // namespace

void convolve_chain(const ConvChain& chain, Workspace& workspace) {
  const Conv& depthwise = *chain.depthwise;
  KILN_ASSERT(depthwise.algorithm == ConvAlgorithm::kDepthwise && !depthwise.input_is_planar);
  KILN_ASSERT(!chain.expand || is_dense_direct(*chain.expand));
  KILN_ASSERT(!chain.project || (is_dense_direct(*chain.project) && is_pointwise(*chain.project)));

  // Both ways give the same bits, but for a product of one row, which has a kernel of its own.
  const Extent size = depthwise.output_size;
  const int64_t pixels = depthwise.input_size.area() + size.area();
  const int64_t workers = workspace.workers();
  if (std::min(depthwise.input_size.height, size.height) < 2 || size.width == 0 ||
      depthwise.batch * pixels * middle_stride(chain) < kMinFusedElements * workers ||
      depthwise.batch * size.height < 4 * workers) {
    return convolve_in_turn(chain, workspace);
  }

  const BandRunner runner(chain, workspace);
  const int64_t per_worker =
      workers == 1 ? 1 : std::max<int64_t>(size.height / workers / kMinBandLines, 1);
  const int64_t bands =
      std::min(depthwise.batch % workers == 0 ? 1 : per_worker * workers, size.height);
  workspace.parallel_for(depthwise.batch * bands, [&](int64_t task, int worker) {
    runner.run(task / bands, even_share(size.height, bands, task % bands), worker);
  });
}

}  // namespace kiln::cpu
