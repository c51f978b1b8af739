#include <algorithm>

#include "common/op_defs/shape.h"
#include "kernels/gpu/plan.h"
#include "kernels/portable/slice.h"

// Kernels that move elements without looking at them. The element's size is an argument.

namespace kiln::gpu {
namespace {

constexpr std::string_view kCopy = R"(
KERNEL(copy)(BUFFER(x), BUFFER(y), int bytes, int count, Axes shape, Axes x_strides, Axes y_strides) {
  INPUT(char, x); OUTPUT(char, y);
  if (ELEMENT >= count) return;
  const Axes at = position_of(ELEMENT, shape);
  store_bits(y, offset_of(at, y_strides), bytes, load_bits(x, offset_of(at, x_strides), bytes));
}
)";

/// Its side, if a work-group has as many threads.
constexpr int kTransposeTile = 32;

// x is contiguous along the rows, and y along the columns. Going through shared memory lets
// neighboring threads both read and write neighboring elements.
constexpr std::string_view kTranspose = R"(
#define TILE (THREADS < FULL_TILE ? THREADS : FULL_TILE)

KERNEL(transpose)(BUFFER(x), BUFFER(y), int bytes, int rows, int columns, int x_column_stride,
                  int y_row_stride, Axes tiles, Axes x_strides, Axes y_strides) {
  INPUT(char, x); OUTPUT(char, y);
  SHARED u64 tile[TILE][TILE + 1];
  const Axes at = position_of(GROUP, tiles);
  const int x_first = offset_of(at, x_strides);
  const int y_first = offset_of(at, y_strides);
  const int columns_left = columns - at.at[0] * TILE;
  const int rows_left = rows - at.at[1] * TILE;
  const int lane = THREAD % TILE;
  for (int i = THREAD / TILE; i < TILE; i += THREADS / TILE) {
    if (i < columns_left && lane < rows_left) {
      tile[i][lane] = load_bits(x, x_first + i * x_column_stride + lane, bytes);
    }
  }
  SYNC();
  for (int i = THREAD / TILE; i < TILE; i += THREADS / TILE) {
    if (i < rows_left && lane < columns_left) {
      store_bits(y, y_first + i * y_row_stride + lane, bytes, tile[lane][i]);
    }
  }
}
)";

constexpr std::string_view kPad = R"(
// The place in [0, size) whose element pads place i, which lies outside.
FUNCTION int padding_source(int mode, int i, int size) {
  if (mode == EDGE || size == 1) return i < 0 ? 0 : size - 1;
  const i64 period = mode == WRAP ? (i64)size : 2 * (i64)(size - 1);
  const i64 phase = (i % period + period) % period;
  return (int)(phase < size ? phase : period - phase);
}

KERNEL(pad)(BUFFER(x), BUFFER(fill), BUFFER(y), int mode, int bytes, int count, Axes shape,
            Axes before, Axes kept, Axes strides) {
  INPUT(char, x); INPUT(char, fill); OUTPUT(char, y);
  if (ELEMENT >= count) return;
  const Axes at = position_of(ELEMENT, shape);
  bool is_filled = false;
  int offset = 0;
  for (int axis = 0; axis < RANK; ++axis) {
    int i = at.at[axis] - before.at[axis];
    if (i < 0 || i >= kept.at[axis]) {
      is_filled = mode == CONSTANT;
      i = is_filled ? 0 : padding_source(mode, i, kept.at[axis]);
    }
    offset += i * strides.at[axis];
  }
  store_bits(y, ELEMENT, bytes, load_bits(is_filled ? fill : x, is_filled ? 0 : offset, bytes));
}
)";

Source copy_source() { return {"copy", {bit_access(), kCopy}}; }

/// `walk` has the strides of `from` and then those of `to`.
void copy(Queue& queue, DType dtype, Address from, Address to, int64_t count, const Walk& walk) {
  queue.launch(queue.groups_for(count), {from, to, element_size(dtype), count, walk.shape,
                                         walk.strides[0], walk.strides[1]});
}

/// Fills the result with what `strides` reach from element `first` of the operand.
void copy_view(const KernelCall& call, Queue& queue, const Extents& strides, int64_t first = 0) {
  const TensorView y = call.output(0);
  copy(queue, y.dtype, element_of(call.input(0), first), {y.data}, y.size,
       Walk(y.shape, {strides, row_major_strides(y.shape)}));
}

Plan plan(const Expand& /*op*/, DType /*dtype*/) {
  return {{copy_source()}, [](KernelCall& call, Queue& queue) {
            copy_view(call, queue, broadcast_strides(call.input(0).shape, call.output(0).rank()));
          }};
}

Plan plan(const Slice& op, DType /*dtype*/) {
  return {{copy_source()}, [op](KernelCall& call, Queue& queue) {
            const portable::SliceView view = portable::locate_slice(op, call);
            copy_view(call, queue, view.strides, view.first);
          }};
}

Plan plan(const Concat& op, DType /*dtype*/) {
  return {{copy_source()}, [op](KernelCall& call, Queue& queue) {
            const TensorView y = call.output(0);
            const Extents strides = row_major_strides(y.shape);
            int64_t first = 0;
            for (int i = 0; i < call.input_count(); ++i) {
              const TensorView part = call.input(i);
              if (part.size == 0) continue;
              copy(queue, y.dtype, {part.data}, element_of(y, first), part.size,
                   Walk(part.shape, {row_major_strides(part.shape), strides}));
              first += part.dim(op.axis) * strides[op.axis];
            }
          }};
}

/// `row_axis` is the axis of `walk` along which x is contiguous.
void transpose_tiles(const KernelCall& call, Queue& queue, Walk walk, int64_t row_axis) {
  Axes& tiles = walk.shape;
  Axes& from = walk.strides[0];
  Axes& to = walk.strides[1];
  for (Axes* axes : {&tiles, &from, &to}) std::swap(axes->at[1], axes->at[row_axis]);
  const TensorView y = call.output(0);
  std::vector<Argument> arguments = {
      call.input(0), y, element_size(y.dtype), tiles.at[1], tiles.at[0], from.at[0], to.at[1]};
  const int side = std::min(kTransposeTile, queue.threads(1));
  for (const int axis : {0, 1}) {
    tiles.at[axis] = to_int32(ceil_div(tiles.at[axis], side));
    const int step = tiles.at[axis] == 1 ? 0 : side;
    from.at[axis] *= step;
    to.at[axis] *= step;
  }
  int64_t groups = 1;
  for (const int count : tiles.at) groups *= count;
  arguments.insert(arguments.end(), {tiles, from, to});
  queue.launch(1, groups, arguments);
}

void transpose(const Transpose& op, const KernelCall& call, Queue& queue, bool has_tiles) {
  // With fewer rows or columns, most of a tile's threads would idle.
  constexpr int kMinSide = 8;
  const TensorView y = call.output(0);
  const Extents own = row_major_strides(call.input(0).shape);
  Extents strides;
  for (const int64_t axis : op.perm) strides.push_back(own[axis]);
  const Walk walk(y.shape, {strides, row_major_strides(y.shape)});
  const int64_t row_axis = std::ranges::find(walk.strides[0].at, 1) - walk.strides[0].at;
  if (has_tiles && row_axis > 0 && row_axis < kMaxGpuRank &&
      std::min(walk.shape.at[0], walk.shape.at[row_axis]) >= kMinSide) {
    return transpose_tiles(call, queue, walk, row_axis);
  }
  copy(queue, y.dtype, {call.input(0).data}, {y.data}, y.size, walk);
}

Plan plan(const Transpose& op, DType /*dtype*/) {
  const bool has_tiles = !op.perm.empty() && op.perm.back() != std::ssize(op.perm) - 1;
  std::vector<Source> sources = {copy_source()};
  if (has_tiles) {
    sources.push_back(
        {"transpose", {bit_access(), define("FULL_TILE", kTransposeTile), kTranspose}});
  }
  return {sources, [=](KernelCall& call, Queue& queue) { transpose(op, call, queue, has_tiles); }};
}

Source pad_source() {
  using enum Pad::Mode;
  return {"pad",
          {bit_access(), define("CONSTANT", kConstant), define("EDGE", kEdge),
           define("WRAP", kWrap), kPad}};
}

/// Pads the box of the operand that starts at element `first` and has the shape `kept`.
void pad_box(Pad::Mode mode, const KernelCall& call, Queue& queue, int64_t first, IntsView before,
             IntsView kept) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  queue.launch(queue.groups_for(y.size),
               {element_of(x, first), optional_input(call, 1), y, mode, element_size(y.dtype),
                y.size, innermost_first(y.shape, 1), innermost_first(before),
                innermost_first(kept, 1), innermost_first(row_major_strides(x.shape))});
}

void pad(const Pad& op, const KernelCall& call, Queue& queue) {
  const TensorView x = call.input(0);
  const Extents strides = row_major_strides(x.shape);
  int64_t first = 0;
  Extents before;
  Extents kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t amount = call.size(op.before[axis]);
    const int64_t cropped = std::max<int64_t>(-amount, 0);
    const int64_t cropped_after = std::max<int64_t>(-call.size(op.after[axis]), 0);
    before.push_back(amount + cropped);
    kept.push_back(std::max<int64_t>(x.dim(axis) - cropped - cropped_after, 0));
    first += std::min(cropped, x.dim(axis)) * strides[axis];
  }
  const bool is_empty = product(kept) == 0;
  if (is_empty && op.mode != Pad::Mode::kConstant) {
    fail("only constant padding can extend the empty shape {}", shape_text(kept));
  }
  pad_box(op.mode, call, queue, is_empty ? 0 : first, before, kept);
}

Plan plan(const Pad& op, DType /*dtype*/) {
  return {{pad_source()}, [op](KernelCall& call, Queue& queue) { pad(op, call, queue); }};
}

Plan plan(const Tile& /*op*/, DType /*dtype*/) {
  return {{pad_source()}, [](KernelCall& call, Queue& queue) {
            pad_box(Pad::Mode::kWrap, call, queue, 0, {}, call.input(0).shape);
          }};
}

}  // namespace

PlanList movement_plans() {
  return {plan_entry<Expand, plan>(),    plan_entry<Slice, plan>(), plan_entry<Concat, plan>(),
          plan_entry<Transpose, plan>(), plan_entry<Pad, plan>(),   plan_entry<Tile, plan>()};
}

}  // namespace kiln::gpu
