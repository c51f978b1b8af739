#include "kernels/cpu/index/gather.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/nn/parallel_loops.h"
#include "kernels/portable/numeric.h"

namespace kiln::cpu {
namespace {

using portable::with_opaque_type;

/// `portable::checked_index`, with one comparison for the usual index.
int64_t place_of(int64_t index, int64_t size) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]] {
    return index;
  }
  return portable::checked_index(index, size);
}

/// Calls `body(copy)`, where `copy(to, from)` moves so many bytes, in a few instructions if it can.
template <class Body>
void with_copier(size_t bytes, const Body& body) {
  const auto fixed = [&]<size_t kBytes> {
    body([](std::byte* to, const std::byte* from) { std::memcpy(to, from, kBytes); });
  };
  switch (bytes) {
    case 1: return fixed.template operator()<1>();
    case 4: return fixed.template operator()<4>();
    case 8: return fixed.template operator()<8>();
    case 16: return fixed.template operator()<16>();
    default: body([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
  }
}

/// Tensor 0 is the indices, and tensor 1 the data, but for its `axis`.
struct ElementWalk {
  ElementWalk(const TensorView& data, const TensorView& indices, int64_t axis)
      : size(data.dim(axis)) {
    Extents strides = row_major_strides(data.shape);
    stride = std::exchange(strides[axis], 0);
    loops = LoopNest(indices.shape, {row_major_strides(indices.shape), strides});
    row = loops.take_innermost();
  }

  LoopNest loops;
  LoopNest::Loop row;
  int64_t size;
  int64_t stride;
};

/// Consecutive indices, which are copied together.
struct IndexRun {
  int64_t first;
  int64_t count;
};

}  // namespace

void gather(const TensorView& x, const TensorView& indices, int64_t axis, const TensorView& y,
            Workspace& workspace) {
  const int64_t blocks = x.size_between(0, axis), size = x.dim(axis), count = indices.size;
  const int64_t length = x.size_between(axis + 1, x.rank());
  const int64_t bytes = length * static_cast<int64_t>(element_size(x.dtype));
  const int64_t* index = indices.as<int64_t>();
  if (blocks >= 4 * workspace.workers()) {
    constexpr int64_t kLongRun = 8;
    auto* runs = workspace.scratch<IndexRun>(count);
    int64_t found = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = place_of(index[i], size);
      if (found == 0 || runs[found - 1].first + runs[found - 1].count != place)
        runs[found++] = {place, 0};
      ++runs[found - 1].count;
    }
    if (found * kLongRun <= count) {
      return for_row_ranges(blocks, count * length, workspace, [&](int64_t begin, int64_t end) {
        std::byte* to = y.as<std::byte>() + begin * count * bytes;
        for (int64_t block = begin; block < end; ++block) {
          for (const IndexRun& run : std::span(runs, found)) {
            to = std::copy_n(x.as<std::byte>() + (block * size + run.first) * bytes,
                             run.count * bytes, to);
          }
        }
      });
    }
  }
  with_copier(bytes, [&](const auto& copy) {
    for_row_ranges(blocks * count, length, workspace, [=](int64_t begin, int64_t end) {
      const std::byte* block = x.as<std::byte>() + begin / count * size * bytes;
      std::byte* to = y.as<std::byte>() + begin * bytes;
      for (int64_t i = begin % count; begin < end; ++begin, to += bytes) {
        copy(to, block + place_of(index[i], size) * bytes);
        if (++i == count) i = 0, block += size * bytes;
      }
    });
  });
}

void gather_elements(const TensorView& x, const TensorView& indices, int64_t axis,
                     const TensorView& y, Workspace& workspace) {
  const ElementWalk walk(x, indices, axis);
  with_opaque_type(x.dtype, [&]<class T> {
    for_each_row_piece(
        walk.loops, walk.row, workspace, [&](const LoopNest::Offsets& at, int64_t count) {
          const int64_t size = walk.size, stride = walk.stride, step = walk.row.strides[1];
          const int64_t* index = indices.as<int64_t>() + at[0];
          const T* from = x.as<T>() + at[1];
          T* to = y.as<T>() + at[0];
          for (int64_t i = 0; i < count; ++i)
            to[i] = from[i * step + place_of(index[i], size) * stride];
        });
  });
}

void scatter_elements(const TensorView& y, const TensorView& indices, int64_t axis,
                      const TensorView& updates) {
  const ElementWalk walk(y, indices, axis);
  with_opaque_type(y.dtype, [&]<class T> {
    walk.loops.for_each([&](const LoopNest::Offsets& at) {
      const int64_t size = walk.size, stride = walk.stride, step = walk.row.strides[1];
      const int64_t* index = indices.as<int64_t>() + at[0];
      const T* from = updates.as<T>() + at[0];
      T* to = y.as<T>() + at[1];
      for (int64_t i = 0, count = walk.row.count; i < count; ++i) {
        to[i * step + place_of(index[i], size) * stride] = from[i];
      }
    });
  });
}

void gather_nd(const TensorView& x, const TensorView& indices, int64_t batch_axes,
               const TensorView& y, Workspace& workspace) {
  const IntsView sizes = x.shape.subspan(batch_axes, indices.dim(-1));
  const int64_t per_batch = indices.size_between(batch_axes, indices.rank() - 1);
  const int64_t length = x.size_between(batch_axes + std::ssize(sizes), x.rank());
  const int64_t bytes = length * static_cast<int64_t>(element_size(x.dtype));
  with_copier(bytes, [&](const auto& copy) {
    for_row_ranges(y.size / length, length + 2 * std::ssize(sizes), workspace,
                   [=](int64_t begin, int64_t end) {
                     const int64_t* index = indices.as<int64_t>() + begin * std::ssize(sizes);
                     for (int64_t batch = begin / per_batch, i = begin; i < end; ++i) {
                       if (i == (batch + 1) * per_batch) ++batch;
                       int64_t slice = batch;
                       for (const int64_t size : sizes)
                         slice = slice * size + place_of(*index++, size);
                       copy(y.as<std::byte>() + i * bytes, x.as<std::byte>() + slice * bytes);
                     }
                   });
  });
}

int64_t count_true(const TensorView& mask) {
  // Counts that fit a byte let the compiler compare and add whole vectors of them.
  constexpr int64_t kBlock = 240;
  int64_t total = 0;
  for (int64_t first = 0; first < mask.size; first += kBlock) {
    uint8_t count = 0;
    for (const uint8_t x :
         std::span(mask.as<uint8_t>() + first, std::min(mask.size - first, kBlock))) {
      count += x != 0 ? 1 : 0;
    }
    total += count;
  }
  return total;
}

void non_zero(const TensorView& mask, int64_t count, int64_t* coordinates) {
  const int last = mask.rank() - 1;
  if (last < 0) return;
  const int64_t width = mask.dim(last);
  const uint8_t* row = mask.as<uint8_t>();
  int64_t* columns = coordinates + last * count;
  Extents position(last, 0);
  for (int64_t found = 0; found < count; row += width) {
    const int64_t first = found;
    // Every column is written, and the next overwrites a false one: a branch would be
    // unpredictable.
    for (int64_t i = 0; i < width && found < count; ++i) {
      columns[found] = i;
      found += static_cast<int64_t>(row[i] != 0);
    }
    for (int axis = 0; axis < last; ++axis) {
      std::fill(coordinates + axis * count + first, coordinates + axis * count + found,
                position[axis]);
    }
    portable::advance(position, mask.shape.first(last));
  }
}

}  // namespace kiln::cpu
