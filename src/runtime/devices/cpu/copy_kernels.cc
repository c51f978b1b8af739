#include "common/op_defs/elementwise.h"
#include "common/op_defs/shape.h"
#include "kernels/cpu/nn/cast.h"
#include "kernels/cpu/nn/copy.h"
#include "kernels/portable/slice.h"
#include "kernels/portable/strided.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

void run(const Slice& op, KernelCall& call) {
  using portable::LoopNest;
  const TensorView y = call.output(0);
  const portable::SliceView view = portable::locate_slice(op, call);
  const float* x = call.input(0).as<float>() + view.first;
  LoopNest loops(y.shape, {row_major_strides(y.shape), view.strides});
  const LoopNest::Loop columns = loops.take_innermost();
  const LoopNest::Loop rows = loops.take_innermost();
  loops.for_each([&](const LoopNest::Offsets& at) {
    copy_matrix(rows.count, columns.count, x + at[1], {rows.strides[1], columns.strides[1]},
                y.as<float>() + at[0], rows.strides[0], call.workspace());
  });
}

void run(const Concat& op, KernelCall& call) {
  const TensorView y = call.output(0);
  const int64_t rows = y.size_between(0, op.axis);
  auto* corner = y.as<float>();
  for (int i = 0; i < call.input_count(); ++i) {
    const TensorView part = call.input(i);
    const int64_t width = part.size / rows;
    copy_matrix(rows, width, part.as<float>(), {width, 1}, corner, y.size / rows, call.workspace());
    corner += width;
  }
}

void run(const Cast& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  cast(x.dtype, x.data, y.dtype, y.data, y.size, call.workspace());
}

bool is_tuned_cast(const KernelQuery& query) {
  const std::optional<DType> from = query.input(0);
  return from && has_tuned_cast(*from, from_attributes<Cast>(query.attributes).to);
}

}  // namespace

KernelList copy_kernels() {
  return {kernel<Slice, run>(kReadsFloats), kernel<Concat, run>(kReadsFloats),
          kernel<Cast, run>(is_tuned_cast)};
}

}  // namespace kiln::cpu
