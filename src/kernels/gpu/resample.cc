#include <algorithm>

#include "common/base/convert.h"
#include "common/op_defs/sampling.h"
#include "kernels/gpu/plan.h"
#include "kernels/portable/resample_taps.h"

// Kernels that read an image between its pixels.

namespace kiln::gpu {
namespace {

/// The rows that one result along the axis reads, and where its weights begin. The host computes
/// them, since they need float64.
KILN_GPU_STRUCT(RowTaps, int first; int count; int weights;);
KILN_GPU_STRUCT(FillBits, i64 value;);

// x is [outer, length, inner], and y [outer, size, inner].
constexpr std::string_view kResample = R"(
KERNEL(resample)(BUFFER(x), BUFFER(y), BUFFER(taps), BUFFER(weights), int type, int bytes, int count,
                 int length, int size, int inner, int blends, FillBits fill) {
  INPUT(char, x); OUTPUT(char, y); INPUT(RowTaps, taps); INPUT(float, weights);
  if (ELEMENT >= count) return;
  const RowTaps own = taps[ELEMENT / inner % size];
  const int first = (ELEMENT / inner / size * length + own.first) * inner + ELEMENT % inner;
  if (own.first < 0 || !blends) {
    store_bits(y, ELEMENT, bytes, own.first < 0 ? (u64)fill.value : load_bits(x, first, bytes));
    return;
  }
  float sum = 0.0f;
  for (int i = 0; i < own.count; ++i) sum += weights[own.weights + i] * load_float(x, first + i * inner, type);
  store_float(y, ELEMENT, type, sum);
}
)";

void resample(const GpuResample& op, const KernelCall& call, Queue& queue) {
  const Resample& how = op.resample;
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const portable::ResampledAxis axis{x.dim(how.axis), y.dim(how.axis),
                                     op.has_scale ? std::optional(op.scale) : std::nullopt,
                                     op.crop_start, op.crop_end};
  std::vector<RowTaps> taps;
  std::vector<float> weights;
  for (const portable::Taps<float>& each : portable::resample_taps(how, axis, call.workspace())) {
    taps.push_back({to_int32(each.first), to_int32(each.count), to_int32(std::ssize(weights))});
    weights.insert(weights.end(), each.weights, each.weights + each.count);
  }
  FillBits fill = {};
  if (how.mapping == Resample::Mapping::kCrop)
    convert_elements(DType::kFloat32, &how.fill, y.dtype, &fill.value, 1);
  queue.launch(queue.groups_for(y.size),
               {x, y, queue.upload(std::as_bytes(std::span(taps))),
                queue.upload(std::as_bytes(std::span(weights))), y.dtype, element_size(y.dtype),
                y.size, axis.length, axis.size, x.size_between(how.axis + 1, x.rank()),
                how.interpolation != Interpolation::kNearest, fill});
}

Plan plan(const GpuResample& op, DType /*dtype*/) {
  return {{Source("resample", {any_type_access(), bit_access(), RowTaps::kSource, FillBits::kSource,
                               kResample})},
          [op](KernelCall& call, Queue& queue) { resample(op, call, queue); }};
}

constexpr std::string_view kSamplePoints = R"(
// The pixel that an index reads, or a negative number for a zero.
FUNCTION int resolve_border(int border, i64 index, int length) {
  if (index >= 0 && index < length) return (int)index;
  if (border == ZEROS || length == 0) return -1;
  if (border == CLAMP || length == 1) return index < 0 ? 0 : length - 1;
  const i64 period = 2 * (i64)(border == MIRROR_AT_EDGE ? length : length - 1);
  const i64 phase = (index % period + period) % period;
  return (int)(phase < length ? phase : period - phase - (border == MIRROR_AT_EDGE));
}

// Of a linear filter if it has two taps, or of Keys's cubic one if it has four.
FUNCTION float filter_weight(int taps, float distance) {
  const float a = -0.75f;
  const float d = fabs(distance);
  if (taps < 4) return 1.0f - d;
  return d <= 1.0f ? (d - 1.0f) * (((a + 2.0f) * d - 1.0f) * d - 1.0f)
                   : a * (d - 1.0f) * (d - 2.0f) * (d - 2.0f);
}

// `sizes` has the image's last axis first, as a point has. `taps` is the number along each axis.
KERNEL(sample_points)(BUFFER(x), BUFFER(points), BUFFER(y), int count, int channels, int per_image,
                      int pixels, int rank, Axes sizes, int taps, int all_taps, int border) {
  INPUT(stored, x); INPUT(stored, points); OUTPUT(stored, y);
  if (ELEMENT >= count) return;
  const int plane = ELEMENT / per_image;
  const int point = (plane / channels * per_image + ELEMENT % per_image) * rank;
  float sum = 0.0f;
  for (int tap = 0; tap < all_taps; ++tap) {
    float weight = 1.0f;
    int offset = plane * pixels;
    for (int axis = 0, rest = tap, stride = 1; axis < rank; ++axis, rest /= taps) {
      // This brings any coordinate, NaN included, to where it can become an integer.
      const float given = load(points, point + axis);
      const float bounded = given > -LIMIT ? fmin(given, LIMIT) : -LIMIT;
      const float at = taps == 1 ? rint(bounded) : bounded;
      const int step = rest % taps - (taps == 4);
      const int pixel = resolve_border(border, (i64)floor(at) + step, sizes.at[axis]);
      weight *= pixel < 0 ? 0.0f : filter_weight(taps, at - floor(at) - step);
      offset += max(pixel, 0) * stride;
      stride *= sizes.at[axis];
    }
    // A tap of no weight must not spread an infinity or a NaN.
    if (weight != 0.0f) sum += weight * load(x, offset);
  }
  store(y, ELEMENT, sum);
}
)";

void sample_points(const SamplePoints& op, const KernelCall& call, Queue& queue) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const IntsView sizes = x.shape.subspan(2);
  const int shift = static_cast<int>(op.interpolation);
  static_assert(static_cast<int>(Interpolation::kCubic) == 2);
  queue.launch(
      queue.groups_for(y.size),
      {x, call.input(1), y, y.size, y.dim(1), y.dim(2), product(sizes), sizes.size(),
       innermost_first(sizes), 1 << shift, int64_t{1} << (shift * sizes.size()), op.border});
}

Plan plan(const SamplePoints& op, DType dtype) {
  using enum SamplePoints::Border;
  const Source source(
      "sample_points",
      {storage(dtype), fmt::format("#define LIMIT {}.0f\n", kMaxSize), define("ZEROS", kZeros),
       define("CLAMP", kClamp), define("MIRROR_AT_EDGE", kMirrorAtEdge), kSamplePoints});
  return {{source}, [op](KernelCall& call, Queue& queue) { sample_points(op, call, queue); }};
}

}  // namespace

PlanList resample_plans() {
  return {plan_entry<GpuResample, plan>(), plan_entry<SamplePoints, plan>()};
}

}  // namespace kiln::gpu
