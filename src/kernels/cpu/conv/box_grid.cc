#include "kernels/cpu/conv/box_grid.h"

namespace kiln::cpu {

WindowAxes window_axes(const ConvParams& conv) {
  const ConvFilter& filter = conv.filter;
  const auto along = [&](int64_t Extent::* axis, int64_t padding) -> WindowAxis {
    return {conv.input_size.*axis, conv.output_size.*axis, filter.kernel.*axis,
            filter.stride.*axis,   filter.dilation.*axis,  padding};
  };
  return {{{conv.batch, conv.batch},
           along(&Extent::depth, conv.padding.depth),
           along(&Extent::height, conv.padding.height),
           along(&Extent::width, conv.padding.width)}};
}

BoxGrid::BoxGrid(const WindowAxes& axes, int64_t wanted, int64_t workers, int64_t grain) {
  // Cutting an inner axis also shortens the runs of memory, which counts as some overlap.
  constexpr std::array<double, ImageBox::kAxes> kSeam = {0.01, 0.1, 0.2, 2};
  for (int axis = 0; axis < ImageBox::kAxes; ++axis) splits_[axis] = {axes[axis].output};
  splits_.back().grain = grain;
  const auto is_fair = [&] { return count() % workers == 0 || count() >= 8 * workers; };
  while (count() < wanted || !is_fair()) {
    AxisSplit* best = nullptr;
    double longest = 0;
    for (int axis = 0; axis < ImageBox::kAxes; ++axis) {
      AxisSplit& split = splits_[axis];
      const double length = split.size / (split.parts * (axes[axis].halo() + kSeam[axis]));
      if (split.parts * split.grain < split.size && length > longest) {
        best = &split;
        longest = length;
      }
    }
    if (!best) break;
    best->parts = std::min(best->parts + 1 + best->parts / 16, ceil_div(best->size, best->grain));
  }
}

int64_t BoxGrid::count() const {
  return splits_[0].parts * splits_[1].parts * splits_[2].parts * splits_[3].parts;
}

ImageBox BoxGrid::box(int64_t index) const {
  ImageBox box;
  for (int axis = ImageBox::kAxes; axis-- > 0; index /= splits_[axis].parts) {
    box[axis] = splits_[axis].part(index % splits_[axis].parts);
  }
  return box;
}

}  // namespace kiln::cpu
