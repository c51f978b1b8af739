#include "kernels/cpu/distance/distance.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

RowPairs row_pairs(Metric metric, const TensorView& a, const TensorView& b) {
  return {metric, a.dim(0), b.dim(0), a.dim(1), a.as<float>(), b.as<float>()};
}

void run(const Distance& op, KernelCall& call) {
  distances(row_pairs(op.metric, call.input(0), call.input(1)), call.output(0).as<float>(),
            call.workspace());
}

void run(const DistanceGrad& op, KernelCall& call) {
  const float* d = op.metric == Metric::kL2 ? call.input(3).as<float>() : nullptr;
  distance_gradients(
      row_pairs(op.metric, call.input(1), call.input(2)),
      {call.input(0).as<float>(), d, call.output(0).as<float>(), call.output(1).as<float>()},
      call.workspace());
}

}  // namespace

struct DistanceKernels {
  static constexpr std::array kEntries = {kernel<Distance, run>(kReadsFloats),
                                          kernel<DistanceGrad, run>(kReadsFloats)};
};

KernelList distance_kernels() { return list_of<DistanceKernels>(); }

}  // namespace kiln::cpu
