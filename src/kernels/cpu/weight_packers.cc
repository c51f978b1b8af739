#include "kernels/cpu/weight_packers.h"

#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

Extent extent(const Ints& pair) { return {pair.at(0), pair.at(1)}; }

void run(const PackMatrix& /*op*/, KernelCall& call) {
  const TensorView matrix = call.input(0);
  pack_matrix(matrix.dim(0), matrix.dim(1), matrix.as<float>(), {.row = matrix.dim(1)},
              call.output(0).as<float>());
}

void run(const PackFilter& op, KernelCall& call) {
  const ConvFilter filter = conv_filter(op.format);
  pack_filter(filter, conv_algorithm(op.format), call.input(0).as<float>(), oihw_strides(filter),
              call.output(0).as<float>());
}

}  // namespace

ConvFilter conv_filter(const FilterFormat& format) {
  return {format.input_channels, format.output_channels, format.groups,
          extent(format.size),   extent(format.strides), extent(format.dilations)};
}

ConvAlgorithm conv_algorithm(const FilterFormat& format) {
  if (!supports(format.algorithm, conv_filter(format))) {
    fail("convolution algorithm {} does not suit its filter", static_cast<int>(format.algorithm));
  }
  return format.algorithm;
}

const KernelList& packing_kernels() {
  static const KernelList all = {kernel<PackMatrix, run>(), kernel<PackFilter, run>()};
  return all;
}

}  // namespace kiln::cpu
