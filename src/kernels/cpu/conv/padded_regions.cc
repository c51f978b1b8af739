#include "kernels/cpu/conv/padded_regions.h"

#include <algorithm>
#include <span>

#include "kernels/cpu/conv/box_grid.h"
#include "kernels/cpu/gemm/block_multiplier.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

// Measured on Zen 2.
/// A region of fewer pixels takes as long as this many, since it waits for its weights.
constexpr int64_t kLeastRegionRows = 24;
constexpr int64_t kRegionBlockRows = 132;
/// The share of the work that may be left, for the copies to and from blocks to pay.
constexpr double kMostWorkLeft = 0.85;

/// Adjacent windows whose same taps lie in the input.
struct Zone {
  IndexRange windows;
  IndexRange taps;
};

/// The zone that begins with `window`.
Zone zone_at(const WindowAxis& axis, int64_t window) {
  const auto taps_before = [&](int64_t place) {
    return std::min(ceil_div(std::max<int64_t>(place - axis.place(window, 0), 0), axis.dilation),
                    axis.taps);
  };
  const IndexRange taps = {taps_before(0), taps_before(axis.input)};
  int64_t end = axis.output;
  const auto stop_when = [&](int64_t tap, int64_t place) {
    end = std::min(end, window + ceil_div(place - axis.place(window, tap), axis.stride));
  };
  if (taps.begin > 0) stop_when(taps.begin - 1, 0);
  if (taps.end > 0) stop_when(taps.end - 1, axis.input);
  return {{window, end}, taps};
}

struct Region {
  ImageBox pixels;
  ImageBox taps;
};

template <class Visit>
void for_each_region(const WindowAxes& axes, const Visit& visit) {
  const auto for_each_zone = [&](int axis, const auto& next) {
    for (Zone zone = {}; zone.windows.end < axes[axis].output; next(zone)) {
      zone = zone_at(axes[axis], zone.windows.end);
    }
  };
  for_each_zone(1, [&](const Zone& z) {
    for_each_zone(2, [&](const Zone& y) {
      for_each_zone(3, [&](const Zone& x) {
        visit(Region{{{{{0, axes[0].output}, z.windows, y.windows, x.windows}}},
                     {{{{0, 1}, z.taps, y.taps, x.taps}}}});
      });
    });
  });
}

/// Some of a region's pixels.
struct RegionBlock {
  Region region;
  IndexRange rows;
};

/// What a worker needs for one block.
struct RegionScratch {
  float* sums;
  int64_t* pixels;
  const float** table;
  IndexRange* runs;
  const BlockMultiplier& multiplier;
  int worker;
};

void multiply_region_block(const ConvParams& conv, const WindowAxes& axes, const RegionBlock& block,
                           IndexRange columns, int64_t group, const RegionScratch& scratch) {
  const ConvFilter& filter = conv.filter;
  const ImageBox &box = block.region.pixels, &taps = block.region.taps;
  const int64_t rows = block.rows.size(), width = columns.size(), depth = filter.group_inputs();
  const int64_t channel = group * filter.group_outputs() + columns.begin;
  const ImageBox input = ImageBox::whole(with_batch(conv.batch, conv.input_size));
  const ImageBox output = ImageBox::whole(with_batch(conv.batch, conv.output_size));
  const ImageBox kernel = ImageBox::whole(with_batch(1, filter.kernel));

  for (int64_t row = 0; row < rows; ++row) {
    ImageBox::Sizes at;
    int64_t rest = block.rows.begin + row;
    for (int axis = ImageBox::kAxes; axis-- > 0; rest /= box[axis].size()) {
      at[axis] = box[axis].begin + rest % box[axis].size();
    }
    scratch.pixels[row] = output.index_of(at);
    taps.for_each([&](const ImageBox::Sizes& tap) {
      const int64_t pixel =
          input.index_of({at[0], axes[1].place(at[1], tap[1]), axes[2].place(at[2], tap[2]),
                          axes[3].place(at[3], tap[3])});
      scratch.table[kernel.index_of(tap) * rows + row] =
          conv.input + pixel * conv.input_stride + group * depth;
    });
  }
  size_t runs = 0;
  taps.for_each([&](const ImageBox::Sizes& tap) {
    const int64_t index = kernel.index_of(tap);
    if (runs == 0 || scratch.runs[runs - 1].end != index) scratch.runs[runs++].begin = index;
    scratch.runs[runs - 1].end = index + 1;
  });

  Epilogue epilogue = conv.epilogue.at(0, channel);
  if (epilogue.residual) {
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(epilogue.at(scratch.pixels[row], 0).residual, width, scratch.sums + row * width);
    }
    epilogue.residual = scratch.sums;
    epilogue.residual_stride = width;
  }
  const int64_t first_column =
      group * round_up(filter.group_outputs(), kPanelWidth) + columns.begin;
  scratch.multiplier.multiply(
      {.rows = rows,
       .columns = width,
       .a = {.stride = rows,
             .indirection = scratch.table,
             .segments = kernel.volume(),
             .depth = depth},
       .packed_b = conv.packed_filter + first_column * kernel.volume() * depth,
       .c = scratch.sums,
       .c_stride = width,
       .epilogue = epilogue},
      {scratch.runs, runs}, scratch.worker);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(scratch.sums + row * width, width,
                conv.output + scratch.pixels[row] * conv.output_stride + channel);
  }
}

}  // namespace

bool gains_from_regions(const ConvParams& conv) {
  constexpr int64_t kLeastDepth = 32;
  if (conv.input_is_planar || conv.output_is_paired || conv.filter.group_inputs() < kLeastDepth)
    return false;
  const WindowAxes axes = window_axes(conv);
  double inside = 1;
  for (const WindowAxis& axis : axes) {
    inside *= std::max(1 - static_cast<double>(axis.padding) / (axis.output * axis.stride), 0.0);
  }
  if (inside > kMostWorkLeft) return false;
  double work = 0;
  for_each_region(axes, [&](const Region& region) {
    work += std::max<double>(region.pixels.volume(), kLeastRegionRows) * region.taps.volume();
  });
  const double rows = std::max(conv.batch * conv.output_size.volume(), kLeastRegionRows);
  return work < kMostWorkLeft * rows * conv.filter.kernel.volume();
}

void convolve_by_regions(const ConvParams& conv, Workspace& workspace) {
  const WindowAxes axes = window_axes(conv);
  const auto blocks_of = [](const Region& region) {
    return ceil_div(region.pixels.volume(), kRegionBlockRows);
  };
  int64_t count = 0;
  for_each_region(axes, [&](const Region& region) { count += blocks_of(region); });
  auto* blocks = workspace.scratch<RegionBlock>(count);
  RegionBlock* next = blocks;
  for_each_region(axes, [&](const Region& region) {
    for (int64_t i = 0; i < blocks_of(region); ++i) {
      *next++ = {region, even_share(region.pixels.volume(), blocks_of(region), i)};
    }
  });

  // Blocks differ in their work, so a few of them are also cut by columns.
  const int64_t groups = conv.filter.groups, outputs = conv.filter.group_outputs();
  const int64_t wanted = workspace.workers() == 1 ? 1 : 2 * kBlocksPerWorker * workspace.workers();
  const AxisSplit columns = {
      outputs, 4 * kPanelWidth,
      std::min(ceil_div(wanted, count * groups), ceil_div(outputs, 4 * kPanelWidth))};
  const int64_t taps = conv.filter.kernel.volume();
  const auto sums = workspace.scratch_per_worker<float>(kRegionBlockRows * columns.largest());
  const auto pixels = workspace.scratch_per_worker<int64_t>(kRegionBlockRows);
  const auto tables = workspace.scratch_per_worker<const float*>(kRegionBlockRows * taps);
  const auto runs = workspace.scratch_per_worker<IndexRange>(taps);
  const GemmShape largest = {kRegionBlockRows, columns.largest(),
                             taps * conv.filter.group_inputs()};
  const BlockMultiplier multiplier(real_gemm_kernel(conv.in_bfloat16(), largest), {largest},
                                   workspace);
  workspace.parallel_for(count * groups * columns.parts, [&](int64_t task, int worker) {
    multiply_region_block(
        conv, axes, blocks[task % count], columns.part(task / count % columns.parts),
        task / count / columns.parts,
        {sums[worker], pixels[worker], tables[worker], runs[worker], multiplier, worker});
  });
}

}  // namespace kiln::cpu
