// Reductions along a line or down the columns of a matrix. Long ones are split in halves, so that
// the rounding error of a sum grows with the logarithm of its length.

#if defined(KILN_FOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_FOLD_INL_H
#undef KILN_FOLD_INL_H
#else
#define KILN_FOLD_INL_H
#endif

#include <cmath>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

struct SumFold {
  static constexpr float kIdentity = 0;
  static HWY_INLINE Floats combine(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE float across_lanes(Floats v) { return sum_of_lanes(v); }
};

/// Propagates NaN.
template <bool kGreatest>
struct ExtremeFold {
  static constexpr float kIdentity = kGreatest ? -kInfinity : kInfinity;
  static HWY_INLINE Floats combine(Floats a, Floats b) {
    return kGreatest ? maximum(a, b) : minimum(a, b);
  }
  static HWY_INLINE float across_lanes(Floats v) {
    if (!hn::AllTrue(FloatTag(), hn::Eq(v, v))) return std::numeric_limits<float>::quiet_NaN();
    return kGreatest ? max_of_lanes(v) : -max_of_lanes(hn::Neg(v));
  }
};
using MaxFold = ExtremeFold<true>;
using MinFold = ExtremeFold<false>;

namespace fold_detail {

/// The most terms that are folded without splitting.
inline constexpr int64_t kLeaf = 128;

/// Folds `term(i)` over [begin, end), in four chains to hide the latency.
template <class Fold, class Term>
HWY_INLINE Floats fold_leaf(int64_t begin, int64_t end, const Term& term) {
  Floats a = splat(Fold::kIdentity), b = a, c = a, d = a;
  for (; begin + 4 <= end; begin += 4) {
    a = Fold::combine(a, term(begin));
    b = Fold::combine(b, term(begin + 1));
    c = Fold::combine(c, term(begin + 2));
    d = Fold::combine(d, term(begin + 3));
  }
  a = Fold::combine(Fold::combine(a, b), Fold::combine(c, d));
  HWY_UNROLL(1)
  for (; begin < end; ++begin) a = Fold::combine(a, term(begin));
  return a;
}

template <class Fold, class Term>
HWY_NOINLINE Floats fold_tree(int64_t begin, int64_t end, Term term) {
  if (end - begin <= kLeaf) return fold_leaf<Fold>(begin, end, term);
  const int64_t middle = (begin + end) / 2;
  const Floats first = fold_tree<Fold>(begin, middle, term);
  return Fold::combine(first, fold_tree<Fold>(middle, end, term));
}

}  // namespace fold_detail

/// Folds `count` terms. `term(index, part)` is called once for each vector of them, as by
/// `for_each_vector`.
template <class Fold, class Term>
HWY_INLINE float fold_line(int64_t count, const Term& term) {
  using namespace fold_detail;
  const auto whole = [=](int64_t i) KILN_SIMD_LAMBDA { return term(i * kLanes, WholeVector()); };
  const int64_t vectors = count / kLanes;
  Floats total =
      vectors <= kLeaf ? fold_leaf<Fold>(0, vectors, whole) : fold_tree<Fold>(0, vectors, whole);
  if (const PartialVector tail = {count % kLanes}; tail.count != 0) {
    total = Fold::combine(total, tail.pad(term(vectors * kLanes, tail), splat(Fold::kIdentity)));
  }
  return Fold::across_lanes(total);
}

/// Folds `term(row, column, part)` over the rows [begin, end), for at most `AxisStrip::kMaxColumns`
/// columns. It writes whole vectors to `totals`.
template <class Fold, class Term>
HWY_NOINLINE void fold_columns(int64_t begin, int64_t end, int64_t columns, float* totals,
                               Term term) {
  if (end - begin <= fold_detail::kLeaf) {
    return for_each_vector(columns, [&](int64_t column, auto part) KILN_SIMD_LAMBDA {
      const auto in_row = [&](int64_t row) KILN_SIMD_LAMBDA { return term(row, column, part); };
      store(fold_detail::fold_leaf<Fold>(begin, end, in_row), totals + column);
    });
  }
  const int64_t middle = (begin + end) / 2;
  HWY_ALIGN float second[AxisStrip::kMaxColumns];
  fold_columns<Fold>(begin, middle, columns, totals, term);
  fold_columns<Fold>(middle, end, columns, second, term);
  for (int64_t i = 0; i < columns; i += kLanes) {
    store(Fold::combine(load(totals + i), load(second + i)), totals + i);
  }
}

/// The terms of a line, unchanged.
struct LineElements {
  const float* x;
  HWY_INLINE Floats operator()(int64_t i, auto part) const { return part.load(x + i); }
};

/// The terms of a matrix, unchanged.
struct MatrixElements {
  const float* x;
  int64_t stride;
  HWY_INLINE Floats operator()(int64_t row, int64_t column, auto part) const {
    return part.load(x + row * stride + column);
  }
};

// A norm magnifies the rounding of a mean without bound as the values' spread nears zero, so the
// mean of equal values must be exact. Where a mean is all but equal to the first value, these add
// the mean of what is left over.

inline constexpr float kNearlyEqual = 1e-5f;

HWY_INLINE float mean_of_line(const float* x, int64_t count) {
  const float mean = fold_line<SumFold>(count, LineElements{x}) / count;
  if (count == 0 || mean == x[0] || !(std::abs(mean - x[0]) < kNearlyEqual * std::abs(x[0])))
    return mean;
  const auto deviation = [=](int64_t i, auto part)
                             KILN_SIMD_LAMBDA { return hn::Sub(part.load(x + i), splat(mean)); };
  return mean + fold_line<SumFold>(count, deviation) / count;
}

/// As `fold_columns`, it writes whole vectors.
HWY_INLINE void means_of_columns(MatrixElements elements, int64_t rows, int64_t columns,
                                 float* means) {
  const auto is_nearly_first = [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats first = elements(0, i, part), mean = load(means + i);
    const Floats bound = hn::Mul(hn::Abs(first), splat(kNearlyEqual));
    return hn::And(hn::Ne(mean, first), hn::Lt(hn::Abs(hn::Sub(mean, first)), bound));
  };
  fold_columns<SumFold>(0, rows, columns, means, elements);
  bool refines = false;
  for_each_vector(columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    store(hn::Div(load(means + i), splat(rows)), means + i);
    refines |= rows > 0 && !hn::AllFalse(FloatTag(), is_nearly_first(i, part));
  });
  if (!refines) return;

  HWY_ALIGN float rests[AxisStrip::kMaxColumns];
  fold_columns<SumFold>(0, rows, columns, rests,
                        [=](int64_t row, int64_t i, auto part) KILN_SIMD_LAMBDA {
                          return hn::Sub(elements(row, i, part), load(means + i));
                        });
  for_each_vector(columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats rest = hn::IfThenElseZero(is_nearly_first(i, part), load(rests + i));
    store(hn::Add(load(means + i), hn::Div(rest, splat(rows))), means + i);
  });
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
