#include "ops/integer_linear.h"

#include <algorithm>
#include <cstdlib>

#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/shape.h"
#include "ops/window.h"

namespace kiln {
namespace {

constexpr int64_t kLargestDifference = 255;
/// The largest sum of absolute weights whose products with any bytes add up exactly in float32.
constexpr int64_t kWeightBudget = (int64_t{1} << 24) / kLargestDifference;
/// With more pieces than this, the graph would grow by more than the speed is worth.
constexpr int64_t kMaxPieces = 64;

void check(const ShiftedBytes& operand) {
  const DType dtype = operand.values.dtype();
  if (dtype != DType::kInt8 && dtype != DType::kUint8) {
    fail("the operands must be int8 or uint8, but one is {}", dtype_name(dtype));
  }
  if (operand.zero_point && operand.zero_point.dtype() != dtype) {
    fail("a {} operand has a {} zero point", dtype_name(dtype),
         dtype_name(operand.zero_point.dtype()));
  }
}

/// How weights lie in memory. Each output sums over `depth` steps of `taps` adjacent weights.
struct WeightLayout {
  int64_t outputs;
  int64_t output_stride;
  int64_t depth;
  int64_t depth_stride;
  int64_t taps;
};

/// Where pieces of the summed axis must end, whatever the weights. Empty if no cuts will do.
Ints worst_case_ends(int64_t depth, int64_t taps) {
  const int64_t length = kWeightBudget / kLargestDifference / std::max<int64_t>(taps, 1);
  if (depth > length * kMaxPieces) return {};
  Ints ends;
  for (int64_t end = length; end < depth; end += length) ends.push_back(end);
  ends.push_back(depth);
  return ends;
}

/// The same, with longer pieces if the weights are known. The zero point varies only by output.
Ints piece_ends(const ShiftedBytes& weights, const WeightLayout& layout) {
  const Tensor* values = weights.values.constant();
  const Tensor* zero_point = weights.zero_point ? weights.zero_point.constant() : nullptr;
  if (!values || values->size() == 0 || (weights.zero_point && !zero_point)) {
    return worst_case_ends(layout.depth, layout.taps);
  }
  const auto bytes = to_vector<int32_t>(*values);
  auto zeros = zero_point ? to_vector<int32_t>(*zero_point) : std::vector<int32_t>{0};
  if (zeros.size() == 1) zeros.resize(layout.outputs, int32_t{zeros[0]});
  if (std::ssize(zeros) != layout.outputs) return worst_case_ends(layout.depth, layout.taps);

  Ints ends;
  Ints totals(layout.outputs);
  Ints step(layout.outputs);
  for (int64_t k = 0; k < layout.depth; ++k) {
    bool fits = true;
    for (int64_t output = 0; output < layout.outputs; ++output) {
      const int32_t* taps = &bytes[output * layout.output_stride + k * layout.depth_stride];
      step[output] = 0;
      for (int64_t i = 0; i < layout.taps; ++i) step[output] += std::abs(taps[i] - zeros[output]);
      if (step[output] > kWeightBudget) return {};
      totals[output] += step[output];
      fits &= totals[output] <= kWeightBudget;
    }
    if (fits) continue;
    ends.push_back(k);
    totals = step;
  }
  ends.push_back(layout.depth);
  return std::ssize(ends) <= kMaxPieces ? ends : Ints();
}

Ints matmul_piece_ends(const ShiftedBytes& b) {
  const std::optional<int64_t> depth = b.values.dim(b.values.rank() == 1 ? 0 : -2).constant();
  if (!depth) return {};
  const bool varies_by_column = !b.zero_point || b.zero_point.rank() <= 1;
  if (b.values.rank() != 2 || !b.values.constant() || !varies_by_column) {
    return worst_case_ends(*depth, 1);
  }
  const int64_t columns = *b.values.dim(1).constant();
  return piece_ends(b, {columns, 1, *depth, columns, 1});
}

/// Adds up `product(begin, count)` of each piece, as int32.
Value sum_pieces(const Ints& ends, FunctionRef<Value(int64_t, int64_t)> product) {
  Value total;
  int64_t begin = 0;
  for (const int64_t end : ends) {
    const Value piece = cast(product(begin, end - begin), DType::kInt32);
    total = total ? total + piece : piece;
    begin = end;
  }
  return total;
}

/// A float convolution that only multiplies and adds. A backend may run a dense 3x3 window with
/// Winograd's method, which is inexact, so that goes one row of the window at a time.
Value exact_conv(const Conv& op, Value x, Value filter) {
  const Window& window = op.window;
  if (window.size != Ints{3, 3} || window.strides != Ints{1, 1} ||
      provably_at_most(filter.dim(1), 7)) {
    return conv(op, x, filter);
  }
  const Value padded = pad(x, {0, 0, window.pads_before[0], 0}, {0, 0, window.pads_after[0], 0});
  const Dim dilation = window.dilations[0];
  x.graph().require(Relation::kAtMost, dilation * 2, padded.dim(2),
                    "the window's reach and the padded height");
  Conv row_op = op;
  row_op.window.size[0] = row_op.window.dilations[0] = 1;
  row_op.window.pads_before[0] = row_op.window.pads_after[0] = 0;
  Value total;
  for (int64_t row = 0; row < 3; ++row) {
    const Value rows = slice(padded, 2, dilation * row, padded.dim(2) - dilation * 2);
    const Value part = conv(row_op, rows, slice(filter, 2, row, 1));
    total = total ? total + part : part;
  }
  return total;
}

}  // namespace

Value ShiftedBytes::difference(DType dtype) const {
  const Value wide = cast(values, dtype);
  if (!zero_point) return wide;
  if (zero_point.rank() > values.rank()) {
    fail("the zero point {} does not suit {}", zero_point.type().text(), values.type().text());
  }
  for (int axis = -zero_point.rank(); axis < 0; ++axis) {
    values.graph().require(Relation::kBroadcastsTo, zero_point.dim(axis), values.dim(axis),
                           "the sizes of the zero point and its tensor");
  }
  return wide - cast(zero_point, dtype);
}

Value integer_matmul(const ShiftedBytes& a, const ShiftedBytes& b) {
  check(a), check(b);
  const Ints ends = matmul_piece_ends(b);
  if (ends.empty()) return matmul(a.difference(DType::kInt32), b.difference(DType::kInt32));

  const Value left = a.difference(DType::kFloat32);
  const Value right = b.difference(DType::kFloat32);
  left.graph().require(Relation::kEqual, left.dim(-1), ends.back(), "the inner sizes");
  return sum_pieces(ends, [&](int64_t begin, int64_t count) {
    return matmul(slice(left, -1, begin, count),
                  slice(right, right.rank() == 1 ? 0 : -2, begin, count));
  });
}

Value integer_conv(const Conv& op, const ShiftedBytes& x, const ShiftedBytes& filter) {
  KILN_ASSERT(!op.channels_last);
  check(x), check(filter);
  Ints ends;
  if (const std::optional<Ints> shape = to_ints(filter.values.shape())) {
    const int64_t taps = product(op.window.size);
    ends = piece_ends(filter, {shape->at(0), shape->at(1) * taps, shape->at(1), taps, taps});
  }
  if (ends.empty() || (ends.size() > 1 && op.groups > 1)) {
    return conv(op, x.difference(DType::kInt32), filter.difference(DType::kInt32));
  }

  const Value image = x.difference(DType::kFloat32);
  const Value weights = filter.difference(DType::kFloat32);
  if (ends.size() == 1) return cast(exact_conv(op, image, weights), DType::kInt32);
  image.graph().require(Relation::kEqual, image.dim(1), ends.back(),
                        "the channels of the input and the filter");
  return sum_pieces(ends, [&](int64_t begin, int64_t count) {
    return exact_conv(op, slice(image, 1, begin, count), slice(weights, 1, begin, count));
  });
}

}  // namespace kiln
