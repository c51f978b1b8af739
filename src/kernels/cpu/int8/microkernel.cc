#include "kernels/cpu/int8/microkernel.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/int8/blocking.h"
#include "kernels/cpu/int8/weights.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/int8/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/int8/dot-inl.h"
#include "kernels/cpu/int8/paired_sums-inl.h"

// Two loops share the work. A pass keeps a few weights in registers and takes them down any number
// of rows, whose sums stay in the L1 cache. A band keeps its sums in registers, as a float GEMM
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
struct PassCursor {
  const int8_t* b;
  int64_t panel_stride;
  int64_t rows;
  int32_t* sums;
  /// The first pass reads the same starts for every row, and the rest read the sums.
  const int32_t* earlier;
  int64_t earlier_stride = 0;

  template <class Step>
  HWY_INLINE void pass(const uint8_t* const* indirection, int64_t k) {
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
    for (const uint8_t* const* end = indirection + rows; indirection != end; ++indirection) {
      asm volatile("" : "+r"(k));  // Or g++ keeps a register for each quad's offset.
      const auto factors = Step::read(*indirection + k);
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
template <bool kHasDot, int kVectors = kPassVectors>
HWY_NOINLINE void sum_in_passes(const IntegerMicrokernelArgs& args, int64_t row, uint32_t column) {
  if constexpr (kVectors > 1) {
    if (args.columns - column <= (kVectors - 1) * kLanes) {
      return sum_in_passes<kHasDot, kVectors - 1>(args, row, column);
    }
  }
  const Uint8Rows a = args.a;
  const int64_t padded_depth = std::max(round_up(a.depth, kDepthGrain), kDepthGrain);
  const uint8_t* steps = args.steps + column / kPanelWidth * args.steps_stride;
  PassCursor<kVectors> walk = {
      .b = args.b + column / kPanelWidth * args.panel_stride + column % kPanelWidth * kQuad,
      .panel_stride = args.panel_stride,
      .rows = args.rows - row,
      .sums = args.sums + row * kSumColumns + column,
      .earlier = args.initial_sums + column};
  for (int64_t segment = 0; segment < a.segments; ++segment) {
    const uint8_t* const* indirection = a.indirection + segment * a.stride + row;
    for (int64_t k = 0; k < padded_depth; k += kInt16StepsDepth, ++steps) {
      [[maybe_unused]] const bool is_whole = k + kInt16StepsDepth <= padded_depth;
#ifdef KILN_HAS_DOT_STEP
      if constexpr (kHasDot) {
        is_whole ? walk.template pass<DotStep<4>>(indirection, k)
                 : walk.template pass<DotStep<2>>(indirection, k);
        continue;
      }
#endif
#ifdef KILN_X86
      int int16_steps = args.min_int16_steps;
      if (int16_steps != kMaxInt16Steps) {
        int16_steps = *steps;
        for (int j = 1; j < kVectors * kLanes / kPanelWidth; ++j) {
          int16_steps = std::min<int>(int16_steps, steps[j * args.steps_stride]);
        }
      }
      if (is_whole && int16_steps > 0) {
        int16_steps == 4   ? walk.template pass<Int16Step<4, 4>>(indirection, k)
        : int16_steps == 2 ? walk.template pass<Int16Step<4, 2>>(indirection, k)
                           : walk.template pass<Int16Step<4, 1>>(indirection, k);
        continue;
      }
      if (int16_steps > 1) {
        walk.template pass<Int16Step<2, 2>>(indirection, k);
        continue;
      }
#endif
      const int64_t end = std::min(k + kInt16StepsDepth, padded_depth);
      for (int64_t i = k; i < end; i += kDepthGrain) {
        walk.template pass<WideStep>(indirection, i);
      }
    }
  }
}

#if HWY_TARGET == HWY_AVX3

/// The shortest sums that are computed in bands.
constexpr int64_t kMinBandDepth = 64;

constexpr int kStripPanels = kSumColumns / kPanelWidth;
/// So many bands of a whole strip share the fetching of the next one.
constexpr int64_t kFetchingBands = 8;

/// Computes `kRows` rows of `kPanels` panels. It fetches what lies `ahead` of their weights or, in
/// a whole strip, its share of the memory from there on.
template <class Step, int kRows, int kPanels>
HWY_NOINLINE void sum_band(const IntegerMicrokernelArgs& args, int64_t row, uint64_t column,
                           uintptr_t ahead) {
  const int8_t* b[kPanels];
  Ints sums[kRows][kPanels];
  HWY_UNROLL(4)
  for (int j = 0; j < kPanels; ++j) {
    b[j] = args.b + (column / kPanelWidth + j) * args.panel_stride;
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) sums[i][j] = load_ints(args.initial_sums + column + j * kLanes);
  }
  const int8_t* weights = args.b;
  int32_t* output = args.sums + row * kSumColumns + column;
  const uint8_t* const* indirection = args.a.indirection + row;
  int64_t segments = args.a.segments;
  do {
    const uint8_t* a[kRows];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) a[i] = indirection[i];
    int64_t k = 0;
    do {
      Step steps[kPanels];
      HWY_UNROLL(4)
      for (int j = 0; j < kPanels; ++j) {
        steps[j].load(b[j]);
        if (kPanels < kStripPanels) prefetch_to_l2(b[j], ahead);
        advance(b[j], Step::kQuads * kLine);
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) {
        const auto factors = Step::read(a[i] + k);
        HWY_UNROLL(4)
        for (int j = 0; j < kPanels; ++j) {
          sums[i][j] = steps[j].add(sums[i][j], factors);
          keep_in_order(sums[i][j]);
        }
      }
      if (kPanels == kStripPanels) {
        prefetch_to_l2(weights, ahead);
        ahead += Step::kQuads * kLine * kStripPanels / kFetchingBands;
      }
      k += Step::kQuads * kQuad;
      asm volatile("" : "+r"(k));
    } while (k != args.a.depth);
    indirection += args.a.stride;
  } while (--segments > 0);
  HWY_UNROLL(8)
  for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < kPanels; ++j) store_ints(sums[i][j], output + i * kSumColumns + j * kLanes);
  }
}

bool suits_bands(const IntegerMicrokernelArgs& args) {
  return args.a.depth % kInt16StepsDepth == 0 && args.a.segments * args.a.depth >= kMinBandDepth;
}

/// Computes the rows that make whole bands, of seven or eight, and returns their number.
template <class Step>
int64_t sum_in_bands(const IntegerMicrokernelArgs& args) {
  if (!suits_bands(args)) return 0;
  int64_t row = 0;
  for (int64_t column = 0; column < args.columns; column += 2 * kPanelWidth) {
    const bool is_pair = args.columns - column > kPanelWidth;
    row = 0;
    for (uintptr_t band = 0; args.rows - row >= 7; ++band) {
      // The first bands each fetch one line in four of the next two panels.
      const uintptr_t ahead =
          band < 4 ? 2 * args.panel_stride + (band % 2 * 2 + band / 2) * kLine : 0;
      const int64_t left = args.rows - row;
      const bool is_tall = left % 7 != 0;
      (is_tall   ? is_pair ? sum_band<Step, 8, 2> : sum_band<Step, 8, 1>
       : is_pair ? sum_band<Step, 7, 2>
                 : sum_band<Step, 7, 1>)(args, row, column, ahead);
      row += is_tall ? 8 : 7;
    }
  }
  return row;
}

/// The same for a whole strip, in bands of five or six rows. They load less for each product, which
/// on Zen 5 gains 5% when another thread shares the core.
int64_t sum_in_wide_bands(const IntegerMicrokernelArgs& args) {
  const int64_t strip = kStripPanels * args.panel_stride;
  int64_t row = 0;
  for (int64_t band = 0; args.rows - row >= 5; ++band) {
    const uintptr_t ahead = band < kFetchingBands ? strip + band * strip / kFetchingBands : 0;
    const bool is_tall = (args.rows - row) % 5 != 0;
    (is_tall ? sum_band<DotStep<1>, 6, kStripPanels>
             : sum_band<DotStep<1>, 5, kStripPanels>)(args, row, 0, ahead);
    row += is_tall ? 6 : 5;
  }
  return row;
}

#endif

template <bool kHasDot>
void sum_rows_in_passes(const IntegerMicrokernelArgs& args, int64_t first) {
  for (int64_t j = 0; j < args.columns && first < args.rows; j += kPassVectors * kLanes) {
    sum_in_passes<kHasDot>(args, first, j);
  }
}

template <bool kHasDot>
void integer_microkernel(const IntegerMicrokernelArgs& args) {
  int64_t row = 0;
#if HWY_TARGET == HWY_AVX3
  if constexpr (kHasDot) {
    const bool is_whole = args.columns > kSumColumns - kPanelWidth && suits_bands(args);
    row = is_whole ? sum_in_wide_bands(args) : sum_in_bands<DotStep<4>>(args);
  } else if (args.min_int16_steps == 4) {
    row = sum_in_bands<Int16Step<4, 4>>(args);
  } else if (args.min_int16_steps == 2) {
    row = sum_in_bands<Int16Step<4, 2>>(args);
  } else if (args.min_int16_steps == 1) {
    row = sum_in_bands<Int16Step<4, 1>>(args);
  }
#endif
  sum_rows_in_passes<kHasDot>(args, row);
}

#if HWY_TARGET == HWY_AVX2
void paired_microkernel(const IntegerMicrokernelArgs& args) {
  sum_rows_in_passes<false>(args, PairedSums::compute(args));
}
#endif

constexpr GemmKernel integer_entry(Features features,
                                   void (*accumulate)(const IntegerMicrokernelArgs&)) {
  return {.activations = ActivationType::kUint8,
          .weights = WeightLayout::kInt8,
          .features = features,
          .split = split_integer_gemm,
          .panels = kSumColumns / kPanelWidth,
          .accumulate = accumulate};
}

}  // namespace

constexpr GemmKernel kIntegerEntries[] = {
#ifdef KILN_HAS_DOT_STEP
    integer_entry(kTargetFeatures | kDotFeatures, integer_microkernel<true>),
#endif
#if HWY_TARGET == HWY_AVX2
    integer_entry(kTargetFeatures | Features::kEarlyZen, paired_microkernel),
#endif
    integer_entry(kTargetFeatures, integer_microkernel<false>),
};
constexpr GemmKernels kIntegerKernels = kIntegerEntries;

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

std::vector<GemmKernel> integer_gemm_kernels() {
  return join_targets(KILN_EACH_TARGET(kIntegerKernels));
}

}  // namespace kiln::cpu
#endif
