#include "kernels/cpu/conv/winograd_line.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/conv/box_grid.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/outliers.h"
#include "kernels/cpu/conv/winograd_line_transforms.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

// Measured on Zen 2, which has 512 KB of L2 cache.
/// Transformed inputs and products that one worker keeps at a time.
constexpr int64_t kLineBoxElements = 48 * 1024;
/// Each box reads all the weights, so it needs this many tiles, or more if they are not in the
/// cache.
constexpr int64_t kLeastBoxTiles = 48;
constexpr int64_t kStreamingBoxTiles = 144;

/// A dilated tile's outputs lie `dilation` apart, so that many tiles interleave.
int64_t tiles_along(int64_t outputs, int64_t dilation) {
  const int64_t round = kLineTile * dilation;
  return outputs / round * dilation + std::min(outputs % round, dilation);
}

/// What the work on one box needs.
struct LineBuffers {
  LineTile* input_tiles;
  TileEnergy* energies;
  LinePoints inputs;
  /// For each segment and output tile, the input tile that it reads.
  const float** table;
  LineTile* output_tiles;
  LinePoints products;
};

/// At each sample point, the transformed tiles go through an ordinary convolution, whose taps along
/// the transformed axis are the pieces. This runs that a box of tiles at a time.
class LineConvolution {
 public:
  LineConvolution(const ConvParams& conv, Workspace& workspace)
      : conv_(conv),
        scheme_(conv.filter, conv.algorithm),
        tiles_(window_axes(conv)),
        line_(tiles_[scheme_.axis]),
        input_(ImageBox::whole(with_batch(conv.batch, conv.input_size))),
        output_(ImageBox::whole(with_batch(conv.batch, conv.output_size))),
        group_size_(packed_line_winograd_size(conv.filter, conv.algorithm) / conv.filter.groups) {
    const int64_t count = tiles_along(line_.output, line_.dilation);
    const int64_t rounds = ceil_div(scheme_.pieces, line_.stride);
    tiles_[scheme_.axis] = {count + (rounds - 1) * line_.dilation, count, rounds, 1,
                            line_.dilation};
    ImageBox::Sizes unit = {};
    unit[scheme_.axis] = line_.dilation;
    input_step_ = input_.index_of(unit) * line_.stride;
    output_step_ = output_.index_of(unit);

    const int64_t zeros = tile_stride(conv.filter.input_channels);
    zeros_ = workspace.scratch<float>(zeros);
    std::fill_n(zeros_, zeros, 0.0f);
    marks_ = workspace.scratch<bool>(output_.volume());
    std::fill_n(marks_, output_.volume(), false);
  }

  void run(Workspace& workspace) {
    const ConvFilter& filter = conv_.filter;
    const int64_t tiles = tiles_[0].output * tiles_[1].output * tiles_[2].output * tiles_[3].output;
    const int64_t weights = group_size_ * filter.groups;
    const int64_t workers =
        useful_workers(static_cast<double>(tiles) * weights, workspace.workers());
    const int64_t least = weights > kResidentWeightElements ? kStreamingBoxTiles : kLeastBoxTiles;
    if (workers > 1 && 3 * tiles < workers * least) {
      run_by_stages(workers, workspace);
    } else {
      const int64_t channels =
          filter.input_channels * filter.stride.volume() + filter.output_channels;
      const int64_t rows = std::max(kLineBoxElements / (channels * scheme_.points()), least);
      run_by_boxes(BoxGrid(tiles_, ceil_div(tiles, rows), workers), workers, workspace);
    }
    if (!has_outliers_) return;
    float* direct = workspace.scratch<float>(packed_direct_size(filter));
    unpack_line_winograd(filter, conv_.algorithm, conv_.packed_filter, direct);
    convolve_marked(conv_, direct, marks_, workspace);
  }

 private:
  /// Each worker takes boxes through all the stages, within its own cache.
  void run_by_boxes(const BoxGrid& grid, int64_t workers, Workspace& workspace) {
    auto* all = workspace.scratch<LineBuffers>(workspace.workers());
    for (int i = 0; i < (workers > 1 ? workspace.workers() : 1); ++i)
      all[i] = take_buffers(grid, workspace);
    run_tasks(grid.count(), workers > 1, workspace, [&](int64_t index, int worker) {
      const LineBuffers& buffers = all[worker];
      const ImageBox box = grid.box(index);
      transform_inputs(buffers, {0, list_inputs(box, buffers)});
      list_outputs(box, buffers);
      for (int64_t matrix = 0; matrix < matrices(); ++matrix) {
        multiply(buffers, box.volume(), matrix, {0, conv_.filter.group_outputs()});
      }
      transform_outputs(buffers, {0, box.volume()});
    });
  }

  /// For few tiles and large weights: workers share out each stage, and read each weight just once.
  void run_by_stages(int64_t workers, Workspace& workspace) {
    const BoxGrid grid(tiles_, 1, 1);
    const ImageBox box = grid.box(0);
    const LineBuffers buffers = take_buffers(grid, workspace);
    workspace.parallel_ranges(list_inputs(box, buffers), 1, [&](int64_t begin, int64_t end, int) {
      transform_inputs(buffers, {begin, end});
    });
    list_outputs(box, buffers);
    const int64_t outputs = conv_.filter.group_outputs();
    const AxisSplit columns = {
        outputs, kPanelWidth,
        matrices() % workers == 0 ? 1 : std::min(workers, ceil_div(outputs, kPanelWidth))};
    workspace.parallel_for(matrices() * columns.parts, [&](int64_t task, int) {
      multiply(buffers, box.volume(), task / columns.parts, columns.part(task % columns.parts));
    });
    workspace.parallel_ranges(box.volume(), 1, [&](int64_t begin, int64_t end, int) {
      transform_outputs(buffers, {begin, end});
    });
  }

  int64_t matrices() const { return conv_.filter.groups * scheme_.points(); }

  /// An odd number of cache lines puts the rows of a point's matrix in different sets.
  int64_t tile_stride(int64_t channels) const {
    return scheme_.points() * round_up(channels, kPanelWidth) | kPanelWidth;
  }

  LineBuffers take_buffers(const BoxGrid& grid, Workspace& workspace) const {
    int64_t inputs = line_.stride, outputs = 1;
    for (int axis = 0; axis < ImageBox::kAxes; ++axis) {
      inputs = checked_mul(inputs, tiles_[axis].span(grid.largest(axis)));
      outputs *= grid.largest(axis);
    }
    const auto points = [&](int64_t tiles, int64_t channels) -> LinePoints {
      return {scheme_.points(), workspace.scratch<float>(checked_mul(tiles, tile_stride(channels))),
              round_up(channels, kPanelWidth), tile_stride(channels)};
    };
    return {workspace.scratch<LineTile>(inputs),
            workspace.scratch<TileEnergy>(inputs),
            points(inputs, conv_.filter.input_channels),
            workspace.scratch<const float*>(checked_mul(outputs, scheme_.segments(0))),
            workspace.scratch<LineTile>(outputs),
            points(outputs, conv_.filter.output_channels)};
  }

  ImageBox under(ImageBox box) const {
    for (int axis = 0; axis < ImageBox::kAxes; ++axis) box[axis] = tiles_[axis].under(box[axis]);
    return box;
  }

  int64_t first_output(int64_t tile) const {
    const int64_t dilation = line_.dilation;
    return dilation == 1 ? tile * kLineTile : tile + tile / dilation * dilation * (kLineTile - 1);
  }

  /// How many of `count` places, `step` apart from `first` on, lie before `limit`.
  static int32_t places_before(int64_t limit, int64_t first, int64_t step, int32_t count) {
    if (first >= limit) return 0;
    return first + (count - 1) * step < limit ? count
                                              : static_cast<int32_t>(ceil_div(limit - first, step));
  }

  /// Lists the input tiles under a box, with each phase of the stride in turn. Returns how many.
  int64_t list_inputs(const ImageBox& box, const LineBuffers& buffers) const {
    const int64_t step = line_.stride * line_.dilation;
    LineTile* tile = buffers.input_tiles;
    under(box).for_each([&](ImageBox::Sizes at) {
      int64_t& place = at[scheme_.axis];
      place = line_.place(first_output(place), 0);
      for (int64_t phase = 0; phase < line_.stride; ++phase, ++place) {
        *tile++ = {input_.index_of(at), places_before(0, place, step, scheme_.points()),
                   places_before(line_.input, place, step, scheme_.points())};
      }
    });
    return tile - buffers.input_tiles;
  }

  void transform_inputs(const LineBuffers& buffers, IndexRange tiles) const {
    LinePoints to = buffers.inputs;
    to.data += tiles.begin * to.tile_stride;
    transform_line_inputs(conv_,
                          {buffers.input_tiles + tiles.begin, buffers.input_tiles + tiles.end},
                          input_step_, zeros_, to, buffers.energies + tiles.begin);
  }

  /// Lists the output tiles and fills the table. Tiles with an outlier are marked, and left empty.
  void list_outputs(const ImageBox& box, const LineBuffers& buffers) {
    const ImageBox source = under(box);
    const int64_t rows = box.volume();
    LineTile* tile = buffers.output_tiles;
    box.for_each([&](ImageBox::Sizes at) {
      int64_t& place = at[scheme_.axis];
      place = first_output(place);
      *tile++ = {output_.index_of(at), 0,
                 places_before(line_.output, place, line_.dilation, kLineTile)};
    });

    ImageBox taps = ImageBox::whole(with_batch(1, conv_.filter.kernel));
    ImageBox lines = box;
    lines[3] = {0, 1};
    const float** entry = buffers.table;
    for (int64_t piece = 0; piece < scheme_.pieces; ++piece) {
      taps[scheme_.axis] = {piece / line_.stride, piece / line_.stride + 1};
      const float* phase = buffers.inputs.data + piece % line_.stride * buffers.inputs.tile_stride;
      const int64_t stride = line_.stride * buffers.inputs.tile_stride;
      taps.for_each([&](const ImageBox::Sizes& tap) {
        lines.for_each([&](const ImageBox::Sizes& at) {
          const int64_t z = tiles_[1].place(at[1], tap[1]), y = tiles_[2].place(at[2], tap[2]);
          const bool is_inside = tiles_[1].holds(z) && tiles_[2].holds(y);
          const int64_t line = source.index_of({at[0], z, y, 0});
          for (int64_t i = box[3].begin; i < box[3].end; ++i) {
            const int64_t x = tiles_[3].place(i, tap[3]);
            *entry++ = is_inside && tiles_[3].holds(x) ? phase + (line + x) * stride : zeros_;
          }
        });
      });
    }

    const std::span energies(buffers.energies, source.volume() * line_.stride);
    if (std::ranges::all_of(energies, &TileEnergy::is_even)) return;
    for (int64_t row = 0; row < rows; ++row) {
      LineTile& outputs = buffers.output_tiles[row];
      if (!holds_outlier(buffers, rows, row)) continue;
      for (; outputs.end > 0; --outputs.end)
        marks_[outputs.pixel + (outputs.end - 1) * output_step_] = true;
      has_outliers_ = true;
    }
  }

  /// Compares the energy of all that an output tile reads with that of each of its windows.
  bool holds_outlier(const LineBuffers& buffers, int64_t rows, int64_t row) const {
    const auto stride = static_cast<uint32_t>(buffers.inputs.tile_stride / kPanelWidth);
    float total = 0;
    float windows[kLineTile] = {};
    const float** entry = buffers.table + row;
    for (int64_t piece = 0; piece < scheme_.pieces; ++piece) {
      const int64_t length = piece < scheme_.whole_pieces ? scheme_.taps : scheme_.length(piece);
      for (int64_t tap = 0; tap < scheme_.other_taps; ++tap, entry += rows) {
        if (*entry == zeros_) continue;
        const auto lines = static_cast<uint32_t>((*entry - buffers.inputs.data) / kPanelWidth);
        const float* energy = buffers.energies[lines / stride].pixels;
        for (int i = 0; i < scheme_.points(); ++i) total += energy[i];
        for (int64_t j = 0; j < length; ++j) {
          for (int i = 0; i < kLineTile; ++i) windows[i] += energy[i + j];
        }
      }
    }
    const int64_t elements = conv_.filter.kernel.volume() * conv_.filter.input_channels;
    return std::any_of(windows, windows + buffers.output_tiles[row].end,
                       [&](float window) { return drowns_window(total, window, elements); });
  }

  /// Multiplies the tiles by some columns of one group's matrix at one point.
  void multiply(const LineBuffers& buffers, int64_t rows, int64_t matrix,
                IndexRange columns) const {
    const int64_t inputs = conv_.filter.group_inputs(), outputs = conv_.filter.group_outputs();
    const auto weights_of = [&](int64_t index) {
      return conv_.packed_filter + index / scheme_.points() * group_size_ +
             index % scheme_.points() * packed_matrix_size(scheme_.segments(0) * inputs, outputs);
    };
    const int64_t group = matrix / scheme_.points();
    const auto point = static_cast<int>(matrix % scheme_.points());
    const int64_t segments = scheme_.segments(point);
    const bool is_resident = group_size_ * conv_.filter.groups <= kResidentWeightElements;
    multiply_block({.rows = rows,
                    .columns = columns.size(),
                    .a = {.stride = rows,
                          .indirection = buffers.table,
                          .segments = segments,
                          .depth = inputs,
                          .skip = point * buffers.inputs.point_stride + group * inputs},
                    .packed_b = weights_of(matrix) + columns.begin * segments * inputs,
                    .c = buffers.products.data + point * buffers.products.point_stride +
                         group * outputs + columns.begin,
                    .c_stride = buffers.products.tile_stride,
                    .prefetch_b = is_resident ? nullptr : weights_of((matrix + 1) % matrices())});
  }

  void transform_outputs(const LineBuffers& buffers, IndexRange tiles) const {
    LinePoints from = buffers.products;
    from.data += tiles.begin * from.tile_stride;
    transform_line_outputs(conv_,
                           {buffers.output_tiles + tiles.begin, buffers.output_tiles + tiles.end},
                           output_step_, from);
  }

  const ConvParams& conv_;
  LineScheme scheme_;
  /// The convolution over tiles, and the transformed axis as it is over pixels.
  WindowAxes tiles_;
  WindowAxis line_;
  ImageBox input_;
  ImageBox output_;
  int64_t group_size_;
  /// In pixels, between those of one tile.
  int64_t input_step_;
  int64_t output_step_;
  /// One transformed tile.
  float* zeros_;
  /// For each output pixel, whether its tile holds an outlier.
  bool* marks_;
  std::atomic<bool> has_outliers_ = false;
};

}  // namespace

int64_t line_winograd_tiles(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output) {
  const LineScheme scheme(filter, algorithm);
  ImageBox::Sizes sizes = with_batch(1, output);
  sizes[scheme.axis] = tiles_along(sizes[scheme.axis], scheme.dilation);
  return ImageBox::whole(sizes).volume();
}

void convolve_line_winograd(const ConvParams& conv, Workspace& workspace) {
  LineConvolution(conv, workspace).run(workspace);
}

}  // namespace kiln::cpu
