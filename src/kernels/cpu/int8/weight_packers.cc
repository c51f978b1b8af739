#include "kernels/cpu/int8/weight_packers.h"

#include "common/op_defs/cpu/int8.h"
#include "kernels/cpu/int8/weights.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln::cpu {
namespace {

IntegerWeights weights_of(const KernelCall& call) {
  IntegerWeights weights{call.input(0).data, call.input(0).dtype == DType::kUint8};
  if (call.has_input(1)) {
    weights.zero_points = call.input(1).data;
    weights.zero_point_count = call.input(1).size;
  }
  return weights;
}

void run(const PackIntegerMatrix& /*op*/, KernelCall& call) {
  const TensorView matrix = call.input(0);
  pack_integer_matrix(matrix.dim(0), matrix.dim(1), weights_of(call), {.row = matrix.dim(1)},
                      call.output(0).as<std::byte>());
}

void run(const PackIntegerFilter& op, KernelCall& call) {
  const ConvFilter filter = conv_filter(op.format);
  pack_integer_filter(filter, weights_of(call), oihw_strides(filter),
                      call.output(0).as<std::byte>());
}

}  // namespace

struct IntegerPackingKernels {
  static constexpr std::array kEntries = {kernel<PackIntegerMatrix, run>(),
                                          kernel<PackIntegerFilter, run>()};
};

const KernelList& integer_packing_kernels() {
  static const KernelList all = list_of<IntegerPackingKernels>();
  return all;
}

}  // namespace kiln::cpu
