#include <algorithm>

#include "kernels/gpu/plan.h"
#include "kernels/gpu/tiles.h"

namespace kiln::gpu {
namespace {

/// One of q, k, v and the mask, in elements.
KILN_GPU_STRUCT(HeadStrides, int batch; int head; int row; int column;);

// A work-group takes a tile of one head's results: queries by columns of v. For each tile of keys
// it computes the scores as one tiled matmul and adds the weighted values as a second, rescaling
// its sums as the largest score grows. So the scores never reach the device's memory.
constexpr std::string_view kAttention = R"(
// The SIDE threads that share a query exchange one value each through a strip.
#define SHARE(thread, r) left[(thread) * PITCH + ROW(r)]

KERNEL(attention)(BUFFER(q), HeadStrides qs, BUFFER(k), HeadStrides ks, BUFFER(v), HeadStrides vs,
                  BUFFER(mask), HeadStrides ms, BUFFER(y), int heads, int heads_per_key,
                  int queries, int keys, int depth, int width, float scale, int causal_offset,
                  int zero_masked_rows, float hiding_mask, float hidden_scale) {
  INPUT(stored, q); INPUT(stored, k); INPUT(stored, v); INPUT(stored, mask); OUTPUT(stored, y);
  SHARED float left[SIDE * PITCH];
  SHARED float right[SIDE * PITCH];
  // By key and then by query, which makes SIDE keys of them a strip.
  SHARED float weights[TILE * PITCH];

  const Tile tile = find_tile(queries, width);
  const int batch = tile.matrix / heads;
  const int head = tile.matrix % heads;
  q += batch * qs.batch + head * qs.head;
  k += batch * ks.batch + head / heads_per_key * ks.head;
  v += batch * vs.batch + head / heads_per_key * vs.head;
  mask += batch * ms.batch + head * ms.head;
  const Operand query_rows = {queries, qs.row, qs.column};
  const Operand key_rows = {keys, ks.row, ks.column};
  const Operand value_columns = {width, vs.column, vs.row};
  const int visible_keys = (int)min((i64)keys, (i64)tile.row + TILE + causal_offset);

  // For each query: the largest score so far, and the sum of this thread's own weights.
  float peaks[SPAN];
  float totals[SPAN];
  UNROLL for (int r = 0; r < SPAN; ++r) peaks[r] = -INFINITY, totals[r] = 0.0f;
  float sums[SPAN][SPAN];
  FOR_EACH_RESULT(r, c) sums[r][c] = 0.0f;

  int first_key = 0;
  do {
    float scores[SPAN][SPAN];
    FOR_EACH_RESULT(r, c) scores[r][c] = 0.0f;
    FOR_EACH_STRIP(first, depth) {
      stage(left, q, query_rows, tile.row, first, depth);
      stage(right, k, key_rows, first_key, first, depth);
      SYNC();
      multiply_strips(left, right, scores);
      SYNC();
    }
    UNROLL for (int r = 0; r < SPAN; ++r) {
      const int query = tile.row + ROW(r);
      float peak = peaks[r];
      UNROLL for (int c = 0; c < SPAN; ++c) {
        const int key = first_key + COLUMN(c);
        const bool is_seen = query < queries && key < keys && key - query <= causal_offset;
        const float bias = is_seen && mask_memory ? load(mask, query * ms.row + key * ms.column) : 0.0f;
        scores[r][c] = !is_seen ? -INFINITY
                       : bias <= hiding_mask ? bias * hidden_scale : scores[r][c] * scale + bias;
        peak = fmax(peak, scores[r][c]);
      }
      SHARE(THREAD % SIDE, r) = peak;
    }
    SYNC();

    UNROLL for (int r = 0; r < SPAN; ++r) {
      float peak = -INFINITY;
      UNROLL for (int thread = 0; thread < SIDE; ++thread) peak = fmax(peak, SHARE(thread, r));
      // While every score is minus infinity, so that each weight is 0.
      const float base = peak == -INFINITY ? 0.0f : peak;
      const float decay = exp(peaks[r] - base);
      peaks[r] = peak;
      totals[r] *= decay;
      UNROLL for (int c = 0; c < SPAN; ++c) {
        const float weight = exp(scores[r][c] - base);
        weights[COLUMN(c) * PITCH + ROW(r)] = weight;
        totals[r] += weight;
        sums[r][c] *= decay;
      }
    }
    for (int first = 0; first < TILE; first += SIDE) {
      stage(right, v, value_columns, tile.column, first_key + first, keys);
      SYNC();
      multiply_strips(weights + first * PITCH, right, sums);
      SYNC();
    }
    first_key += TILE;
  } while (first_key < visible_keys);

  UNROLL for (int r = 0; r < SPAN; ++r) SHARE(THREAD % SIDE, r) = totals[r];
  SYNC();
  UNROLL for (int r = 0; r < SPAN; ++r) {
    totals[r] = 0.0f;
    UNROLL for (int thread = 0; thread < SIDE; ++thread) totals[r] += SHARE(thread, r);
  }
  FOR_EACH_RESULT(r, c) {
    const int query = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    const float total = totals[r];
    if (query < queries && column < width) {
      store(y, ((batch * queries + query) * heads + head) * width + column,
            total == 0.0f && (zero_masked_rows || keys == 0) ? 0.0f : sums[r][c] / total);
    }
  }
}
)";

HeadStrides head_strides(const Extents& strides) {
  return {to_int32(strides[0]), to_int32(strides[1]), to_int32(strides[2]), to_int32(strides[3])};
}

void attend(const GpuAttention& op, const KernelCall& call, Queue& queue) {
  const BoundView q(op.views.at(0), call, 0);
  const BoundView k(op.views.at(1), call, 1);
  const BoundView v(op.views.at(2), call, 2);
  Address mask;
  HeadStrides mask_strides = {};
  if (call.has_input(3)) {
    const BoundView placed(op.views.at(3), call, 3);
    mask = Address{placed.first};
    mask_strides = head_strides(placed.strides);
  }
  const int64_t heads = q.shape[1];
  const int64_t queries = q.shape[2];
  const int64_t keys = k.shape[2];
  const int64_t width = v.shape[3];
  // With an offset of `keys`, every query sees every key.
  const int64_t offset = op.attention.causal
                             ? std::clamp(call.size(op.attention.causal_offset), -queries, keys)
                             : keys;
  // No element compares with NaN.
  const float hiding_mask =
      op.attention.mask_hides ? kHidingMask : std::numeric_limits<float>::quiet_NaN();
  queue.launch(q.shape[0] * heads * tile_count(queue, queries, width),
               {Address{q.first},
                head_strides(q.strides),
                Address{k.first},
                head_strides(k.strides),
                Address{v.first},
                head_strides(v.strides),
                mask,
                mask_strides,
                call.output(0),
                heads,
                heads / k.shape[1],
                queries,
                keys,
                q.shape[3],
                width,
                op.attention.scale,
                offset,
                op.attention.zero_masked_rows,
                hiding_mask,
                op.attention.hidden_scale});
}

Plan plan(const GpuAttention& op, DType dtype) {
  return {
      {Source("attention", {storage(dtype), tile_functions(), HeadStrides::kSource, kAttention})},
      [op](KernelCall& call, Queue& queue) { attend(op, call, queue); }};
}

}  // namespace

PlanList attention_plans() { return {plan_entry<GpuAttention, plan>()}; }

}  // namespace kiln::gpu
