#include "common/op_defs/elementwise.h"
#include "common/op_defs/shape.h"
#include "kernels/cpu/nn/cast.h"
#include "kernels/cpu/nn/copy.h"
#include "kernels/interface/bound_view.h"
#include "kernels/portable/pad.h"
#include "kernels/portable/slice.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

/// Fills a part of `y` that has this shape and starts at element `first`.
void fill_from(const TensorView& y, int64_t first, IntsView shape, const void* source,
               IntsView strides, KernelCall& call) {
  copy_strided({shape, {row_major_strides(y.shape), strides}}, y.dtype,
               portable::element_at(y, first), source, call.workspace());
}

void run(const Slice& op, KernelCall& call) {
  const portable::SliceView view = portable::locate_slice(op, call);
  const TensorView y = call.output(0);
  fill_from(y, 0, y.shape, portable::element_at(call.input(0), view.first), view.strides, call);
}

void run(const Expand& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  fill_from(y, 0, y.shape, x.data, broadcast_strides(x.shape, y.rank()), call);
}

void run(const Transpose& op, KernelCall& call) {
  transpose(call.input(0), op.perm, call.output(0).data, call.workspace());
}

void run(const Concat& op, KernelCall& call) {
  const TensorView y = call.output(0);
  const int64_t step = y.size_between(op.axis + 1, y.rank());
  int64_t first = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    const TensorView part = call.input(i);
    fill_from(y, first, part.shape, part.data, row_major_strides(part.shape), call);
    first += part.dim(op.axis) * step;
  }
}

void run(const CopyViews& op, KernelCall& call) {
  const TensorView y = call.output(0);
  const int64_t step = y.size_between(op.axis + 1, y.rank());
  int64_t first = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    const BoundView part(op.views.at(i), call, i);
    fill_from(y, first, part.shape, part.first, part.strides, call);
    first += part.shape[op.axis] * step;
  }
}

void run(const Pad& op, KernelCall& call) {
  portable::pad(op, call,
                [&](const portable::LoopNest& loops, DType dtype, void* to, const void* from) {
                  copy_strided(loops, dtype, to, from, call.workspace());
                });
}

void run(const Cast& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  cast(x.dtype, x.data, y.dtype, y.data, y.size, call.workspace(), op.options);
}

bool casts_numbers(const KernelQuery& query) {
  return query.input(0) && is_real(*query.input(0)) &&
         is_real(from_attributes<Cast>(query.attributes).to);
}

}  // namespace

struct CopyKernels {
  static constexpr std::array kEntries = {kernel<Slice, run>(),
                                          kernel<Expand, run>(),
                                          kernel<Transpose, run>(),
                                          kernel<Concat, run>(),
                                          kernel<Pad, run>(),
                                          kernel<CopyViews, run>(),
                                          kernel<Cast, run>(casts_numbers)};
};

KernelList copy_kernels() { return list_of<CopyKernels>(); }

}  // namespace kiln::cpu
