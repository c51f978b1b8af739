#include "kernels/cpu/nn/integer_arithmetic.h"

#include "kernels/cpu/nn/native_types.h"
#include "kernels/cpu/nn/parallel_loops.h"
#include "kernels/portable/scalar.h"

// The loops are plain enough for the compiler to vectorize, and wait on memory at any width.

namespace kiln::cpu {
namespace {

/// Each operand's step is 0 or 1.
using IntegerRow = void (*)(int64_t count, const void* a, int64_t a_step, const void* b,
                            int64_t b_step, void* y);

template <BinaryFn kFn, class T>
void integer_row(int64_t count, const void* left, int64_t a_step, const void* right, int64_t b_step,
                 void* result) {
  using Result = std::conditional_t<is_comparison(kFn), uint8_t, T>;
  const auto compute = [](T a, T b) -> Result {
    if constexpr (kFn == BinaryFn::kMax) return std::max(a, b);
    if constexpr (kFn == BinaryFn::kMin) return std::min(a, b);
    return static_cast<Result>(portable::apply<kFn, int64_t>(a, b));
  };
  const auto *a = static_cast<const T*>(left), *b = static_cast<const T*>(right);
  auto* y = static_cast<Result*>(result);
  if (b_step == 0) {
    std::transform(a, a + count, y, [&, scalar = *b](T x) { return compute(x, scalar); });
  } else if (a_step == 0) {
    std::transform(b, b + count, y, [&, scalar = *a](T x) { return compute(scalar, x); });
  } else {
    std::transform(a, a + count, b, y, compute);
  }
}

template <class T, BinaryFn... kFns>
IntegerRow row_among(BinaryFn fn) {
  IntegerRow found = nullptr;
  ((found = fn == kFns ? integer_row<kFns, T> : found), ...);
  return found;
}

template <class T>
IntegerRow integer_row_for(BinaryFn fn) {
  using enum BinaryFn;
  return row_among<T, kAdd, kSub, kMul, kDiv, kMax, kMin, kAnd, kOr, kXor, kEqual, kLess,
                   kLessEqual>(fn);
}

template <class T>
void select_elements(LoopNest loops, const uint8_t* condition, const T* a, const T* b, T* y,
                     Workspace& workspace) {
  const LoopNest::Loop row = loops.take_innermost();
  for_each_row_piece(loops, row, workspace, [&](const LoopNest::Offsets& at, int64_t count) {
    const LoopNest::Offsets steps = row.strides;
    const uint8_t* chosen = condition + at[1];
    const T *if_true = a + at[2], *if_false = b + at[3];
    T* out = y + at[0];
    for (int64_t i = 0; i < count; ++i) {
      // Masks, since a branch would be unpredictable.
      const auto mask = static_cast<T>(-static_cast<T>(chosen[i * steps[1]] != 0));
      out[i] = (if_true[i * steps[2]] & mask) | (if_false[i * steps[3]] & ~mask);
    }
  });
}

}  // namespace

bool has_integer_loop(BinaryFn fn) { return integer_row_for<int64_t>(fn) != nullptr; }

void integer_binary(BinaryFn fn, const TensorView& a, const TensorView& b, const TensorView& y,
                    Workspace& workspace) {
  IntegerRow compute = nullptr;
  with_common_integer(a.dtype, [&]<class T> { compute = integer_row_for<T>(fn); });
  LoopNest loops = portable::broadcast_loops(y.shape, a.shape, b.shape);
  const LoopNest::Loop row = loops.take_innermost();
  const auto size = static_cast<int64_t>(element_size(a.dtype));
  const auto result_size = static_cast<int64_t>(element_size(y.dtype));
  for_each_row_piece(loops, row, workspace, [&](const LoopNest::Offsets& at, int64_t count) {
    compute(count, a.as<std::byte>() + at[1] * size, row.strides[1],
            b.as<std::byte>() + at[2] * size, row.strides[2],
            y.as<std::byte>() + at[0] * result_size);
  });
}

void select(const TensorView& condition, const TensorView& a, const TensorView& b,
            const TensorView& y, Workspace& workspace) {
  const auto run = [&]<class T>(T) {
    select_elements(portable::broadcast_loops(y.shape, condition.shape, a.shape, b.shape),
                    condition.as<uint8_t>(), a.as<T>(), b.as<T>(), y.as<T>(), workspace);
  };
  switch (element_size(y.dtype)) {
    case 1: return run(uint8_t());
    case 4: return run(uint32_t());
    default: return run(uint64_t());
  }
}

}  // namespace kiln::cpu
