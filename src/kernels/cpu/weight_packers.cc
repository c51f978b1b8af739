#include "kernels/cpu/weight_packers.h"

#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

void run(const PackMatrix& op, KernelCall& call) {
  const TensorView matrix = call.input(0);
  const auto pack = op.in_bfloat16 ? pack_paired_matrix : pack_matrix;
  pack(matrix.dim(0), matrix.dim(1), matrix.as<float>(), {.row = matrix.dim(1)},
       call.output(0).as<float>());
}

void run(const PackFilter& op, KernelCall& call) {
  const ConvFilter filter = conv_filter(op.format);
  pack_filter(filter, running_algorithm(op.format), call.input(0).as<float>(), oihw_strides(filter),
              call.output(0).as<float>());
}

}  // namespace

Extent extent_of(IntsView sides) {
  if (sides.size() == 2) return {sides[0], sides[1]};
  if (sides.size() != 3) fail("a convolution cannot have {} spatial axes", sides.size());
  return {sides[1], sides[2], sides[0]};
}

ConvFilter conv_filter(const FilterFormat& format) {
  return {format.input_channels,  format.output_channels,    format.groups,
          extent_of(format.size), extent_of(format.strides), extent_of(format.dilations)};
}

ConvAlgorithm conv_algorithm(const FilterFormat& format) {
  if (!supports(format.algorithm, conv_filter(format))) {
    fail("convolution algorithm {} does not suit its filter", static_cast<int>(format.algorithm));
  }
  return format.algorithm;
}

ConvAlgorithm running_algorithm(const FilterFormat& format) {
  const ConvAlgorithm algorithm = conv_algorithm(format);
  const bool yields = format.bfloat16_from > 0 && bfloat16_speedup() >= format.bfloat16_from;
  return yields ? ConvAlgorithm::kDirectBfloat16 : algorithm;
}

struct PackingKernels {
  static constexpr std::array kEntries = {kernel<PackMatrix, run>(), kernel<PackFilter, run>()};
};

const KernelList& packing_kernels() {
  static const KernelList all = list_of<PackingKernels>();
  return all;
}

}  // namespace kiln::cpu
