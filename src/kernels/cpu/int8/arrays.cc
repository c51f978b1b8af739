#include "kernels/cpu/int8/arrays.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/arrays.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

void quantize_span(const float* x, int64_t count, ActivationScale scale, uint8_t* y) {
  const Floats divisor = splat(scale.scale);
  ByteWriter(scale.zero_point).write_all(count, y, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    return hn::Div(part.load(x + i), divisor);
  });
}

void dequantize_span(const uint8_t* x, int64_t count, ActivationScale scale, float* y) {
  const Ints zero_point = hn::Set(IntTag(), scale.zero_point);
  const Floats factor = splat(scale.scale);
  for_each_vector(count, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(load_scaled(x + i, zero_point, factor, part), y + i);
  });
}

/// Widens [lo, hi], which includes 0, to the elements that are not NaN. Tells whether all are
/// finite.
bool widen_range(const float* x, int64_t count, float& lo, float& hi) {
  struct Bounds {
    Floats lo, hi, poison;
    HWY_INLINE void include(Floats v) {
      lo = at_most(lo, v);
      hi = at_least(hi, v);
      poison = hn::Or(poison, hn::Sub(v, v));
    }
  };
  // Two sets, so that neither waits for its own last step.
  Bounds even = {splat(lo), splat(hi), zeros()}, odd = even;
  int64_t done = 0;
  for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
    even.include(load(x + done));
    odd.include(load(x + done + kLanes));
  }
  for_each_vector(count - done, [&](int64_t i, auto part)
                                    KILN_SIMD_LAMBDA { even.include(part.load(x + done + i)); });
  lo = -max_of_lanes(hn::Neg(hn::Min(even.lo, odd.lo)));
  hi = max_of_lanes(hn::Max(even.hi, odd.hi));
  return hn::AllTrue(FloatTag(), hn::Eq(hn::Or(even.poison, odd.poison), zeros()));
}

ActivationScale scale_of_range(float lo, float hi) {
  const float scale = hi == lo ? 1 : (hi - lo) / 255;
  const float zero_point = -lo / scale;
  // The comparison fails for NaN.
  return {scale, zero_point > 0 ? static_cast<int32_t>(std::rint(std::min(zero_point, 255.f))) : 0};
}

ActivationScale quantize_row(const float* x, int64_t count, uint8_t* y) {
  float lo = 0, hi = 0;
  const ActivationScale scale = widen_range(x, count, lo, hi)
                                    ? scale_of_range(lo, hi)
                                    : ActivationScale{std::numeric_limits<float>::quiet_NaN(), 0};
  const Floats factor = splat(1 / scale.scale);
  ByteWriter(scale.zero_point).write_all(count, y, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    return hn::Mul(part.load(x + i), factor);
  });
  return scale;
}

void add_span(const QuantizedAddParams sum, int64_t begin, int64_t end) {
  const float unit = sum.y_scale.scale;
  const ByteWriter writer(sum.y_scale.zero_point, sum.lo / unit, sum.hi / unit);
  const Ints a_zero = hn::Set(IntTag(), sum.a_scale.zero_point);
  const Ints b_zero = hn::Set(IntTag(), sum.b_scale.zero_point);
  const Floats a_scale = splat(sum.a_scale.scale / unit);
  const Floats b_scale = splat(sum.b ? sum.b_scale.scale / unit : 0);
  const uint8_t* a = sum.a + begin;
  const uint8_t* b = sum.b ? sum.b + begin : a;
  writer.write_all(end - begin, sum.y + begin, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    return hn::Add(load_scaled(a + i, a_zero, a_scale, part),
                   load_scaled(b + i, b_zero, b_scale, part));
  });
}

/// `x` and `y` have the same stride.
void look_up_rows(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t rows, int64_t columns,
                  int64_t stride) {
#if HWY_TARGET == HWY_AVX3
  // The table is 128 pairs of bytes, and one instruction chooses among 64 of them.
  __m512i quarters[4];
  for (int i = 0; i < 4; ++i) quarters[i] = _mm512_loadu_si512(table + 64 * i);
  const auto pairs_at = [&](__m512i index, __mmask32 is_high) KILN_SIMD_LAMBDA {
    return _mm512_mask_blend_epi16(is_high,
                                   _mm512_permutex2var_epi16(quarters[0], index, quarters[1]),
                                   _mm512_permutex2var_epi16(quarters[2], index, quarters[3]));
  };
  const __m512i eight = _mm512_set1_epi16(8);
  for (int64_t row = 0; row < rows * stride; row += stride) {
    for (int64_t j = 0; j < columns; j += 64) {
      const __mmask64 mask = _bzhi_u64(~uint64_t{0}, std::min<int64_t>(columns - j, 64));
      const __m512i v = _mm512_maskz_loadu_epi8(mask, x + row + j);
      const __m512i even =
          pairs_at(_mm512_srli_epi16(v, 1), _mm512_movepi16_mask(_mm512_slli_epi16(v, 8)));
      const __m512i odd = pairs_at(_mm512_srli_epi16(v, 9), _mm512_movepi16_mask(v));
      // The lowest bit of each index picks a byte of its pair.
      const __m512i even_shift = _mm512_and_si512(_mm512_slli_epi16(v, 3), eight);
      const __m512i odd_shift = _mm512_andnot_si512(_mm512_srli_epi16(v, 5), eight);
      const __m512i result =
          _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, _mm512_srlv_epi16(even, even_shift),
                                 _mm512_sllv_epi16(odd, odd_shift));
      _mm512_mask_storeu_epi8(y + row + j, mask, result);
    }
  }
#else
  for (int64_t row = 0; row < rows * stride; row += stride) {
    int64_t j = 0;
#if HWY_TARGET == HWY_AVX2
    // Sixteen tables of sixteen. A shuffle gives zero for an index that has its top bit set.
    const ByteTag tag;
    for (; j + 32 <= columns; j += 32) {
      auto index = hn::LoadU(tag, x + row + j);
      auto result = hn::Zero(tag);
      for (int i = 0; i < 256; i += 16, index = hn::Sub(index, hn::Set(tag, 16))) {
        const auto own = hn::SaturatedAdd(index, hn::Set(tag, 0x70));
        result = hn::Or(result, hn::TableLookupBytesOr0(hn::LoadDup128(tag, table + i), own));
      }
      hn::StoreU(result, tag, y + row + j);
    }
#elif HWY_TARGET == HWY_NEON
    for (; j + 16 <= columns; j += 16) {
      const uint8x16_t index = vld1q_u8(x + row + j);
      uint8x16_t result = index;
      for (int i = 0; i < 256; i += 64) {
        result = vqtbx4q_u8(result, vld1q_u8_x4(table + i), vsubq_u8(index, vdupq_n_u8(i)));
      }
      vst1q_u8(y + row + j, result);
    }
#endif
    for (; j < columns; ++j) y[row + j] = table[x[row + j]];
  }
#endif
}

void interleave_planes(const float* x, int64_t plane_stride, int64_t channels, int64_t pixels,
                       ActivationScale scale, uint8_t* __restrict y) {
  constexpr int64_t kPiece = 256;
  uint8_t planes[3][kPiece];
  for (int64_t first = 0; first < pixels; first += kPiece, y += kPiece * channels) {
    const int64_t count = std::min(pixels - first, kPiece);
    if (channels == 3) {
      // A color image. With its constant count, compilers turn this into shuffles.
      for (int c = 0; c < 3; ++c) {
        quantize_span(x + c * plane_stride + first, count, scale, planes[c]);
      }
      for (int64_t i = 0; i < count; ++i) {
        for (int c = 0; c < 3; ++c) y[i * 3 + c] = planes[c][i];
      }
      continue;
    }
    for (int64_t c = 0; c < channels; ++c) {
      quantize_span(x + c * plane_stride + first, count, scale, planes[0]);
      for (int64_t i = 0; i < count; ++i) y[i * channels + c] = planes[0][i];
    }
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

/// Elements that take some microseconds.
constexpr int64_t kGrain = 16 * 1024;

}  // namespace

void quantize_bytes(const float* x, int64_t count, ActivationScale scale, uint8_t* y,
                    Workspace& workspace) {
  workspace.parallel_ranges(count, kGrain, [&](int64_t begin, int64_t end, int) {
    KILN_DISPATCH(quantize_span)(x + begin, end - begin, scale, y + begin);
  });
}

void dequantize_bytes(const uint8_t* x, int64_t count, ActivationScale scale, float* y,
                      Workspace& workspace) {
  workspace.parallel_ranges(count, kGrain, [&](int64_t begin, int64_t end, int) {
    KILN_DISPATCH(dequantize_span)(x + begin, end - begin, scale, y + begin);
  });
}

void quantize_rows(const float* x, int64_t rows, int64_t columns, uint8_t* y, float* scales,
                   uint8_t* zero_points, Workspace& workspace) {
  const auto kernel = KILN_DISPATCH(quantize_row);
  for_row_ranges(rows, columns, workspace, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const ActivationScale scale = kernel(x + row * columns, columns, y + row * columns);
      scales[row] = scale.scale;
      zero_points[row] = scale.zero_point;
    }
  });
}

void quantized_add(const QuantizedAddParams& sum, Workspace& workspace) {
  workspace.parallel_ranges(sum.count, kGrain, [&](int64_t begin, int64_t end, int) {
    KILN_DISPATCH(add_span)(sum, begin, end);
  });
}

void look_up_bytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* y,
                   Workspace& workspace) {
  workspace.parallel_ranges(count, kGrain, [&](int64_t begin, int64_t end, int) {
    KILN_DISPATCH(look_up_rows)(table, x + begin, y + begin, 1, end - begin, end - begin);
  });
}

void quantize_planes(const float* x, int64_t plane_stride, int64_t channels, int64_t pixels,
                     ActivationScale scale, uint8_t* y) {
  KILN_DISPATCH(interleave_planes)(x, plane_stride, channels, pixels, scale, y);
}

void look_up_block(const uint8_t* table, uint8_t* data, int64_t rows, int64_t columns,
                   int64_t row_stride) {
  KILN_DISPATCH(look_up_rows)(table, data, data, rows, columns, row_stride);
}

}  // namespace kiln::cpu
#endif
