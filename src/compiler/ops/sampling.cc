#include "compiler/ops/sampling.h"

#include "compiler/ir/type_rules.h"

namespace kiln {

Types infer(const Resample& op, TypeRules& rules) {
  KILN_ASSERT(op.axis >= 0);
  const bool crops = op.mapping == Resample::Mapping::kCrop;
  if (op.interpolation != Interpolation::kNearest) rules.require_float(0);
  if (crops) rules.require_real(0);
  for (int index = 1; index <= 3; ++index) {
    if (index == 1 ? !rules.has_input(1) : !crops) continue;
    rules.require_rank(index, 0);
    rules.require_dtype(index, DType::kFloat64);
  }
  rules.require_min_rank(0, op.axis + 1);
  rules.require_at_most(0, op.size, "the new size cannot be negative, but is {b}");
  Type result = rules.input(0);
  result.shape[op.axis] = op.size;
  return {result};
}

Types infer(const SamplePoints& /*op*/, TypeRules& rules) {
  // A cubic sample has 4 to the power of the rank taps.
  constexpr int kMaxSpatialRank = 8;
  rules.require_float(0);
  rules.require_same_dtype(0, 1);
  rules.require_min_rank(0, 3);
  rules.require_rank(1, 3);
  const Type& images = rules.input(0);
  const Type& points = rules.input(1);
  if (images.rank() - 2 > kMaxSpatialRank) {
    fail("{} has more than the limit of {} spatial axes", images.text(), kMaxSpatialRank);
  }
  rules.require_equal(images.dim(0), points.dim(0), "the batch sizes of the images and points");
  rules.require_equal(points.dim(2), images.rank() - 2, "a point's length and the spatial rank");
  return {{images.dtype, {images.dim(0), images.dim(1), points.dim(1)}}};
}

Types infer(const RoiPool& op, TypeRules& rules) {
  KILN_ASSERT(op.height > 0 && op.width > 0 && op.samples >= 0);
  rules.require_float(0);
  rules.require_rank(0, 4);
  rules.require_float(1);
  rules.require_rank(1, 2);
  rules.require_dtype(2, DType::kInt64);
  rules.require_rank(2, 1);
  const Type& boxes = rules.input(1);
  rules.require_equal(boxes.dim(1), 4, "a box's length and 4");
  rules.require_equal(boxes.dim(0), rules.input(2).dim(0), "the numbers of boxes and of indices");
  return {{rules.input(0).dtype, {boxes.dim(0), rules.input(0).dim(1), op.height, op.width}}};
}

}  // namespace kiln
