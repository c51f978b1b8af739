#include "kernels/cpu/int8/microkernel.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/int8/weights.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/dot-inl.h"

// Two loops share the work. A pass keeps a few weights in registers and takes them down any number
// of rows, whose sums stay in the L1 cache. A band keeps its sums in registers, as a float product
// does. On Skylake-SP, passes are 15% quicker for short sums, and bands 10% for long ones.

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Vectors of columns in a pass. Their weights fill half of the registers.
constexpr int kPassVectors = kLanes == 16 ? 4 : kLanes == 1 ? 1 : 2;
/// The bytes of a quad of one panel.
constexpr int64_t kLine = kQuad * kPanelWidth;

/// Takes passes along `k`, for `kVectors` vectors of a strip's columns.
template <int kVectors>
struct Walk {
  const int8_t* b;
  int64_t panel_stride;
  int64_t rows;
  int32_t* sums;
  /// The first pass reads the same starts for every row, and the rest read the sums.
  const int32_t* earlier;
  int64_t earlier_stride = 0;

  template <class Step>
  HWY_INLINE void pass(const uint8_t* const* table, int64_t k) {
    Step steps[kVectors] = {};
    const int8_t* panel = b;
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      const int64_t lane = j * kLanes % kPanelWidth;
      if (j > 0 && lane == 0) advance(panel, panel_stride);
      steps[j].load(panel + lane * kQuad);
      // The same weights of the next strip.
      for (int q = 0; q < Step::kQuads && lane == 0; ++q) {
        prefetch_to_l2(panel + q * kLine, kSumColumns / kPanelWidth * panel_stride);
      }
    }
    const int32_t* from = earlier;
    int32_t* to = sums;
    for (const uint8_t* const* end = table + rows; table != end; ++table) {
      asm volatile("" : "+r"(k));  // Or g++ keeps a register for each quad's offset.
      const auto factors = Step::read(*table + k);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        store_ints(steps[j].add(load_ints(from + j * kLanes), factors), to + j * kLanes);
      }
      advance(from, earlier_stride);
      advance(to, kSumColumns);
    }
    b += Step::kQuads * kLine;
    earlier = sums;
    earlier_stride = kSumColumns;
  }
};

/// Computes the rows from `row` on, of a pass's columns. Each pass takes the quickest step that is
/// exact for its own weights, so a few large ones slow little else.
template <int kVectors = kPassVectors>
HWY_NOINLINE void sum_in_passes(const IntegerStrip& strip, int64_t row, uint32_t column) {
  if constexpr (kVectors > 1) {
    if (strip.columns - column <= (kVectors - 1) * kLanes) {
      return sum_in_passes<kVectors - 1>(strip, row, column);
    }
  }
  const ByteRows a = strip.a;
  const int64_t padded_depth = std::max(round_up(a.depth, kDepthGrain), kDepthGrain);
  const uint8_t* runs = strip.runs + column / kPanelWidth * strip.runs_stride;
  Walk<kVectors> walk = {
      .b = strip.b + column / kPanelWidth * strip.panel_stride + column % kPanelWidth * kQuad,
      .panel_stride = strip.panel_stride,
      .rows = strip.rows - row,
      .sums = strip.sums + row * kSumColumns + column,
      .earlier = strip.starts + column};
  for (int64_t segment = 0; segment < a.segments; ++segment) {
    const uint8_t* const* table = a.table + segment * a.stride + row;
    for (int64_t k = 0; k < padded_depth; k += kRunDepth, ++runs) {
      [[maybe_unused]] const bool is_whole = k + kRunDepth <= padded_depth;
#ifdef KILN_HAS_DOT_STEP
      if (has_dot_step()) {
        is_whole ? walk.template pass<DotStep<4>>(table, k)
                 : walk.template pass<DotStep<2>>(table, k);
        continue;
      }
#endif
#ifdef KILN_X86
      int run = strip.shortest_run;
      if (run != kLongestRun) {
        run = *runs;
        for (int j = 1; j < kVectors * kLanes / kPanelWidth; ++j) {
          run = std::min<int>(run, runs[j * strip.runs_stride]);
        }
      }
      if (is_whole && run > 0) {
        run == 4   ? walk.template pass<NarrowStep<4, 4>>(table, k)
        : run == 2 ? walk.template pass<NarrowStep<4, 2>>(table, k)
                   : walk.template pass<NarrowStep<4, 1>>(table, k);
        continue;
      }
      if (run > 1) {
        walk.template pass<NarrowStep<2, 2>>(table, k);
        continue;
      }
#endif
      const int64_t end = std::min(k + kRunDepth, padded_depth);
      for (int64_t i = k; i < end; i += kDepthGrain) {
        walk.template pass<WideStep>(table, i);
      }
    }
  }
}

#if HWY_TARGET == HWY_AVX3

/// The shortest sums that are computed in bands.
constexpr int64_t kMinBandDepth = 64;

/// Computes `kRows` rows of `kPanels` panels, and fetches what lies `ahead` of their weights.
template <class Step, int kRows, int kPanels>
HWY_NOINLINE void sum_band(const IntegerStrip& strip, int64_t row, uint64_t column,
                           uintptr_t ahead) {
  const int8_t* b[kPanels];
  Ints sums[kRows][kPanels];
  HWY_UNROLL(2)
  for (int j = 0; j < kPanels; ++j) {
    b[j] = strip.b + (column / kPanelWidth + j) * strip.panel_stride;
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) sums[i][j] = load_ints(strip.starts + column + j * kLanes);
  }
  int32_t* output = strip.sums + row * kSumColumns + column;
  const uint8_t* const* table = strip.a.table + row;
  int64_t segments = strip.a.segments;
  do {
    const uint8_t* a[kRows];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) a[i] = table[i];
    int64_t k = 0;
    do {
      Step steps[kPanels];
      HWY_UNROLL(2)
      for (int j = 0; j < kPanels; ++j) {
        steps[j].load(b[j]);
        prefetch_to_l2(b[j], ahead);
        advance(b[j], Step::kQuads * kLine);
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) {
        const auto factors = Step::read(a[i] + k);
        HWY_UNROLL(2)
        for (int j = 0; j < kPanels; ++j) {
          sums[i][j] = steps[j].add(sums[i][j], factors);
          keep_in_order(sums[i][j]);
        }
      }
      k += Step::kQuads * kQuad;
      asm volatile("" : "+r"(k));
    } while (k != strip.a.depth);
    table += strip.a.stride;
  } while (--segments > 0);
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(2)
    for (int j = 0; j < kPanels; ++j) store_ints(sums[i][j], output + i * kSumColumns + j * kLanes);
  }
}

/// Computes the rows that make whole bands, of seven or eight, and returns their number.
template <class Step>
int64_t sum_in_bands(const IntegerStrip& strip) {
  if (strip.a.depth % kRunDepth != 0 || strip.a.segments * strip.a.depth < kMinBandDepth) {
    return 0;
  }
  int64_t row = 0;
  for (int64_t column = 0; column < strip.columns; column += 2 * kPanelWidth) {
    const bool is_pair = strip.columns - column > kPanelWidth;
    row = 0;
    for (uintptr_t band = 0; strip.rows - row >= 7; ++band) {
      // The first bands each fetch one line in four of the next two panels.
      const uintptr_t ahead =
          band < 4 ? 2 * strip.panel_stride + (band % 2 * 2 + band / 2) * kLine : 0;
      const int64_t left = strip.rows - row;
      const bool is_tall = left % 7 != 0;
      (is_tall   ? is_pair ? sum_band<Step, 8, 2> : sum_band<Step, 8, 1>
       : is_pair ? sum_band<Step, 7, 2>
                 : sum_band<Step, 7, 1>)(strip, row, column, ahead);
      row += is_tall ? 8 : 7;
    }
  }
  return row;
}

#endif

}  // namespace

void target_sum_strip(const IntegerStrip& strip) {
  int64_t row = 0;
#if HWY_TARGET == HWY_AVX3
  if (has_dot_step()) {
    row = sum_in_bands<DotStep<4>>(strip);
  } else if (strip.shortest_run == 4) {
    row = sum_in_bands<NarrowStep<4, 4>>(strip);
  } else if (strip.shortest_run == 2) {
    row = sum_in_bands<NarrowStep<4, 2>>(strip);
  } else if (strip.shortest_run == 1) {
    row = sum_in_bands<NarrowStep<4, 1>>(strip);
  }
#endif
  for (int64_t j = 0; j < strip.columns && row < strip.rows; j += kPassVectors * kLanes) {
    sum_in_passes(strip, row, j);
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void sum_strip(const IntegerStrip& strip) { KILN_DISPATCH(target_sum_strip)(strip); }

}  // namespace kiln::cpu
#endif
