#include "runtime/core/operation_count.h"

#include "common/op_defs/cpu/blocks.h"
#include "common/op_defs/cpu/float.h"
#include "common/op_defs/cpu/int8.h"
#include "common/op_defs/cpu/weight_only.h"
#include "common/op_defs/gpu/ops.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/window.h"

namespace kiln {
namespace {

/// Each overload gives an op's multiply-adds.
class MultiplyAdds {
 public:
  explicit MultiplyAdds(const KernelCall& call) : call_(call) {}

  double operator()(const MatMul&) const { return results() * call_.input(0).dim(-1); }
  double operator()(const PackedMatMul&) const { return (*this)(MatMul()); }
  double operator()(const WeightOnlyMatMul&) const { return (*this)(MatMul()); }
  double operator()(const PackedBlockMatMul&) const { return (*this)(MatMul()); }
  double operator()(const GpuBlockMatMul&) const { return (*this)(MatMul()); }
  double operator()(const PackedIntegerMatMul&) const { return (*this)(MatMul()); }
  double operator()(const StridedMatMul& op) const { return of_views(op.a); }
  double operator()(const GpuMatMul& op) const { return of_views(op.a); }

  double operator()(const Conv&) const {
    const TensorView filter = call_.input(1);
    return results() * filter.size_between(1, filter.rank());
  }
  double operator()(const PackedConv& op) const { return of_filter(op.format, op.shape); }
  double operator()(const PackedIntegerConv& op) const { return of_filter(op.format, op.shape); }
  double operator()(const ConvChain& op) const { return sum_of(op.stages); }
  double operator()(const ConvConcat& op) const { return sum_of(op.parts); }

  double operator()(const StridedAttention& op) const { return of_attention(op.views); }
  double operator()(const GpuAttention& op) const { return of_attention(op.views); }

  double operator()(const PackedLstm& op) const { return results() * 4 * op.hidden; }
  double operator()(const PackedGru& op) const { return results() * 3 * op.hidden; }

 private:
  double results() const { return static_cast<double>(call_.output(0).size); }
  double elements(const Dims& shape) const {
    return static_cast<double>(product(call_.sizes(shape)));
  }

  double of_views(const StridedView& left) const {
    return results() * call_.size(left.shape.back());
  }

  double of_filter(const FilterFormat& filter, const Dims& result) const {
    return elements(result) * product(filter.size) * filter.input_channels / filter.groups;
  }

  double of_attention(const std::vector<StridedView>& views) const {
    return (elements(views.at(0).shape) + results()) * call_.size(views.at(1).shape.at(2));
  }

  template <class Op>
  double sum_of(const std::vector<Op>& ops) const {
    double total = 0;
    for (const Op& op : ops) total += (*this)(op);
    return total;
  }

  const KernelCall& call_;
};

template <class... Ops>
double multiply_adds(const Instruction& instruction, const KernelCall& call) {
  const MultiplyAdds count(call);
  return (
      (instruction.kernel == Ops::kName ? count(from_attributes<Ops>(instruction.attributes)) : 0) +
      ...);
}

}  // namespace

double operation_count(const Instruction& instruction, const KernelCall& call) {
  return 2 * multiply_adds<MatMul, PackedMatMul, WeightOnlyMatMul, PackedBlockMatMul,
                           PackedIntegerMatMul, StridedMatMul, GpuMatMul, GpuBlockMatMul, Conv,
                           PackedConv, PackedIntegerConv, ConvChain, ConvConcat, StridedAttention,
                           GpuAttention, PackedLstm, PackedGru>(instruction, call);
}

}  // namespace kiln
