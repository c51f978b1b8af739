#include <numbers>

#include "common/op_defs/fourier.h"
#include "common/op_defs/shape.h"
#include "compiler/ops/constants.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"

namespace kiln {
namespace {

bool is_part_of_spectrum(Value x) {
  while (x.node().op().is_any<Reshape, Transpose, Slice, Gather>()) x = x.node().input(0);
  return x.node().op().as<Dft>() != nullptr;
}

/// ONNX has no atan2, so PyTorch exports atan(y / x), and half a turn more or less where x < 0.
/// That is NaN at the origin, where atan2 is 0. Speech models take the phase of a spectrum so, and
/// work elsewhere only because rounding errors keep its empty bins off the origin.
///
/// On the negative real axis the export gives -pi, and atan2 +pi. A spectrum's first bin lies there
/// exactly. ONNX Runtime's rounding errors lift it just above, so it agrees with PyTorch on +pi.
std::optional<Value> recognize_atan2(Match<Select> match) {
  const Value is_left = match.input(0), turned = match.input(1), angle = match.input(2);
  const Value slope = match_unary(angle, UnaryFn::kAtan);
  const auto point = slope ? match_binary(slope, BinaryFn::kDiv) : std::nullopt;
  if (!point) return std::nullopt;
  const auto [y, x] = *point;
  const auto test = match_with_scalar(is_left, BinaryFn::kLess);
  const auto halves = turned.match<Select>();
  const auto upper = halves ? match_with_scalar(halves->input(1), BinaryFn::kAdd) : std::nullopt;
  if (!test || test->x != x || test->scalar != 0 || !upper || upper->x != angle ||
      !is_close(upper->scalar, std::numbers::pi)) {
    return std::nullopt;
  }
  const Value is_origin =
      binary(BinaryFn::kAnd, binary(BinaryFn::kEqual, x, 0), binary(BinaryFn::kEqual, y, 0));
  const Value left = is_part_of_spectrum(y)
                         ? select(binary(BinaryFn::kEqual, y, 0), halves->input(1), turned)
                         : turned;
  return select(is_left, left, select(is_origin, scalar_like(angle, 0), angle));
}

}  // namespace

Rules angle_rules() { return {recognize_atan2}; }

}  // namespace kiln
