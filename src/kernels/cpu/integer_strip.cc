#include "kernels/cpu/integer_strip.h"

#include <algorithm>

#include "base/integer.h"
#include "base/memory.h"
#include "kernels/cpu/addressing.h"
#include "kernels/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer_strip.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/integer_steps-inl.h"

// Unlike a float product, this one keeps its weights in registers and its sums in the L1 cache. A
// pass takes a few quads of weights down all the rows. It has arithmetic enough to hide the loads
// and stores of the sums, and one loop serves any number of rows.

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Vectors of columns in a pass. Their weights fill half of the registers.
constexpr int kPassVectors = kLanes == 16 ? 4 : kLanes == 1 ? 1 : 2;
constexpr int64_t kPassColumns = kPassVectors * kLanes;

/// Gives each pass of a strip something to fetch, a line or less for each row.
class Fetcher {
 public:
  explicit Fetcher(const IntegerStrip& strip)
      : streams_(strip.streams),
        weights_{reinterpret_cast<uintptr_t>(strip.upcoming.data()), 0},
        rows_(strip.rows) {
    if (strip.upcoming.empty()) {
      weights_.address = reinterpret_cast<uintptr_t>(strip.starts);
      return;
    }
    // Counted in passes of four quads.
    const int64_t passes = ceil_div(strip.columns, kPassColumns) * strip.a.segments *
                           ceil_div(strip.a.depth, 4 * kQuad);
    const int64_t turns = std::max<int64_t>(passes - std::ssize(streams_), 1) * rows_;
    weights_.step = std::min<int64_t>(ceil_div(std::ssize(strip.upcoming), turns), kAlignment);
  }

  template <int kQuads>
  HWY_INLINE LineStream next() {
    if (!streams_.empty()) {
      const LineStream stream = streams_.front();
      streams_ = streams_.subspan(1);
      return stream;
    }
    const LineStream stream = {weights_.address, (weights_.step * kQuads + 3) / 4};
    weights_.address += stream.step * rows_;
    return stream;
  }

 private:
  std::span<const LineStream> streams_;
  LineStream weights_;
  int64_t rows_;
};

/// A walk along `k`, for one pass's width of a strip.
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
  HWY_INLINE void pass(const uint8_t* const* table, int64_t k, Fetcher& fetcher) {
    Step steps[kVectors];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      steps[j].load(b + j * kLanes / kPanelWidth * panel_stride + j * kLanes % kPanelWidth * kQuad);
    }
    LineStream ahead = fetcher.next<Step::kQuads>();
    const int32_t* from = earlier;
    int32_t* to = sums;
    for (const uint8_t* const* end = table + rows; table != end; ++table) {
      const uint8_t* row = *table;
      advance(row, k);
      const auto factors = Step::read(row);
      prefetch_to_l2(nullptr, ahead.address);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        store_ints(steps[j].add(load_ints(from + j * kLanes), factors), to + j * kLanes);
      }
      ahead.address += ahead.step;
      advance(from, earlier_stride);
      advance(to, kSumColumns);
    }
    b += Step::kQuads * kQuad * kPanelWidth;
    earlier = sums;
    earlier_stride = kSumColumns;
  }
};

/// `ShortStep` takes `kDepthGrain` bytes, and `LongStep` as many or twice as many.
template <class LongStep, class ShortStep, int kVectors = kPassVectors>
void sum_columns(const IntegerStrip& strip, int64_t column, Fetcher& fetcher) {
  if constexpr (kVectors > 1) {
    if (strip.columns - column <= (kVectors - 1) * kLanes) {
      return sum_columns<LongStep, ShortStep, kVectors - 1>(strip, column, fetcher);
    }
  }
  constexpr int64_t kLongDepth = LongStep::kQuads * kQuad;
  const ByteRows a = strip.a;
  const int64_t depth = std::max(round_up(a.depth, kDepthGrain), kDepthGrain);
  Walk<kVectors> walk = {
      .b = strip.b + column / kPanelWidth * strip.panel_stride + column % kPanelWidth * kQuad,
      .panel_stride = strip.panel_stride,
      .rows = strip.rows,
      .sums = strip.sums + column,
      .earlier = strip.starts + column};
  for (int64_t segment = 0; segment < a.segments; ++segment) {
    const uint8_t* const* table = a.table + segment * a.stride;
    int64_t k = 0;
    for (; k + kLongDepth <= depth; k += kLongDepth) {
      walk.template pass<LongStep>(table, k, fetcher);
    }
    if constexpr (kLongDepth > kDepthGrain) {
      if (k < depth) walk.template pass<ShortStep>(table, k, fetcher);
    }
  }
}

auto choose_kernel([[maybe_unused]] int run) {
  static const bool has_dot = has_dot_step();
  if (has_dot) return &sum_columns<DotStep<4>, DotStep<2>>;
#ifdef KILN_X86
  if (run == 4) return &sum_columns<NarrowStep<4, 4>, NarrowStep<2, 2>>;
  if (run == 2) return &sum_columns<NarrowStep<2, 2>, NarrowStep<2, 2>>;
  if (run == 1) return &sum_columns<NarrowStep<2, 1>, NarrowStep<2, 1>>;
#endif
  return &sum_columns<WideStep, WideStep>;
}

}  // namespace

void target_sum_strip(const IntegerStrip& strip) {
  const auto kernel = choose_kernel(strip.run);
  Fetcher fetcher(strip);
  for (int64_t column = 0; column < strip.columns; column += kPassColumns) {
    kernel(strip, column, fetcher);
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void sum_strip(const IntegerStrip& strip) { KILN_DISPATCH(target_sum_strip)(strip); }

}  // namespace kiln::cpu
#endif
