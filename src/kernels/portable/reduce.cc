#include "common/op_defs/reduce.h"

#include <algorithm>

#include "kernels/portable/numeric.h"
#include "kernels/portable/scalar.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {
namespace {

/// Floats accumulate in double.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

/// The result of reducing no elements of `dtype`.
template <class T>
T identity(Reduce::Fn fn, DType dtype) {
  if (fn != Reduce::Fn::kMax && fn != Reduce::Fn::kMin) return fn == Reduce::Fn::kProduct ? 1 : 0;
  if constexpr (std::is_floating_point_v<T>) {
    return fn == Reduce::Fn::kMax ? -HUGE_VAL : HUGE_VAL;
  } else {
    return fn == Reduce::Fn::kMax ? integer_limits(dtype).min : integer_limits(dtype).max;
  }
}

/// Tensor 0 of `loops` is `x`, and tensor 1 is `totals`.
template <BinaryFn fn, class T>
void accumulate(LoopNest loops, PieceReader<T>& x, Total<T>* totals) {
  const LoopNest::Loop row = loops.take_innermost();
  loops.for_each([&](const LoopNest::Offsets& at) {
    for (int64_t done = 0; done < row.count; done += PieceReader<T>::kMaxPiece) {
      const int64_t count = std::min(row.count - done, PieceReader<T>::kMaxPiece);
      const T* in = x.read(at[0] + done, count);
      Total<T>* out = totals + at[1] + done * row.strides[1];
      if (row.strides[1] == 0) {
        Total<T> total = *out;
        for (int64_t i = 0; i < count; ++i) total = apply<fn, Total<T>>(total, in[i]);
        *out = total;
      } else {
        for (int64_t i = 0; i < count; ++i) out[i] = apply<fn, Total<T>>(out[i], in[i]);
      }
    }
  });
}

void reduce(const Reduce& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const LoopNest loops = broadcast_loops(x.shape, y.shape, {});
  with_arithmetic_type(x.dtype, [&]<class T> {
    PieceReader<T> in(x);
    const WriteAs<Total<T>> totals(y, call);
    std::fill_n(totals.data(), y.size, identity<Total<T>>(op.fn, x.dtype));
    switch (op.fn) {
      case Reduce::Fn::kProduct: return accumulate<BinaryFn::kMul>(loops, in, totals.data());
      case Reduce::Fn::kMax: return accumulate<BinaryFn::kMax>(loops, in, totals.data());
      case Reduce::Fn::kMin: return accumulate<BinaryFn::kMin>(loops, in, totals.data());
      default: accumulate<BinaryFn::kAdd>(loops, in, totals.data());
    }
    if (op.fn != Reduce::Fn::kMean) return;
    const int64_t count = x.size / y.size;
    for (int64_t i = 0; i < y.size; ++i) {
      totals[i] = apply<BinaryFn::kDiv, Total<T>>(totals[i], count);
    }
  });
}

}  // namespace

struct ReduceKernels {
  static constexpr std::array kEntries = {kernel<Reduce, reduce>()};
};

KernelList reduce_kernels() { return list_of<ReduceKernels>(); }

}  // namespace kiln::portable
