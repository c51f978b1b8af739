#include "kernels/cpu/conv/lanewise.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "kernels/cpu/conv/box_grid.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/lanewise.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Output pixels that are summed together. With `kMaxTaps` weights and an input, their sums fill 16
/// registers.
constexpr int kPixels = 10;
constexpr int kMaxTaps = 5;
/// Of a worker's copy of the input: a quarter of the L2 cache of Zen 2.
constexpr int64_t kCopyElements = 32 * 1024;

/// Taps of a kernel's row that meet the same inputs as the pixels that are summed together go by.
struct TapRun {
  int64_t first;
  int64_t count;
};

/// One line of the copy, and the row of the kernel that lies over it.
struct KernelRow {
  const float* input;
  const float* weights;
};

/// Adds `kTaps` taps to each sum. Sum `i` meets input `i + t` at tap `t`.
template <int kTaps>
HWY_INLINE void add_taps(Floats (&sums)[kPixels], const float* input, int64_t input_step,
                         const float* weights, int64_t weight_step) {
  Floats taps[kTaps];
  HWY_UNROLL(8)
  for (int t = 0; t < kTaps; ++t) taps[t] = load(weights + t * weight_step);
  HWY_UNROLL(16)
  for (int x = 0; x < kPixels + kTaps - 1; ++x, advance(input, input_step)) {
    const Floats value = in_register(load(input));
    HWY_UNROLL(8)
    for (int t = 0; t < kTaps; ++t) {
      if (x >= t && x - t < kPixels) sums[x - t] = hn::MulAdd(value, taps[t], sums[x - t]);
    }
  }
}

class LanewiseConv {
 public:
  LanewiseConv(const ConvParams& conv, Workspace& workspace)
      : conv_(conv),
        axes_(window_axes(conv)),
        inputs_(conv.filter.group_inputs()),
        panels_(ceil_div(conv.filter.output_channels, kPanelWidth)) {
    plan_taps(workspace);
  }

  void run(Workspace& workspace) const {
    const ConvParams& conv = conv_;
    const double multiply_adds = static_cast<double>(conv.batch) * conv.output_size.volume() *
                                 packed_filter_size(conv.filter, conv.algorithm);
    const int64_t workers = useful_workers(multiply_adds, workspace.workers());
    const int64_t elements = conv.batch * conv.input_size.volume() * inputs_ * kPanelWidth;
    // Boxes much smaller than the kernel would copy little but their overlap.
    int64_t most = conv.batch;
    for (const WindowAxis& axis : std::span(axes_).subspan(1)) {
      most *= ceil_div(axis.output, 2 * axis.halo() + 1);
    }
    const BoxGrid grid(axes_, std::min(ceil_div(elements, kCopyElements), most),
                       panels_ >= 4 * workers ? 1 : workers, kPixels * spacing_);
    int64_t copy_size = copied_width(grid.largest(3)) * inputs_ * kPanelWidth;
    for (int axis = 0; axis < 3; ++axis) {
      copy_size = checked_mul(copy_size, axes_[axis].span(grid.largest(axis)));
    }
    const auto copies = workspace.scratch_per_worker<float>(copy_size);
    const auto rows = workspace.scratch_per_worker<KernelRow>(conv.filter.kernel.lines() * inputs_);
    run_tasks(grid.count() * panels_, workers > 1, workspace, [&](int64_t task, int worker) {
      run_box(grid.box(task / panels_), task % panels_ * kPanelWidth, copies[worker], rows[worker]);
    });
  }

 private:
  /// Pixels `spacing_` apart meet the same inputs at taps `tap_step_` apart. If a line has too few
  /// such pixels, adjacent ones are summed together, a tap at a time.
  void plan_taps(Workspace& workspace) {
    const WindowAxis& x = axes_[3];
    const int64_t common = std::gcd(x.stride, x.dilation);
    spacing_ = x.dilation / common;
    tap_step_ = x.stride / common;
    if (round_up(x.output, kPixels * spacing_) > 2 * round_up(x.output, kPixels)) {
      spacing_ = 1;
      tap_step_ = x.taps;
    }
    TapRun* runs = workspace.scratch<TapRun>(x.taps);
    size_t count = 0;
    for (int64_t phase = 0; phase < std::min(tap_step_, x.taps); ++phase) {
      const int64_t taps = ceil_div(x.taps - phase, tap_step_);
      const int64_t pieces = ceil_div(taps, kMaxTaps);
      for (int64_t i = 0; i < pieces; ++i) {
        const IndexRange share = even_share(taps, pieces, i);
        runs[count++] = {phase + share.begin * tap_step_, share.size()};
      }
    }
    runs_ = {runs, count};
  }

  /// With the padding, and with what the last sums read beyond the line's end.
  int64_t copied_width(int64_t outputs) const {
    const WindowAxis& x = axes_[3];
    return (round_up(outputs, kPixels * spacing_) - 1) * x.stride + (x.taps - 1) * x.dilation + 1;
  }

  /// Writes [input of a group][x][lane] for one line, whose `pixels` follow `before` zeros.
  void copy_line(const float* from, int64_t channel, int64_t before, int64_t pixels, int64_t width,
                 float* to) const {
    const int64_t outputs = conv_.filter.group_outputs();
    const int64_t stride = conv_.input_stride;
    const int64_t lanes = std::min(conv_.filter.output_channels - channel, kPanelWidth);
    const int64_t line_size = width * kPanelWidth;
    for (int64_t j = 0; j < inputs_; ++j) {
      float* line = to + j * line_size;
      std::fill_n(line, before * kPanelWidth, 0.0f);
      std::fill(line + (before + pixels) * kPanelWidth, line + line_size, 0.0f);
    }
    to += before * kPanelWidth;
    if (inputs_ == 1 && outputs == 1 && lanes == kPanelWidth) {
      for (int64_t x = 0; x < pixels; ++x, from += stride, to += kPanelWidth) {
        for (int64_t i = 0; i < kPanelWidth; i += kLanes) store(load(from + channel + i), to + i);
      }
      return;
    }
    for (int64_t lane = 0; lane < lanes; lane += kLanes) {
      const uint32_t first = channel + lane, group = first / static_cast<uint32_t>(outputs);
      HWY_ALIGN int32_t offsets[kLanes];
      for (int64_t i = 0, place = first - group * outputs, offset = 0; i < kLanes; ++i) {
        offsets[i] = static_cast<int32_t>(offset);
        if (++place == outputs && lane + i + 1 < lanes) place = 0, offset += inputs_;
      }
      const Ints indices = hn::Load(IntTag(), offsets);
      const int64_t reach = offsets[kLanes - 1] + 1;
      for (int64_t j = 0; j < inputs_; ++j) {
        const float* source = from + group * inputs_ + j;
        float* target = to + j * line_size + lane;
        if (reach > kLanes) {
          for (int64_t x = 0; x < pixels; ++x, source += stride, target += kPanelWidth) {
            store(hn::GatherIndex(FloatTag(), source, indices), target);
          }
          continue;
        }
        const auto table = hn::IndicesFromVec(FloatTag(), indices);
        for (int64_t x = 0; x < pixels; ++x, source += stride, target += kPanelWidth) {
          store(hn::TableLookupLanes(load_partial(source, reach), table), target);
        }
      }
    }
  }

  /// Sums the pixels `first`, `first + spacing_` and so on of a line whose copy starts at `left`.
  HWY_INLINE void sum_pixels(std::span<const KernelRow> rows, int64_t left, int64_t first,
                             int64_t lane, Floats (&sums)[kPixels]) const {
    const WindowAxis& x = axes_[3];
    const int64_t pixel_step = spacing_ * x.stride;
    const int64_t input_step = pixel_step * kPanelWidth, weight_step = tap_step_ * kPanelWidth;
    for (const TapRun& run : runs_) {
      const int64_t start = x.place(first, run.first);
      if (start >= x.input || start + (kPixels + run.count - 2) * pixel_step < 0) continue;
      const int64_t input = (start - left) * kPanelWidth + lane;
      const int64_t weight = run.first * kPanelWidth + lane;
      const auto add_rows = [&]<int kTaps>() KILN_SIMD_LAMBDA {
        for (const KernelRow& row : rows) {
          add_taps<kTaps>(sums, row.input + input, input_step, row.weights + weight, weight_step);
        }
      };
      switch (run.count) {
        case 1: add_rows.template operator()<1>(); break;
        case 2: add_rows.template operator()<2>(); break;
        case 3: add_rows.template operator()<3>(); break;
        case 4: add_rows.template operator()<4>(); break;
        default: add_rows.template operator()<kMaxTaps>();
      }
    }
  }

  /// `pixel` counts the output's pixels before this line.
  HWY_NOINLINE void sum_line(std::span<const KernelRow> rows, int64_t left, IndexRange xs,
                             int64_t pixel, int64_t channel) const {
    const int64_t lanes = std::min(conv_.filter.output_channels - channel, kPanelWidth);
    const int64_t stride = conv_.output_stride;
    for (int64_t block = xs.begin; block < xs.end; block += kPixels * spacing_) {
      for (int64_t first = block; first < std::min(block + spacing_, xs.end); ++first) {
        Epilogue epilogue = conv_.epilogue.at(pixel + first, channel);
        epilogue.residual_stride *= spacing_;
        const OutputWriter writer(epilogue, conv_.output + (pixel + first) * stride + channel,
                                  stride * spacing_);
        const int64_t count = spacing_ == 1 ? xs.end - first : ceil_div(xs.end - first, spacing_);
        for (int64_t lane = 0; lane < lanes; lane += kLanes) {
          const PartialVector part = {std::min(lanes - lane, kLanes)};
          Floats sums[kPixels];
          const Floats bias = writer.bias(lane, part);
          HWY_UNROLL(16)
          for (int i = 0; i < kPixels; ++i) sums[i] = bias;
          sum_pixels(rows, left, first, lane, sums);
          if (part.count == kLanes) {
            writer.write(sums, count, 0, lane, WholeVector());
          } else {
            writer.write(sums, count, 0, lane, part);
          }
        }
      }
    }
    if (conv_.epilogue.post) {
      apply_in_place(*conv_.epilogue.post, conv_.output + (pixel + xs.begin) * stride + channel,
                     xs.size(), lanes, stride);
    }
  }

  void run_box(ImageBox box, int64_t channel, float* copy, KernelRow* rows) const {
    const WindowAxis &z = axes_[1], &y = axes_[2], &x = axes_[3];
    const IndexRange xs = box[3];
    const int64_t left = x.place(xs.begin, 0), width = copied_width(xs.size());
    const int64_t before = std::clamp<int64_t>(-left, 0, width);
    const int64_t pixels = std::clamp(x.input - left, before, width) - before;
    const int64_t line_size = width * kPanelWidth;

    const ImageBox image = ImageBox::whole(with_batch(conv_.batch, conv_.input_size));
    const ImageBox lines = {{box[0], z.under(box[1]), y.under(box[2]), {0, 1}}};
    lines.for_each([&](const ImageBox::Sizes& at) {
      const int64_t first = pixels == 0 ? 0 : image.index_of(at) + left + before;
      copy_line(conv_.input + first * conv_.input_stride, channel, before, pixels, width,
                copy + lines.index_of(at) * inputs_ * line_size);
    });

    const ImageBox result = ImageBox::whole(with_batch(conv_.batch, conv_.output_size));
    const float* weights = conv_.packed_filter + channel * conv_.filter.kernel.volume() * inputs_;
    box[3] = {0, 1};
    box.for_each([&](const ImageBox::Sizes& at) {
      size_t count = 0;
      for (int64_t i = 0; i < z.taps; ++i) {
        for (int64_t j = 0; j < y.taps; ++j) {
          const ImageBox::Sizes line = {at[0], z.place(at[1], i), y.place(at[2], j), 0};
          if (!z.holds(line[1]) || !y.holds(line[2])) continue;
          for (int64_t k = 0; k < inputs_; ++k) {
            rows[count++] = {copy + (lines.index_of(line) * inputs_ + k) * line_size,
                             weights + ((i * y.taps + j) * inputs_ + k) * x.taps * kPanelWidth};
          }
        }
      }
      sum_line({rows, count}, left, xs, result.index_of(at), channel);
    });
  }

  const ConvParams& conv_;
  WindowAxes axes_;
  int64_t inputs_;
  int64_t panels_;
  int64_t spacing_ = 1;
  int64_t tap_step_ = 1;
  std::span<const TapRun> runs_;
};

void run_lanewise(const ConvParams& conv, Workspace& workspace) {
  LanewiseConv(conv, workspace).run(workspace);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void convolve_lanewise(const ConvParams& conv, Workspace& workspace) {
  KILN_DISPATCH(run_lanewise)(conv, workspace);
}

}  // namespace kiln::cpu
#endif
