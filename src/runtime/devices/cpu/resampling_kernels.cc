#include "kernels/cpu/image/pool.h"
#include "kernels/cpu/image/resample.h"
#include "kernels/cpu/image/sampling.h"
#include "kernels/cpu/image/separable_pool.h"
#include "runtime/devices/cpu/image_geometry.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

/// Whether one pass over whole windows beats a pass along each axis. Measured on Zen 2.
bool suits_one_pass(const Pool& op, const TensorView& x) {
  constexpr int64_t kLeastChannels = 4, kCellsPerPass = 10;
  if (!is_tuned_pool(op) || x.dim(-1) < kLeastChannels) return false;
  const Window& window = op.window;
  return window.rank() == 1 ||
         product(window.size) < window.size[0] * window.strides[1] + window.size[1] + kCellsPerPass;
}

void run(const Pool& op, KernelCall& call) {
  const TensorView x = call.input(0);
  float* y = call.output(0).as<float>();
  if (suits_one_pass(op, x)) {
    return pool(describe_pool(op, call, image_size(x.shape)), x.as<float>(), y, call.workspace());
  }
  const int first = op.channels_last ? 1 : 2;
  const std::span axes(call.workspace().scratch<PoolAxis>(op.window.rank()), op.window.rank());
  for (int i = 0; i < op.window.rank(); ++i)
    axes[i] = describe_pool_axis(op, call, i, x.dim(first + i));
  pool_separably(x.size_between(0, first), axes, op.channels_last ? x.dim(-1) : 1, pool_kind(op),
                 x.as<float>(), y, call.workspace());
}

bool is_max_or_average(const Pool& op) { return op.fn != Pool::Fn::kSum; }

void run(const Resample& op, KernelCall& call) {
  const TensorView x = call.input(0);
  resample(around(x, op.axis, op.axis + 1),
           portable::resample_taps(op, portable::resampled_axis(op, call), call.workspace()),
           x.as<float>(), call.output(0).as<float>(), call.workspace());
}

bool stays_inside(const Resample& op) { return op.mapping != Resample::Mapping::kCrop; }

void run(const SamplePixels& op, KernelCall& call) {
  sample_points(op, call.input(0), call.input(1), call.output(0).as<float>(), call.workspace());
}

void run(const RoiAlign& op, KernelCall& call) {
  average_boxes(op, call.input(0), call.input(1).as<float>(), call.input(2),
                call.output(0).as<float>(), call.workspace());
}

}  // namespace

struct ResamplingKernels {
  static constexpr std::array kEntries = {
      kernel<Pool, run>(reads<DType::kFloat32, Pool, is_max_or_average>),
      kernel<Resample, run>(reads<DType::kFloat32, Resample, stays_inside>),
      kernel<SamplePixels, run>(kReadsFloats),
      kernel<RoiAlign, run>(kReadsFloats),
  };
};

KernelList resampling_kernels() { return list_of<ResamplingKernels>(); }

}  // namespace kiln::cpu
