#include "kernels/gpu/program.h"
#include "kernels/gpu/tiles.h"

// Convolutions and pools of [batch, depth, height, width, channels]. An image is a volume of depth
// 1, and a line is an image of height 1.

namespace kiln::gpu {
namespace {

/// A window's way along one spatial axis. `step` is the input's stride in memory.
KILN_GPU_STRUCT(Sweep, int input; int output; int step; int size; int stride; int dilation;
                int before; int after;);

constexpr std::string_view kSweeps = R"(
// A result's image, and where its window starts there.
typedef struct { int image; int front; int top; int left; } Corner;

#define SWEEPS Sweep given_back, Sweep down, Sweep across
// A kernel for images is built with this one as constants.
#define DECLARE_BACK const Sweep flat = {1, 1, 0, 1, 1, 1, 0, 0}, back = IS_VOLUME ? given_back : flat

FUNCTION Corner find_corner(int pixel, Sweep back, Sweep down, Sweep across) {
  const int plane = pixel / across.output / down.output;
  Corner corner;
  corner.image = plane / back.output;
  corner.front = plane % back.output * back.stride - back.before;
  corner.top = pixel / across.output % down.output * down.stride - down.before;
  corner.left = pixel % across.output * across.stride - across.before;
  return corner;
}

FUNCTION bool is_inside(int i, Sweep sweep) { return i >= 0 && i < sweep.input; }
)";

// An implicit matmul for each group: pixels by taps and channels, times the filter.
constexpr std::string_view kConv = R"(
KERNEL(conv)(BUFFER(x), BUFFER(filter), SWEEPS, int image_step, int channel_step,
             int pixels, int group_inputs, int group_outputs, int outputs, EPILOGUE) {
  INPUT(stored, x); INPUT(stored, filter);
  SHARED float left[SIDE * PITCH];
  SHARED float right[SIDE * PITCH];
  const Tile tile = find_tile(pixels, group_outputs);
  DECLARE_BACK;
  const int depth = back.size * down.size * across.size * group_inputs;
  const Operand columns = {group_outputs, 1, outputs};
  x += tile.matrix * group_inputs * channel_step;
  filter += tile.matrix * group_outputs;
  Corner corners[SPAN];
  UNROLL for (int r = 0; r < SPAN; ++r) {
    corners[r] = find_corner(min(tile.row + STAGED_ROW(r), pixels - 1), back, down, across);
  }

  DECLARE_SUMS;
  FOR_EACH_STRIP(first, depth) {
    const int k = first + THREAD % SIDE;
    const int tap = min(k, depth - 1) / group_inputs;
    const int channel = k - tap * group_inputs;
    const int layer = IS_VOLUME ? tap / across.size / down.size : 0;
    UNROLL for (int r = 0; r < SPAN; ++r) {
      const int h = corners[r].front + layer * back.dilation;
      const int i = corners[r].top + (tap / across.size - layer * down.size) * down.dilation;
      const int j = corners[r].left + tap % across.size * across.dilation;
      left[THREAD % SIDE * PITCH + STAGED_ROW(r)] =
          k < depth && is_inside(h, back) && is_inside(i, down) && is_inside(j, across)
              ? load(x, corners[r].image * image_step + h * back.step + i * down.step +
                            j * across.step + channel * channel_step)
              : 0.0f;
    }
    stage(right, filter, columns, tile.column, first, depth);
    SYNC();
    ADD_STRIPS(left, right, first);
    SYNC();
  }

  FOR_EACH_RESULT(r, c) {
    const int pixel = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    const int output = tile.matrix * group_outputs + column;
    if (pixel < pixels && column < group_outputs) FINISH(pixel * outputs + output, output, SUM(r, c));
  }
}
)";

// For depthwise and other narrow groups. Neighboring threads take neighboring channels.
constexpr std::string_view kDirectConv = R"(
KERNEL(direct_conv)(BUFFER(x), BUFFER(filter), SWEEPS, int image_step,
                    int channel_step, int pixels, int group_inputs, int group_outputs, int outputs,
                    EPILOGUE) {
  INPUT(stored, x); INPUT(stored, filter);
  if (ELEMENT >= pixels * outputs) return;
  const int output = ELEMENT % outputs;
  DECLARE_BACK;
  const Corner corner = find_corner(ELEMENT / outputs, back, down, across);
  x += corner.image * image_step + output / group_outputs * group_inputs * channel_step;
  filter += output;
  float sum = 0.0f;
  int weight = 0;
  for (int t = 0, h = corner.front; t < back.size; ++t, h += back.dilation) {
    for (int u = 0, i = corner.top; u < down.size; ++u, i += down.dilation) {
      for (int v = 0, j = corner.left; v < across.size; ++v, j += across.dilation) {
        const bool is_pixel = is_inside(h, back) && is_inside(i, down) && is_inside(j, across);
        const int pixel = is_pixel ? h * back.step + i * down.step + j * across.step : 0;
        for (int c = 0; c < group_inputs; ++c, weight += outputs) {
          sum += (is_pixel ? load(x, pixel + c * channel_step) : 0.0f) * load(filter, weight);
        }
      }
    }
  }
  FINISH(ELEMENT, output, sum);
}
)";

constexpr std::string_view kPool = R"(
// The taps of a window from `start` that lie before `limit`.
FUNCTION int taps_before(int limit, int start, Sweep sweep) {
  return limit <= start ? 0 : min(sweep.size, (limit - start - 1) / sweep.dilation + 1);
}

KERNEL(pool)(BUFFER(x), BUFFER(y), SWEEPS, int image_step, int channels,
             int count, int fn) {
  INPUT(stored, x); OUTPUT(stored, y);
  if (ELEMENT >= count) return;
  DECLARE_BACK;
  const Corner corner = find_corner(ELEMENT / channels, back, down, across);
  x += corner.image * image_step + ELEMENT % channels;
  const int first_t = taps_before(0, corner.front, back);
  const int first_u = taps_before(0, corner.top, down);
  const int first_v = taps_before(0, corner.left, across);
  const int end_t = taps_before(back.input, corner.front, back);
  const int end_u = taps_before(down.input, corner.top, down);
  const int end_v = taps_before(across.input, corner.left, across);
  Sum sum = sum_of(fn == MAX ? LOWEST : 0.0f);
  for (int t = first_t; t < end_t; ++t) {
    for (int u = first_u; u < end_u; ++u) {
      for (int v = first_v; v < end_v; ++v) {
        const float value = load(x, (corner.front + t * back.dilation) * back.step +
                                        (corner.top + u * down.dilation) * down.step +
                                        (corner.left + v * across.dilation) * across.step);
        sum = fn == MAX ? sum_of(MAXIMUM(sum.value, value)) : add_to(sum, value);
      }
    }
  }
  float total = sum.value;
  if (fn == AVERAGE) total /= (float)(end_t - first_t) * (end_u - first_u) * (end_v - first_v);
  if (fn == AVERAGE_WITH_PADDING) {
    total /= (float)taps_before(back.input + back.after, corner.front, back) *
             taps_before(down.input + down.after, corner.top, down) *
             taps_before(across.input + across.after, corner.left, across);
  }
  store(y, ELEMENT, total);
}
)";

std::string sweep_functions(const Window& window) {
  return fmt::format("{}{}{}", define("IS_VOLUME", window.rank() == 3 ? 1 : 0), Sweep::kSource,
                     kSweeps);
}

/// The ways back, down and across a volume of this shape and these strides.
std::array<Sweep, 3> sweeps(const Window& window, IntsView shape, IntsView strides,
                            const KernelCall& call) {
  if (window.rank() < 1 || window.rank() > 3) fail("a GPU's windows have one to three axes");
  constexpr Sweep kFlat = {1, 1, 0, 1, 1, 1, 0, 0};
  std::array<Sweep, 3> result = {kFlat, kFlat};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Sweep sweep = {to_int32(shape[1 + axis]),
                         to_int32(call.output(0).dim(1 + axis)),
                         to_int32(strides[1 + axis]),
                         to_int32(window.size[axis]),
                         to_int32(window.strides[axis]),
                         to_int32(window.dilations[axis]),
                         to_int32(call.size(window.pads_before[axis])),
                         to_int32(call.size(window.pads_after[axis]))};
    // No coordinate that a kernel forms is larger.
    to_int32(int64_t{sweep.input} + std::abs(sweep.before) + std::abs(sweep.after) + sweep.stride +
             sweep.dilation);
    result.at(3 - window.rank() + axis) = sweep;
  }
  return result;
}

void conv(const GpuConv& op, const KernelCall& call, Queue& queue) {
  const BoundView x(op.x, call, 0);
  const TensorView y = call.output(0);
  const auto [back, down, across] = sweeps(op.window, x.shape, x.strides, call);
  const int64_t outputs = y.dim(-1);
  const int64_t pixels = y.size / outputs;
  launch_with_epilogue(
      op.epilogue, call, queue,
      op.is_direct ? queue.groups_for(y.size)
                   : op.groups * tile_count(queue, pixels, outputs / op.groups),
      {Address{x.first}, call.input(1), back, down, across, x.strides[0], x.strides.back(), pixels,
       x.shape.back() / op.groups, outputs / op.groups, outputs});
}

Plan plan(const GpuConv& op, DType dtype) {
  const Source source(op.is_direct ? "direct_conv" : "conv",
                      {storage(dtype), tile_functions(), print_epilogue(op.epilogue),
                       sweep_functions(op.window), op.is_direct ? kDirectConv : kConv});
  return {{source}, [op](KernelCall& call, Queue& queue) { conv(op, call, queue); }};
}

void pool(const Pool& op, const KernelCall& call, Queue& queue) {
  if (!op.channels_last) fail("a GPU pools only with channels last");
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const Extents strides = row_major_strides(x.shape);
  const auto [back, down, across] = sweeps(op.window, x.shape, strides, call);
  queue.launch(queue.groups_for(y.size),
               {x, y, back, down, across, strides[0], y.dim(-1), y.size, op.fn});
}

Plan plan(const Pool& op, DType dtype) {
  using enum Pool::Fn;
  const Source source("pool", {storage(dtype), define("MAX", kMax), define("AVERAGE", kAverage),
                               define("AVERAGE_WITH_PADDING", kAverageWithPadding),
                               compensated_sums(), sweep_functions(op.window), kPool});
  return {{source}, [op](KernelCall& call, Queue& queue) { pool(op, call, queue); }};
}

}  // namespace

PlanList window_plans() { return {plan_entry<GpuConv, plan>(), plan_entry<Pool, plan>()}; }

}  // namespace kiln::gpu
