#include "common/op_defs/index.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/portable/fallbacks.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/scalar.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {
namespace {

/// Runs of `length` elements of input 0, which a gather reads or a scatter writes.
struct Places {
  std::span<const int64_t> offsets;
  int64_t length;
};

Places element_places(int64_t axis, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView given = call.input(1);
  const int64_t* indices = read_as<int64_t>(given, call);
  auto* offsets = call.workspace().scratch<int64_t>(given.size);
  Extents strides = row_major_strides(x.shape);
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  const int64_t axis_size = x.dim(axis);

  LoopNest loops(given.shape, {row_major_strides(given.shape), strides});
  const LoopNest::Loop row = loops.take_innermost();
  loops.for_each([&](const LoopNest::Offsets& at) {
    for (int64_t i = 0; i < row.count; ++i) {
      const int64_t index = checked_index(indices[at[0] + i], axis_size);
      offsets[at[0] + i] = at[1] + i * row.strides[1] + index * axis_stride;
    }
  });
  return {{offsets, static_cast<size_t>(given.size)}, 1};
}

Places slice_places(int64_t batch_axes, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView given = call.input(1);
  const int64_t* indices = read_as<int64_t>(given, call);
  const int64_t end_axis = batch_axes + given.dim(-1);
  const int64_t count = given.size_between(0, given.rank() - 1);
  const int64_t per_batch = given.size_between(batch_axes, given.rank() - 1);
  const int64_t length = x.size_between(end_axis, x.rank());
  auto* offsets = call.workspace().scratch<int64_t>(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t slice = i / per_batch;
    for (int64_t axis = batch_axes; axis < end_axis; ++axis) {
      slice = slice * x.dim(axis) + checked_index(*indices++, x.dim(axis));
    }
    offsets[i] = slice * length;
  }
  return {{offsets, static_cast<size_t>(count)}, length};
}

void gather(const Places& places, KernelCall& call) {
  const TensorView x = call.input(0);
  with_opaque_type(x.dtype, [&]<class T> {
    T* out = call.output(0).as<T>();
    for (const int64_t offset : places.offsets) {
      out = std::copy_n(x.as<T>() + offset, places.length, out);
    }
  });
}

template <class T>
T combined(Combine combine, T old, T update) {
  switch (combine) {
    case Combine::kAdd: return apply<BinaryFn::kAdd>(old, update);
    case Combine::kMul: return apply<BinaryFn::kMul>(old, update);
    case Combine::kMax: return apply<BinaryFn::kMax>(old, update);
    case Combine::kMin: return apply<BinaryFn::kMin>(old, update);
    default: return update;
  }
}

void scatter(const Places& places, Combine combine, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const TensorView updates = call.input(2);
  if (combine == Combine::kReplace) {
    if (y.data != x.data) std::memcpy(y.data, x.data, y.byte_size());
    return with_opaque_type(x.dtype, [&]<class T> {
      const T* update = updates.as<T>();
      for (const int64_t offset : places.offsets) {
        std::copy_n(update, places.length, y.as<T>() + offset);
        update += places.length;
      }
    });
  }
  with_arithmetic_type(x.dtype, [&]<class T> {
    const T* update = read_as<T>(updates, call);
    const WriteAs<T> out(y, call);
    if (out.data() != x.data) convert_elements(x.dtype, x.data, dtype_of<T>(), out.data(), x.size);
    for (const int64_t offset : places.offsets) {
      for (int64_t i = offset; i < offset + places.length; ++i) {
        out[i] = combined(combine, out[i], *update++);
      }
    }
  });
}

void gather_elements(const GatherElements& op, KernelCall& call) {
  gather(element_places(op.axis, call), call);
}

void gather_nd(const GatherNd& op, KernelCall& call) {
  gather(slice_places(op.batch_axes, call), call);
}

void scatter_elements(const ScatterElements& op, KernelCall& call) {
  scatter(element_places(op.axis, call), op.combine, call);
}

void scatter_nd(const ScatterNd& op, KernelCall& call) {
  scatter(slice_places(0, call), op.combine, call);
}

void non_zero(const NonZero&, KernelCall& call) {
  const TensorView x = call.input(0);
  const uint8_t* mask = x.as<uint8_t>();
  const int64_t count = x.size - std::count(mask, mask + x.size, 0);
  call.bind({&count, 1});
  auto* out = call.output(0).as<int64_t>();
  Extents position(x.rank(), 0);
  for (int64_t found = 0; found < count; advance(position, x.shape)) {
    if (*mask++ == 0) continue;
    for (int axis = 0; axis < x.rank(); ++axis) out[axis * count + found] = position[axis];
    ++found;
  }
}

/// A strict weak order, in which NaN comes last.
template <class T>
bool precedes(const T& a, const T& b) {
  return a < b || (!is_nan(a) && is_nan(b));
}

/// Calls `body(line, indices, stride)` for each line of input 0 along `axis`, and the matching
/// line of output 0. Both have their elements `stride` apart.
template <class Body>
void for_each_line(int64_t axis, KernelCall& call, const Body& body) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const int64_t blocks = x.size_between(0, axis);
  const int64_t stride = x.size_between(axis + 1, x.rank());
  const auto visit = [&](const auto* in) {
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t i = 0; i < stride; ++i) {
        body(in + block * x.dim(axis) * stride + i,
             y.as<int64_t>() + block * y.dim(axis) * stride + i, stride);
      }
    }
  };
  // Comparing needs no wider type.
  if (x.dtype == DType::kUint8) return visit(x.as<uint8_t>());
  if (x.dtype == DType::kInt8) return visit(x.as<int8_t>());
  if (x.dtype == DType::kInt32) return visit(x.as<int32_t>());
  with_arithmetic_type(x.dtype, [&]<class T> { visit(read_as<T>(x, call)); });
}

/// `compare` gives the sign of the difference between two rows.
void group_rows(const UniqueRows& op, KernelCall& call,
                FunctionRef<int(int64_t, int64_t)> compare) {
  const int64_t rows = call.input(0).dim(0);
  auto* order = call.workspace().scratch<int64_t>(rows);
  for (int64_t i = 0; i < rows; ++i) order[i] = i;
  std::sort(order, order + rows, [&](int64_t a, int64_t b) {
    const int sign = compare(a, b);
    return sign != 0 ? sign < 0 : a < b;
  });

  // The first row of each row's group.
  auto* leaders = call.workspace().scratch<int64_t>(rows);
  int64_t groups = 0;
  for (int64_t i = 0; i < rows; ++i) {
    const bool is_new = i == 0 || compare(order[i - 1], order[i]) != 0;
    leaders[order[i]] = is_new ? order[i] : leaders[order[i - 1]];
    groups += is_new ? 1 : 0;
  }
  call.bind({&groups, 1});

  auto* first_rows = call.output(0).as<int64_t>();
  auto* group_of = call.output(1).as<int64_t>();
  auto* sizes = call.output(2).as<int64_t>();
  for (int64_t i = 0, next = 0; i < rows; ++i) {
    const int64_t row = op.sorted ? order[i] : i;
    if (leaders[row] == row) {
      first_rows[next] = row;
      sizes[next] = 0;
      group_of[row] = next++;
    }
    group_of[row] = group_of[leaders[row]];
    ++sizes[group_of[row]];
  }
}

void unique_rows(const UniqueRows& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const int64_t width = x.dim(1);
  const auto group = [&](const auto* elements) {
    group_rows(op, call, [&](int64_t a, int64_t b) {
      for (int64_t i = 0; i < width; ++i) {
        if (precedes(elements[a * width + i], elements[b * width + i])) return -1;
        if (precedes(elements[b * width + i], elements[a * width + i])) return 1;
      }
      return 0;
    });
  };
  if (x.dtype == DType::kString) return group(x.as<std::string_view>());
  with_arithmetic_type(x.dtype, [&]<class T> { group(read_as<T>(x, call)); });
}

}  // namespace

void arg_extreme(const ArgExtreme& op, KernelCall& call) {
  const int64_t size = call.input(0).dim(op.axis);
  if (size == 0) fail("axis {} is empty, so it has no largest or smallest element", op.axis);
  for_each_line(op.axis, call, [&](const auto* line, int64_t* index, int64_t stride) {
    const int64_t step = op.last ? -1 : 1;
    int64_t winner = op.last ? size - 1 : 0;
    auto best = line[winner * stride];
    for (int64_t i = winner + step; i >= 0 && i < size && !is_nan(best); i += step) {
      const auto value = line[i * stride];
      if (op.largest ? value <= best : value >= best) continue;
      best = value;
      winner = i;
    }
    *index = winner;
  });
}

void top_k(const TopK& op, KernelCall& call) {
  const int64_t size = call.input(0).dim(op.axis);
  const int64_t k = call.output(0).dim(op.axis);
  auto* order = call.workspace().scratch<int64_t>(size);
  for_each_line(op.axis, call, [&](const auto* line, int64_t* indices, int64_t stride) {
    for (int64_t i = 0; i < size; ++i) order[i] = i;
    std::partial_sort(order, order + k, order + size, [&](int64_t a, int64_t b) {
      if (precedes(line[a * stride], line[b * stride])) return !op.largest;
      return precedes(line[b * stride], line[a * stride]) ? op.largest : a < b;
    });
    for (int64_t i = 0; i < k; ++i) indices[i * stride] = order[i];
  });
}

struct IndexKernels {
  static constexpr std::array kEntries = {
      kernel<GatherElements, gather_elements>(),
      kernel<GatherNd, gather_nd>(),
      kernel<ScatterElements, scatter_elements>(),
      kernel<ScatterNd, scatter_nd>(),
      kernel<NonZero, non_zero>(),
      kernel<ArgExtreme, arg_extreme>(),
      kernel<TopK, top_k>(),
      kernel<UniqueRows, unique_rows>(),
  };
};

KernelList index_kernels() { return list_of<IndexKernels>(); }

}  // namespace kiln::portable
