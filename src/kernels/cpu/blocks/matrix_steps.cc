#include "kernels/cpu/blocks/matrix_steps.h"

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocks/matrix_steps.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/blocks/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

void unpack_lines(const uint8_t* lines, uint8_t* bytes) {
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const Levels levels = load_levels<4>(lines + lane * kQuad);
    HWY_UNROLL(8)
    for (int q = 0; q < kBlockQuads; ++q)
      hn::StoreU(levels[q], IntTag(), reinterpret_cast<int32_t*>(bytes) + q * kPanelWidth + lane);
  }
}

void add_scaled(const BlockPacking& packing, const uint8_t* block, const RoundedBlock* a,
                int64_t rows, const int32_t* products, float* sums) {
  const bool has_zero_points = packing.has_zero_points;
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const Floats scales = load_scales(block, packing.has_half_scales, lane);
    const Ints zero_points = has_zero_points
                                 ? load_bytes(block + BlockLayout(packing, 0).zero_points + lane)
                                 : hn::Zero(IntTag());
    for (int64_t row = 0, i = lane; row < rows; ++row, i += kPanelWidth) {
      const Ints start = has_zero_points ? zero_point_term<true>(zero_points, a[row].negated_sum)
                                         : zero_point_term<false>(zero_points, a[row].negated_sum);
      const Floats product = to_floats(hn::Add(start, hn::LoadU(IntTag(), products + i)));
      store(hn::MulAdd(product, hn::Mul(scales, splat(a[row].scale)), load(sums + i)), sums + i);
    }
  }
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void unpack_nibbles(const uint8_t* lines, uint8_t* bytes) {
  KILN_DISPATCH(unpack_lines)(lines, bytes);
}

void add_scaled_products(const BlockPacking& packing, const uint8_t* block, const RoundedBlock* a,
                         int64_t rows, const int32_t* products, float* sums) {
  KILN_DISPATCH(add_scaled)(packing, block, a, rows, products, sums);
}

}  // namespace kiln::cpu
#endif
