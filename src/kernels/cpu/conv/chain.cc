#include "kernels/cpu/conv/chain.h"

#include <algorithm>
#include <array>
#include <optional>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/first_layer.h"
#include "kernels/cpu/gemm/block_multiplier.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

// Measured on Skylake-SP, which has 1 MB of L2 cache.
/// A stage whose input and output have fewer elements stays in the cache even when they are whole.
constexpr int64_t kMinFusedElements = 64 * 1024;
/// Output pixels in one step: enough rows for a GEMM.
constexpr int64_t kStepPixels = 48;
/// A band is this many times as tall as the lines that it computes again after the band above.
constexpr int64_t kBandPerOverlap = 14;

constexpr size_t kMaxStages = ConvChainParams::kMaxConvs + 1;

/// Pixels between stages start at a cache line.
int64_t middle_stride(const ConvParams& conv) {
  return round_up(conv.filter.output_channels, kPanelWidth);
}

bool is_depthwise(const ConvParams& conv) {
  const ConvFilter& filter = conv.filter;
  return conv.algorithm == ConvAlgorithm::kDepthwise && filter.input_channels == filter.groups &&
         filter.output_channels == filter.groups;
}

/// Which lines of its input a stage reads.
struct LineWindow {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t reach = 1;

  static LineWindow of(const ConvParams& conv) {
    const ConvFilter& filter = conv.filter;
    return {filter.stride.height, conv.padding.height,
            (filter.kernel.height - 1) * filter.dilation.height + 1};
  }
  static LineWindow of(const PoolAxis& axis) {
    return {axis.stride, axis.pad_begin, (axis.window - 1) * axis.dilation + 1};
  }

  /// May reach beyond the image.
  IndexRange under(IndexRange lines) const {
    return {lines.begin * stride - padding, (lines.end - 1) * stride - padding + reach};
  }
};

void convolve_in_turn(const ConvChainParams& chain, Workspace& workspace) {
  // The images between stages alternate between two buffers.
  const size_t middles = chain.convs.size() - (chain.pool ? 0 : 1);
  std::array<int64_t, 2> sizes = {};
  for (size_t i = 0; i < middles; ++i) {
    const ConvParams& conv = chain.convs[i];
    sizes[i % 2] =
        std::max(sizes[i % 2], conv.batch * conv.output_size.area() * middle_stride(conv));
  }
  const std::array buffers = {workspace.scratch<float>(sizes[0]),
                              workspace.scratch<float>(sizes[1])};
  const float* image = chain.convs[0].input;
  int64_t stride = chain.convs[0].input_stride;
  for (size_t i = 0; i < chain.convs.size(); ++i) {
    ConvParams conv = chain.convs[i];
    conv.input = image;
    conv.input_stride = stride;
    if (i < middles) {
      const bool is_pooled = i + 1 == chain.convs.size();
      image = conv.output = buffers[i % 2];
      stride = conv.output_stride = is_pooled ? conv.filter.output_channels : middle_stride(conv);
    }
    convolve_without_winograd(conv, workspace);
  }
  if (chain.pool) pool(*chain.pool, image, chain.convs.back().output, workspace);
}

/// Runs a chain over bands of output lines. Each stage works in steps of a few lines, and first has
/// the stage before it compute those that it lacks, into a buffer of the worker's own.
class BandRunner {
 public:
  BandRunner(const ConvChainParams& chain, Workspace& workspace)
      : pool_(chain.pool),
        last_(std::ssize(chain.convs) - (pool_ ? 0 : 1)),
        output_(chain.convs.back().output) {
    for (int64_t i = 0; i < std::ssize(chain.convs); ++i) {
      Stage& stage = stages_[i];
      stage.conv = chain.convs[i];
      if (i > 0) stage.conv.input_stride = stages_[i - 1].conv.output_stride;
      if (i < last_) stage.conv.output_stride = middle_stride(stage.conv);
      stage.size = stage.conv.output_size;
      stage.line_size = stage.size.width * stage.conv.output_stride;
      stage.window = LineWindow::of(stage.conv);
      if (is_depthwise(stage.conv)) {
        stage.grain = stage.depthwise.emplace(stage.conv, workspace).lines_at_once();
      } else if (i > 0) {
        stage.grain = stages_[i - 1].grain;
      }
    }
    if (pool_) {
      Stage& stage = stages_[last_];
      stage.size = {pool_->height.output, pool_->width.output};
      stage.line_size = stage.size.width * pool_->channels;
      stage.window = LineWindow::of(pool_->height);
    }
    for (int64_t i = 1; i <= last_; ++i) {
      Stage& stage = stages_[i];
      Stage& before = stages_[i - 1];
      stage.step_lines = round_up(ceil_div(kStepPixels, stage.size.width), stage.grain);
      int64_t lines = stage.window.under({0, stage.step_lines}).size();
      // A ring is filled a whole grain at a time.
      if (stage.depthwise || is_pool(i)) lines = round_up(lines + before.grain - 1, before.grain);
      before.kept_lines = std::min(before.size.height, lines);
      before.kept = workspace.scratch_per_worker<float>(before.kept_lines * before.line_size);
    }

    Stage& first = stages_[0];
    first.step_lines = first.kept_lines;
    if (is_first_layer(first.conv)) {
      first_layer_.emplace(first.conv, workspace);
    } else if (!first.depthwise) {
      if (first.conv.in_bfloat16() && !is_matmul(first.conv)) {
        first.conv = with_paired_input(first.conv, workspace);
      }
      windows_.emplace(first.conv, first.step_lines * first.size.width, workspace);
    }
    for (Stage& stage : std::span(stages_).first(chain.convs.size())) {
      if (stage.conv.in_bfloat16()) stage.multiplier = bfloat16_multiplier(stage, workspace);
    }
  }

  int64_t height() const { return stages_[last_].size.height; }

  /// About how many lines' worth of work two adjacent bands both do.
  int64_t overlap() const {
    int64_t lines = 0;
    for (int64_t i = 1; i <= last_; ++i) lines += stages_[i].window.reach - 1;
    return lines;
  }

  void run(int64_t image, IndexRange lines, int worker) const {
    Band band = {image, worker};
    produce(last_, lines, output_ + (image * height() + lines.begin) * stages_[last_].line_size,
            band);
  }

 private:
  struct Stage {
    ConvParams conv;  ///< Unused by a pool.
    std::optional<DepthwiseRunner> depthwise;
    BlockMultiplier multiplier;
    LineWindow window;
    Extent size;  ///< Of the output.
    int64_t line_size = 0;
    /// Lines are quickest to compute in multiples of this.
    int64_t grain = 1;
    int64_t step_lines = 0;
    /// The output that the next stage is about to read: a ring, unless that one is pointwise.
    PerWorker<float> kept = {};
    int64_t kept_lines = 0;
  };

  struct Band {
    int64_t image;
    int worker;
    /// For each stage with a ring, the first line that it has yet to compute.
    std::array<int64_t, kMaxStages> next_line = {};
  };

  static BlockMultiplier bfloat16_multiplier(const Stage& stage, Workspace& workspace) {
    const ConvFilter& filter = stage.conv.filter;
    const int64_t floats = stage.conv.input_is_paired ? 0 : filter.input_channels;
    const GemmShape block = {
        stage.step_lines * stage.size.width, filter.output_channels,
        floats > 0 ? pair_count(floats) : filter.kernel.area() * filter.input_channels};
    return {real_gemm_kernel(true, block), {block, floats}, workspace};
  }

  bool is_pool(int64_t index) const { return pool_ && index == last_; }

  /// Writes some lines of a stage, one after another, to `output`.
  void produce(int64_t index, IndexRange lines, float* output, Band& band) const {
    const Stage& stage = stages_[index];
    const int64_t steps =
        lines.size() <= stage.step_lines ? 1 : ceil_div(lines.size(), stage.step_lines);
    const int64_t grains = ceil_div(lines.size(), stage.grain);
    for (int64_t i = 0; i < steps; ++i) {
      const IndexRange share = even_share(grains, steps, i);
      const IndexRange step = {lines.begin + share.begin * stage.grain,
                               std::min(lines.begin + share.end * stage.grain, lines.end)};
      float* to = output + (step.begin - lines.begin) * stage.line_size;
      if (is_pool(index)) {
        pool_lines(step, to, band);
      } else if (stage.depthwise) {
        filter_lines(index, step, to, band);
      } else {
        multiply_lines(index, step, to, band);
      }
    }
  }

  /// Brings the lines that lie in the image into a stage's ring, and returns it.
  const float* fill_ring(int64_t index, IndexRange lines, Band& band) const {
    const Stage& stage = stages_[index];
    float* ring = stage.kept[band.worker];
    const int64_t end =
        std::min(round_up(std::max<int64_t>(lines.end, 0), stage.grain), stage.size.height);
    int64_t& y = band.next_line[index];
    for (y = std::max(y, lines.begin); y < end;) {
      const int64_t place = y % stage.kept_lines;
      const int64_t count = std::min(end - y, stage.kept_lines - place);
      produce(index, {y, y + count}, ring + place * stage.line_size, band);
      y += count;
    }
    return ring;
  }

  void pool_lines(IndexRange lines, float* output, Band& band) const {
    const Stage& stage = stages_[last_];
    const Stage& before = stages_[last_ - 1];
    const PoolInput input = {fill_ring(last_ - 1, stage.window.under(lines), band),
                             before.kept_lines, before.conv.output_stride};
    for (int64_t y = lines.begin; y < lines.end; ++y, output += stage.line_size) {
      pool_line(*pool_, input, y, output);
    }
  }

  void filter_lines(int64_t index, IndexRange lines, float* output, Band& band) const {
    const Stage& stage = stages_[index];
    const ConvParams& conv = stage.conv;
    DepthwiseLine line = {.end = stage.size.width};
    if (index == 0) {
      line.input = conv.input + band.image * conv.input_size.area() * conv.input_stride;
      line.input_lines = conv.input_size.height;
    } else {
      line.input = fill_ring(index - 1, stage.window.under(lines), band);
      line.input_lines = stages_[index - 1].kept_lines;
    }
    for (line.y = lines.begin; line.y < lines.end; line.y += line.lines) {
      line.lines = std::min(stage.grain, lines.end - line.y);
      line.output = output + (line.y - lines.begin) * stage.line_size;
      line.epilogue = conv.epilogue.at((band.image * stage.size.height + line.y) * line.end, 0);
      stage.depthwise->run(line, band.worker);
    }
  }

  void multiply_lines(int64_t index, IndexRange lines, float* output, Band& band) const {
    const Stage& stage = stages_[index];
    const ConvParams& conv = stage.conv;
    const int64_t first_line = band.image * stage.size.height + lines.begin;
    const int64_t width = stage.size.width;
    if (index == 0 && first_layer_) {
      for (int64_t i = 0; i < lines.size(); ++i) {
        first_layer_->run(first_line + i, 0, width, output + i * stage.line_size, band.worker);
      }
      return;
    }

    const IndexRange pixels = {first_line * width, (first_line + lines.size()) * width};
    LeftOperand input;
    if (index == 0) {
      input = windows_->view(0, pixels, band.worker);
    } else {
      float* kept = stages_[index - 1].kept[band.worker];
      produce(index - 1, lines, kept, band);
      input = {.data = kept, .stride = conv.input_stride, .depth = conv.filter.input_channels};
    }
    stage.multiplier.multiply({.rows = pixels.size(),
                               .columns = conv.filter.output_channels,
                               .a = input,
                               .packed_b = conv.packed_filter,
                               .c = output,
                               .c_stride = conv.output_stride,
                               .epilogue = conv.epilogue.at(pixels.begin, 0)},
                              band.worker);
  }

  const PoolParams* pool_;
  int64_t last_;
  float* output_;
  std::array<Stage, kMaxStages> stages_;
  /// One of these serves a first stage that is not depthwise.
  std::optional<FirstLayerRunner> first_layer_;
  std::optional<WindowMatrix> windows_;
};

/// Both ways give the same bits, but for a GEMM of one row, which has a kernel of its own.
bool gains_from_bands(const ConvChainParams& chain, int64_t workers) {
  const int64_t batch = chain.convs[0].batch;
  int64_t largest = 0;
  for (const ConvParams& conv : chain.convs) {
    if (conv.output_size.height < 2 || conv.output_size.width == 0) return false;
    largest = std::max(largest, conv.input_size.area() * conv.filter.input_channels +
                                    conv.output_size.area() * middle_stride(conv));
  }
  const Extent size = chain.pool ? Extent{chain.pool->height.output, chain.pool->width.output}
                                 : chain.convs.back().output_size;
  return size.width > 0 && batch * size.height >= 4 * workers &&
         batch * largest >= kMinFusedElements * workers;
}

}  // namespace

void convolve_chain(const ConvChainParams& chain, Workspace& workspace) {
  KILN_ASSERT(!chain.convs.empty() && chain.convs.size() <= ConvChainParams::kMaxConvs);
  const ConvParams& first = chain.convs[0];
  for (const ConvParams& conv : chain.convs) {
    const bool is_direct = conv.algorithm == ConvAlgorithm::kDirect || conv.in_bfloat16();
    const bool is_dense = is_direct && conv.filter.groups == 1;
    KILN_ASSERT(conv.is_flat());
    KILN_ASSERT(is_depthwise(conv) ? !conv.input_is_planar
                                   : is_dense && (&conv == &first || is_pointwise(conv)));
  }
  const int64_t workers = workspace.workers();
  if (!gains_from_bands(chain, workers)) return convolve_in_turn(chain, workspace);

  const BandRunner runner(chain, workspace);
  const int64_t height = runner.height();
  const int64_t band_lines = kBandPerOverlap * std::max<int64_t>(runner.overlap(), 2);
  const int64_t per_worker = std::max<int64_t>(height / workers / band_lines, 1);
  const int64_t bands = std::min(first.batch % workers == 0 ? 1 : per_worker * workers, height);
  workspace.parallel_for(first.batch * bands, [&](int64_t task, int worker) {
    runner.run(task / bands, even_share(height, bands, task % bands), worker);
  });
}

}  // namespace kiln::cpu
