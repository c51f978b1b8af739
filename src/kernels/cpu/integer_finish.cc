#include "kernels/cpu/integer_finish.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/integer_arrays.h"
#include "kernels/cpu/integer_format.h"
#include "kernels/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_finish.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/integer_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Turns `kVectors` vectors of each row into bytes, from column `first` of the tile on.
template <int kVectors, bool kHasResidual, class Part>
HWY_INLINE void requantize_columns(const Finisher& finisher, const SumTile& tile, int64_t first,
                                   const ByteWriter& writer, Part part) {
  const IntegerEpilogue& epilogue = finisher.epilogue;
  const int64_t column = tile.column + first;
  Floats scales[kVectors], biases[kVectors];
  for (int j = 0; j < kVectors; ++j) {
    scales[j] = load(finisher.scales + column + j * kLanes);
    biases[j] = load(finisher.biases + column + j * kLanes);
  }
  const Ints residual_zero = hn::Set(IntTag(), epilogue.residual_scale.zero_point);
  const Floats residual_scale = splat(epilogue.residual_scale.scale);
  const int64_t stride = epilogue.output_stride, residual_stride = epilogue.residual_stride;
  const int32_t* sums = tile.sums + first;
  const uint8_t* residual =
      kHasResidual ? epilogue.byte_residual + tile.row * residual_stride + column : nullptr;
  uint8_t* output = epilogue.bytes + tile.row * stride + column;

  for (int64_t i = 0, rows = tile.rows; i < rows; ++i, sums += kSumColumns) {
    Floats y[kVectors];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      y[j] = hn::Add(hn::Mul(to_floats(load_ints(sums + j * kLanes)), scales[j]), biases[j]);
      if constexpr (kHasResidual) {
        const uint8_t* from = residual + i * residual_stride + j * kLanes;
        y[j] = hn::Add(y[j], load_scaled(from, residual_zero, residual_scale, part));
      }
    }
    if constexpr (kVectors == 1) {
      writer.write(y[0], output + i * stride, part);
    } else {
      writer.write(y, output + i * stride);
    }
  }
}

/// The common case, in one pass: bytes, with no float residual, row scales or `post`.
template <bool kHasResidual>
void requantize(const Finisher& finisher, const SumTile& tile) {
  const IntegerEpilogue& epilogue = finisher.epilogue;
  const ByteWriter writer(epilogue.output_scale.zero_point, epilogue.lo, epilogue.hi);
  int64_t done = 0;
  for (; done + 4 * kLanes <= tile.columns; done += 4 * kLanes) {
    requantize_columns<4, kHasResidual>(finisher, tile, done, writer, WholeVector());
  }
  for_each_vector(tile.columns - done, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    requantize_columns<1, kHasResidual>(finisher, tile, done + i, writer, part);
  });
}

/// All that comes before `post`.
void scale_sums(const Finisher& finisher, const SumTile tile, float* output, int64_t stride) {
  const IntegerEpilogue epilogue = finisher.epilogue;
  const float* row_scales = finisher.row_scales;
  const float* scales = finisher.scales + tile.column;
  const float* biases = finisher.biases + tile.column;
  const Ints residual_zero = hn::Set(IntTag(), epilogue.residual_scale.zero_point);
  const Floats residual_scale = splat(epilogue.residual_scale.scale);
  const Floats lo = splat(epilogue.lo), hi = splat(epilogue.hi);
  for (int64_t i = 0; i < tile.rows; ++i) {
    const Floats row_scale = splat(row_scales ? row_scales[tile.row + i] : 1);
    const int64_t residual = (tile.row + i) * epilogue.residual_stride + tile.column;
    for_each_vector(tile.columns, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
      const Ints sums = load_ints(tile.sums + i * kSumColumns + j);
      Floats y = hn::Mul(to_floats(sums), hn::Mul(load(scales + j), row_scale));
      y = hn::Add(y, load(biases + j));
      if (epilogue.float_residual) {
        y = hn::Add(y, hn::Mul(part.load(epilogue.float_residual + residual + j), residual_scale));
      } else if (epilogue.byte_residual) {
        y = hn::Add(y, load_scaled(epilogue.byte_residual + residual + j, residual_zero,
                                   residual_scale, part));
      }
      part.store(clamp(y, lo, hi), output + i * stride + j);
    });
  }
}

void requantize_through_floats(const Finisher& finisher, const SumTile tile) {
  const IntegerEpilogue& epilogue = finisher.epilogue;
  alignas(kAlignment) float floats[kSumRows * kSumColumns];
  scale_sums(finisher, tile, floats, tile.columns);
  if (epilogue.post) apply_in_place(*epilogue.post, floats, tile.rows, tile.columns, tile.columns);
  const ByteWriter writer(epilogue.output_scale.zero_point,
                          epilogue.post ? -kInfinity : epilogue.lo);
  const Floats factor = splat(1 / epilogue.output_scale.scale);
  for (int64_t i = 0; i < tile.rows; ++i) {
    uint8_t* output = epilogue.bytes + (tile.row + i) * epilogue.output_stride + tile.column;
    writer.write_all(tile.columns, output, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
      return hn::Mul(part.load(floats + i * tile.columns + j), factor);
    });
  }
}

}  // namespace

void finish_tile(const Finisher& finisher, const SumTile& tile) {
  const IntegerEpilogue& epilogue = finisher.epilogue;
  const int64_t stride = epilogue.output_stride;
  const int64_t corner = tile.row * stride + tile.column;
  if (epilogue.sums) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      std::copy_n(tile.sums + i * kSumColumns, tile.columns, epilogue.sums + corner + i * stride);
    }
  } else if (epilogue.floats) {
    float* output = epilogue.floats + corner;
    scale_sums(finisher, tile, output, stride);
    if (epilogue.post) apply_in_place(*epilogue.post, output, tile.rows, tile.columns, stride);
  } else {
    if (epilogue.post || epilogue.float_residual || finisher.row_scales) {
      requantize_through_floats(finisher, tile);
    } else {
      (epilogue.byte_residual ? requantize<true> : requantize<false>)(finisher, tile);
    }
    if (epilogue.table) {
      look_up_block(epilogue.table, epilogue.bytes + corner, tile.rows, tile.columns, stride);
    }
  }
}

void subtract_from_tile(const SumTile tile, const int32_t* by_row, const int32_t* by_column) {
  for (int64_t j = 0; j < tile.columns; j += kLanes) {
    const Ints factors = load_ints(by_column + j);
    int32_t* sums = tile.sums + j;
    for (int64_t i = 0; i < tile.rows; ++i, sums += kSumColumns) {
      store_ints(hn::Sub(load_ints(sums), hn::Mul(factors, hn::Set(IntTag(), by_row[i]))), sums);
    }
  }
}

/// Fills the arrays that have an element for each column. `unit` is that of the results.
void prepare_columns(const IntegerConv& conv, float unit, const Finisher& finisher) {
  const IntegerEpilogue epilogue = conv.epilogue;
  const auto* column_sums = packed_part<int32_t>(conv.packed_filter, IntegerLayout::kColumnSums);
  const Ints zero_point = hn::Set(IntTag(), conv.input_scale.zero_point);
  const Floats input_scale = splat(conv.input_scale.scale);
  const Floats common = splat(epilogue.weight_scale_count == 1 ? epilogue.weight_scales[0] : 1);
  const int64_t columns = conv.filter.output_channels;
  for_each_vector(columns, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
    store_ints(hn::Neg(hn::Mul(load_ints(column_sums + j), zero_point)), finisher.starts + j);
    const Floats scale =
        epilogue.weight_scale_count > 1 ? part.load(epilogue.weight_scales + j) : common;
    store(hn::Div(hn::Mul(input_scale, scale), splat(unit)), finisher.scales + j);
    store(epilogue.bias ? hn::Div(part.load(epilogue.bias + j), splat(unit)) : zeros(),
          finisher.biases + j);
  });
  if (!epilogue.integer_bias) return;
  auto* starts = reinterpret_cast<uint32_t*>(finisher.starts);
  for (int64_t j = 0; j < columns; ++j) starts[j] += epilogue.integer_bias[j];
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

/// An array whose elements past the last column are zeros.
template <class T>
T* column_array(const ConvFilter& filter, Workspace& workspace) {
  const int64_t size = IntegerLayout(filter).padded_channels;
  T* array = workspace.scratch<T>(size);
  std::fill(array + filter.output_channels, array + size, T());
  return array;
}

/// Adds a stream for each cache line of a tile's rows, if `matrix` is set.
template <class T>
void add_streams(const T* matrix, int64_t stride, const SumTile& tile, LineStream*& streams) {
  if (!matrix) return;
  const T* corner = matrix + tile.row * stride + tile.column;
  for (int64_t j = 0; j < tile.columns; j += kAlignment / sizeof(T)) {
    *streams++ = {reinterpret_cast<uintptr_t>(corner + j), stride * sizeof(T)};
  }
}

}  // namespace

Finisher::Finisher(const IntegerConv& conv, const float* row_scales, Workspace& workspace)
    : epilogue(conv.epilogue),
      row_scales(row_scales),
      starts(column_array<int32_t>(conv.filter, workspace)),
      scales(column_array<float>(conv.filter, workspace)),
      biases(column_array<float>(conv.filter, workspace)) {
  KILN_ASSERT(!!epilogue.sums + !!epilogue.floats + !!epilogue.bytes == 1);
  KILN_ASSERT(epilogue.weight_scale_count <= 1 ||
              epilogue.weight_scale_count == conv.filter.output_channels);
  const float unit = epilogue.bytes && !epilogue.post ? epilogue.output_scale.scale : 1;
  if (epilogue.float_residual) epilogue.residual_scale = {};
  epilogue.residual_scale.scale /= unit;
  epilogue.output_scale.scale /= unit;
  epilogue.lo /= unit;
  epilogue.hi /= unit;
  KILN_DISPATCH(prepare_columns)(conv, unit, *this);
}

void Finisher::finish(const SumTile& tile) const { KILN_DISPATCH(finish_tile)(*this, tile); }

int64_t Finisher::list_streams(const SumTile& tile, LineStream* streams) const {
  LineStream* end = streams;
  if (epilogue.byte_residual != epilogue.bytes) {
    add_streams(epilogue.byte_residual, epilogue.residual_stride, tile, end);
  }
  if (epilogue.float_residual != epilogue.floats && !epilogue.byte_residual) {
    add_streams(epilogue.float_residual, epilogue.residual_stride, tile, end);
  }
  add_streams(epilogue.bytes, epilogue.output_stride, tile, end);
  add_streams(epilogue.floats, epilogue.output_stride, tile, end);
  return end - streams;
}

void subtract_products(const SumTile& tile, const int32_t* by_row, const int32_t* by_column) {
  KILN_DISPATCH(subtract_from_tile)(tile, by_row, by_column);
}

}  // namespace kiln::cpu
#endif
