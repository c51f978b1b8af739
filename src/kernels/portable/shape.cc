#include "common/op_defs/shape.h"

#include <algorithm>
#include <cstring>

#include "common/op_defs/sizes.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/pad.h"
#include "kernels/portable/slice.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {
namespace {

/// Fills `y` with what `strides` reach from element `first` of `x`.
void copy_view(const TensorView& y, const TensorView& x, IntsView strides, int64_t first = 0) {
  copy_strided({y.shape, {row_major_strides(y.shape), strides}}, y.dtype, y.data,
               element_at(x, first));
}

void reshape(const Reshape&, KernelCall& call) {
  std::memmove(call.output(0).data, call.input(0).data, call.output(0).byte_size());
}

void transpose(const Transpose& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const Extents own = row_major_strides(x.shape);
  Extents strides;
  for (const int64_t axis : op.perm) strides.push_back(own[axis]);
  copy_view(call.output(0), x, strides);
}

void expand(const Expand&, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  copy_view(y, x, broadcast_strides(x.shape, y.rank()));
}

void tile(const Tile&, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const Extents from = row_major_strides(x.shape);
  const Extents to = row_major_strides(y.shape);
  LoopNest loops;
  for (int axis = 0; axis < x.rank(); ++axis) {
    loops.add(y.dim(axis) / x.dim(axis), {to[axis] * x.dim(axis), 0});
    loops.add(x.dim(axis), {to[axis], from[axis]});
  }
  copy_strided(loops, y.dtype, y.data, x.data);
}

void slice(const Slice& op, KernelCall& call) {
  const SliceView view = locate_slice(op, call);
  copy_view(call.output(0), call.input(0), view.strides, view.first);
}

void concat(const Concat& op, KernelCall& call) {
  const TensorView y = call.output(0);
  const int64_t rows = y.size_between(0, op.axis);
  int64_t column = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    const TensorView part = call.input(i);
    if (part.size == 0) continue;
    const int64_t width = part.size / rows;
    LoopNest loops;
    loops.add(rows, {y.size / rows, width});
    loops.add(width, {1, 1});
    copy_strided(loops, y.dtype, element_at(y, column), part.data);
    column += width;
  }
}

void run_pad(const Pad& op, KernelCall& call) {
  pad(op, call, [](const LoopNest& loops, DType dtype, void* to, const void* from) {
    copy_strided(loops, dtype, to, from);
  });
}

void gather(const Gather& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const int64_t count = call.input(1).size;
  const int64_t* indices = read_as<int64_t>(call.input(1), call);
  const int64_t blocks = x.size_between(0, op.axis);
  const int64_t size = x.dim(op.axis);
  const int64_t run = x.size_between(op.axis + 1, x.rank());
  with_opaque_type(x.dtype, [&]<class T> {
    T* out = call.output(0).as<T>();
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t i = 0; i < count; ++i, out += run) {
        const T* from = x.as<T>() + (block * size + checked_index(indices[i], size)) * run;
        if (run == 1) {
          *out = *from;
        } else {
          std::memcpy(out, from, run * sizeof(T));
        }
      }
    }
  });
}

void sizes(const Sizes& op, KernelCall& call) {
  const WriteAs<int64_t> out(call.output(0), call);
  for (int64_t i = 0; i < std::ssize(op.values); ++i) out[i] = call.size(op.values[i]);
}

void read_sizes(const ReadSizes&, KernelCall& call) {
  // A double orders the values of every integer type, and is exact within the limits.
  constexpr auto kLimit = static_cast<double>(kMaxSize);
  const TensorView x = call.input(0);
  const double* values = read_as<double>(x, call);
  auto* clamped = call.workspace().scratch<int64_t>(x.size);
  for (int64_t i = 0; i < x.size; ++i) {
    clamped[i] = static_cast<int64_t>(std::clamp(values[i], -kLimit, kLimit));
  }
  call.bind({clamped, static_cast<size_t>(x.size)});
}

void iota(const Iota&, KernelCall& call) {
  const TensorView y = call.output(0);
  for (int64_t i = 0; i < y.size; ++i) y.as<int64_t>()[i] = i;
}

}  // namespace

SliceView locate_slice(const Slice& op, const KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  Extents strides = row_major_strides(x.shape);
  int64_t first = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = call.size(op.starts[axis]);
    const int64_t step = y.dim(axis) > 1 ? call.size(op.steps[axis]) : 1;
    const int64_t last = checked_add(start, checked_mul(y.dim(axis) - 1, step));
    if (std::min(start, last) < 0 || std::max(start, last) >= x.dim(axis)) {
      fail("a slice from {} to {} reaches outside axis {}, of size {}", start, last, axis,
           x.dim(axis));
    }
    first += start * strides[axis];
    strides[axis] *= step;
  }
  return {first, strides};
}

struct ShapeKernels {
  static constexpr std::array kEntries = {
      kernel<Reshape, reshape>(), kernel<Transpose, transpose>(),  kernel<Expand, expand>(),
      kernel<Tile, tile>(),       kernel<Slice, slice>(),          kernel<Concat, concat>(),
      kernel<Pad, run_pad>(),     kernel<Gather, gather>(),        kernel<Sizes, sizes>(),
      kernel<Iota, iota>(),       kernel<ReadSizes, read_sizes>(),
  };
};

KernelList shape_kernels() { return list_of<ShapeKernels>(); }

}  // namespace kiln::portable
