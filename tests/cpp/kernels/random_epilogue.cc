#include "kernels/random_epilogue.h"

#include <algorithm>

#include "common/op_defs/elementwise_program.h"

namespace kiln::cpu {
namespace {

/// Negation shows if it is applied twice, or before the clamp.
const ElementwiseProgram& negation() {
  static const ElementwiseProgram program = {.steps = {{static_cast<uint8_t>(UnaryFn::kNeg), 0}}};
  return program;
}

}  // namespace

RandomEpilogue::RandomEpilogue(int64_t rows, int64_t columns, Dice& dice)
    : rows_(rows),
      columns_(columns),
      stride_(columns + (dice.flip() ? 0 : 3)),
      before_(dice.floats(span_of(rows, columns, stride_))),
      bias_(dice.floats(columns)),
      residual_(dice.floats(span_of(rows, columns, columns + 1))) {
  if (dice.flip()) epilogue_.bias = bias_.data();
  if (dice.flip()) {
    in_place_ = dice.flip();
    epilogue_.residual = in_place_ ? before_.data() : residual_.data();
    epilogue_.residual_stride = in_place_ ? stride_ : columns + 1;
  }
  if (dice.flip()) epilogue_.lo = -0.5f;
  if (dice.flip()) epilogue_.hi = 0.75f;
  if (dice.flip()) epilogue_.post = &negation();
}

std::vector<double> RandomEpilogue::expected(std::span<const double> sums) const {
  std::vector<double> output(before_.begin(), before_.end());
  for (int64_t i = 0; i < rows_; ++i) {
    for (int64_t j = 0; j < columns_; ++j) {
      double y = sums[i * columns_ + j];
      if (epilogue_.bias) y += epilogue_.bias[j];
      if (epilogue_.residual) y += epilogue_.residual[i * epilogue_.residual_stride + j];
      y = std::clamp<double>(y, epilogue_.lo, epilogue_.hi);
      output[i * stride_ + j] = epilogue_.post ? -y : y;
    }
  }
  return output;
}

Epilogue RandomEpilogue::prepare(float* output) const {
  std::copy(before_.begin(), before_.end(), output);
  Epilogue epilogue = epilogue_;
  if (in_place_) epilogue.residual = output;
  return epilogue;
}

}  // namespace kiln::cpu
