#include "kernels/cpu/int8/requantize.h"

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "common/base/memory.h"
#include "kernels/cpu/int8/arrays.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/requantize.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The common cases, in one pass: bytes, with no float residual, row scales or `post`.
template <RequantizeCase kCase>
class Requantizer {
 public:
  HWY_INLINE Requantizer(const PreparedEpilogue& prepared, const SumTile& tile)
      : writer_(prepared.epilogue.output_scale.zero_point, prepared.epilogue.lo,
                prepared.epilogue.hi),
        residual_zero_(hn::Set(IntTag(), prepared.epilogue.residual_scale.zero_point)),
        residual_scale_(splat(prepared.epilogue.residual_scale.scale)),
        epilogue_(prepared),
        tile_(tile) {}

  HWY_INLINE void run() const {
    int64_t done = 0;
    for (; done + 4 * kLanes <= tile_.columns; done += 4 * kLanes) write<4, 1>(0, done);
    if (done == tile_.columns) return;
    // Four vectors at a time are quickest, so narrower columns take several rows together.
    const int64_t narrow = done;
    if constexpr (kLanes >= 8) {
      if (done + 2 * kLanes <= tile_.columns) write<2, 2>(0, done), done += 2 * kLanes;
      if (done + kLanes <= tile_.columns) write<1, 4>(0, done), done += kLanes;
    }
    for_each_vector(tile_.columns - narrow, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const int64_t rows_done = narrow + i < done ? tile_.rows / 4 * 4 : 0;
      if (rows_done < tile_.rows) write<1, 1>(rows_done, narrow + i, part);
    });
  }

 private:
  /// Writes `kVectors` vectors from column `first` on, `kRows` rows at a time. With several, it
  /// stops at a multiple of four.
  template <int kVectors, int kRows, class Part = WholeVector>
  HWY_INLINE void write(int64_t row, int64_t first, Part part = {}) const {
    constexpr bool kHasResidual = kCase == RequantizeCase::kResidual;
    const IntegerEpilogue& epilogue = epilogue_.epilogue;
    const int64_t column = tile_.column + first;
    Floats scales[kVectors], biases[kVectors];
    for (int j = 0; j < kVectors; ++j) {
      scales[j] = load(epilogue_.scales + column + j * kLanes);
      biases[j] = load(epilogue_.biases + column + j * kLanes);
    }
    const int64_t stride = epilogue.output_stride, residual_stride = epilogue.residual_stride;
    const int64_t ahead = tile_.rows_to_next * stride + tile_.columns_to_next;
    const int64_t residual_ahead = tile_.rows_to_next * residual_stride + tile_.columns_to_next;
    uint8_t* output = epilogue.bytes + (tile_.row + row) * stride + column;
    const uint8_t* residual = epilogue.byte_residual;
    if constexpr (kHasResidual) residual += (tile_.row + row) * residual_stride + column;
    const int32_t* sums = tile_.sums + row * kSumColumns + first;
    const int32_t* end = sums + (kRows == 1 ? tile_.rows - row : tile_.rows / 4 * 4) * kSumColumns;

    for (; sums != end; sums += kRows * kSumColumns) {
      Floats y[kRows * kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kRows * kVectors; ++v) {
        const int i = v / kVectors, j = v % kVectors;
        y[v] = hn::Mul(to_floats(load_ints(sums + i * kSumColumns + j * kLanes)), scales[j]);
        if constexpr (kCase != RequantizeCase::kPlain) y[v] = hn::Add(y[v], biases[j]);
        if constexpr (kHasResidual) {
          y[v] = hn::Add(y[v],
                         load_scaled(residual + j * kLanes, residual_zero_, residual_scale_, part));
          if (j == 0) prefetch_to_l2(residual, residual_ahead);
          if (j == kVectors - 1) advance(residual, residual_stride);
        }
      }
      uint8_t packed[4 * kLanes];
      uint8_t* to = kRows == 1 ? output : packed;
      if constexpr (kRows * kVectors == 1) {
        writer_.write(y[0], to, part);
      } else {
        kCase == RequantizeCase::kPlain ? writer_.write_plainly(y, to) : writer_.write(y, to);
      }
      HWY_UNROLL(4)
      for (int i = 0; i < kRows; ++i, advance(output, stride)) {
        if (kRows > 1) std::memcpy(output, packed + i * kVectors * kLanes, kVectors * kLanes);
        prefetch_to_l2(output, ahead);
      }
    }
  }

  ByteWriter writer_;
  Ints residual_zero_;
  Floats residual_scale_;
  const PreparedEpilogue& epilogue_;
  const SumTile& tile_;
};

template <RequantizeCase kCase>
HWY_NOINLINE void requantize(const PreparedEpilogue& prepared, const SumTile& tile) {
  Requantizer<kCase>(prepared, tile).run();
}

/// All that comes before `post`.
void scale_sums(const PreparedEpilogue& prepared, const SumTile tile, float* output,
                int64_t stride) {
  const IntegerEpilogue epilogue = prepared.epilogue;
  const float* row_scales = prepared.row_scales;
  const float* scales = prepared.scales + tile.column;
  const float* biases = prepared.biases + tile.column;
  const Ints residual_zero = hn::Set(IntTag(), epilogue.residual_scale.zero_point);
  const Floats residual_scale = splat(epilogue.residual_scale.scale);
  const Floats lo = splat(epilogue.lo), hi = splat(epilogue.hi);
  const int64_t ahead = (tile.rows_to_next * stride + tile.columns_to_next) * sizeof(float);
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
      prefetch_to_l2(output + i * stride + j, ahead);
      part.store(clamp(y, lo, hi), output + i * stride + j);
    });
  }
}

void requantize_through_floats(const PreparedEpilogue& prepared, const SumTile tile) {
  const IntegerEpilogue& epilogue = prepared.epilogue;
  alignas(kAlignment) float floats[kSumRows * kSumColumns];
  scale_sums(prepared, tile, floats, tile.columns);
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

void finish_tile(const PreparedEpilogue& prepared, const SumTile& tile) {
  const IntegerEpilogue& epilogue = prepared.epilogue;
  const int64_t stride = epilogue.output_stride;
  const int64_t corner = tile.row * stride + tile.column;
  if (epilogue.sums) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      std::copy_n(tile.sums + i * kSumColumns, tile.columns, epilogue.sums + corner + i * stride);
    }
  } else if (epilogue.floats) {
    float* output = epilogue.floats + corner;
    scale_sums(prepared, tile, output, stride);
    if (epilogue.post) apply_in_place(*epilogue.post, output, tile.rows, tile.columns, stride);
  } else {
    using enum RequantizeCase;
    switch (prepared.requantize_case) {
      case kPlain: requantize<kPlain>(prepared, tile); break;
      case kBiased: requantize<kBiased>(prepared, tile); break;
      case kResidual: requantize<kResidual>(prepared, tile); break;
      case kThroughFloats: requantize_through_floats(prepared, tile); break;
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

/// Fills the arrays that have an element for each column. `unit` is that of the results. Tells
/// whether all the scales are below 1 in size.
bool prepare_columns(const IntegerConv& conv, float unit, const PreparedEpilogue& prepared) {
  const IntegerEpilogue epilogue = conv.epilogue;
  const auto* column_sums = packed_part<int32_t>(conv.packed_filter, IntegerLayout::kColumnSums);
  const Ints zero_point = hn::Set(IntTag(), conv.input_scale.zero_point);
  const Floats input_scale = splat(conv.input_scale.scale);
  const Floats common = splat(epilogue.weight_scale_count == 1 ? epilogue.weight_scales[0] : 1);
  const int64_t columns = conv.filter.output_channels;
  bool are_small = true;
  for_each_vector(columns, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
    store_ints(hn::Neg(hn::Mul(load_ints(column_sums + j), zero_point)), prepared.initial_sums + j);
    const Floats scale =
        epilogue.weight_scale_count > 1 ? part.load(epilogue.weight_scales + j) : common;
    const Floats folded = hn::Div(hn::Mul(input_scale, scale), splat(unit));
    store(folded, prepared.scales + j);
    are_small &= hn::AllTrue(FloatTag(), hn::Lt(hn::Abs(folded), splat(1)));
    store(epilogue.bias ? hn::Div(part.load(epilogue.bias + j), splat(unit)) : zeros(),
          prepared.biases + j);
  });
  if (epilogue.integer_bias) {
    auto* initial_sums = reinterpret_cast<uint32_t*>(prepared.initial_sums);
    for (int64_t j = 0; j < columns; ++j) initial_sums[j] += epilogue.integer_bias[j];
  }
  return are_small;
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

}  // namespace

PreparedEpilogue::PreparedEpilogue(const IntegerConv& conv, const float* row_scales,
                                   Workspace& workspace)
    : epilogue(conv.epilogue),
      row_scales(row_scales),
      initial_sums(column_array<int32_t>(conv.filter, workspace)),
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
  const bool has_small_scales = KILN_DISPATCH(prepare_columns)(conv, unit, *this);

  // A bound has no effect if it rounds to the end of the range.
  const bool clamps = !(epilogue.lo < 0.5f && epilogue.hi > 254.5f);
  if (epilogue.post || epilogue.float_residual || row_scales) {
    requantize_case = RequantizeCase::kThroughFloats;
  } else if (epilogue.byte_residual) {
    requantize_case = RequantizeCase::kResidual;
  } else if (epilogue.bias || epilogue.output_scale.zero_point != 0 || clamps ||
             !has_small_scales) {
    requantize_case = RequantizeCase::kBiased;
  }
}

void PreparedEpilogue::finish(const SumTile& tile) const {
  KILN_DISPATCH(finish_tile)(*this, tile);
}

void subtract_products(const SumTile& tile, const int32_t* by_row, const int32_t* by_column) {
  KILN_DISPATCH(subtract_from_tile)(tile, by_row, by_column);
}

}  // namespace kiln::cpu
#endif
