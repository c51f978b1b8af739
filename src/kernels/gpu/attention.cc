#include <algorithm>

#include "kernels/gpu/plan.h"
#include "kernels/gpu/tiles.h"

namespace kiln::gpu {
namespace {

/// One of q, k, v and the mask, in elements.
KILN_GPU_STRUCT(HeadStrides, int batch; int head; int row; int column;);

// A work-group takes a tile of one head's results: queries by columns of v. For each tile of keys
// it computes the scores as one tiled product and adds the weighted values as a second, rescaling
// its sums as the largest score grows. So the scores never reach the device's memory.
constexpr std::string_view kAttention = R"(
// Scores are kept by key and then by query, which makes SIDE keys of them a strip.
#define SCORE(query, key) scores[(key) * PITCH + (query)]

KERNEL(attention)(BUFFER(q), HeadStrides qs, BUFFER(k), HeadStrides ks, BUFFER(v), HeadStrides vs,
                  BUFFER(mask), HeadStrides ms, BUFFER(y), int heads, int heads_per_key,
                  int queries, int keys, int depth, int width, float scale, int causal_offset,
                  int zero_masked_rows) {
  INPUT(stored, q); INPUT(stored, k); INPUT(stored, v); INPUT(stored, mask); OUTPUT(stored, y);
  SHARED float left[SIDE * PITCH];
  SHARED float right[SIDE * PITCH];
  SHARED float scores[TILE * PITCH];
  // By query: the largest score so far, the sum of the weights, and what older sums are now worth.
  SHARED float peaks[TILE];
  SHARED float totals[TILE];
  SHARED float decays[TILE];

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

  if (THREAD < TILE) {
    peaks[THREAD] = -INFINITY;
    totals[THREAD] = 0.0f;
  }
  float sums[SPAN][SPAN];
  FOR_EACH_RESULT(r, c) sums[r][c] = 0.0f;

  int first_key = 0;
  do {
    float products[SPAN][SPAN];
    FOR_EACH_RESULT(r, c) products[r][c] = 0.0f;
    FOR_EACH_STRIP(first, depth) {
      stage(left, q, query_rows, tile.row, first, depth);
      stage(right, k, key_rows, first_key, first, depth);
      SYNC();
      multiply_strips(left, right, products);
      SYNC();
    }
    FOR_EACH_RESULT(r, c) {
      const int query = tile.row + ROW(r);
      const int key = first_key + COLUMN(c);
      float score = -INFINITY;
      if (query < queries && key < keys && key - query <= causal_offset) {
        score = products[r][c] * scale;
        if (mask_memory) score += load(mask, query * ms.row + key * ms.column);
      }
      SCORE(ROW(r), COLUMN(c)) = score;
    }
    SYNC();

    if (THREAD < TILE) {
      float peak = peaks[THREAD];
      for (int key = 0; key < TILE; ++key) peak = fmax(peak, SCORE(THREAD, key));
      decays[THREAD] = peak == -INFINITY ? 0.0f : exp(peaks[THREAD] - peak);
      peaks[THREAD] = peak;
    }
    SYNC();
    for (int i = THREAD; i < TILE * TILE; i += THREADS) {
      const float score = SCORE(i % TILE, i / TILE);
      SCORE(i % TILE, i / TILE) = score == -INFINITY ? 0.0f : exp(score - peaks[i % TILE]);
    }
    SYNC();
    if (THREAD < TILE) {
      float total = 0.0f;
      for (int key = 0; key < TILE; ++key) total += SCORE(THREAD, key);
      totals[THREAD] = totals[THREAD] * decays[THREAD] + total;
    }

    FOR_EACH_RESULT(r, c) sums[r][c] *= decays[ROW(r)];
    for (int first = 0; first < TILE; first += SIDE) {
      stage(right, v, value_columns, tile.column, first_key + first, keys);
      SYNC();
      multiply_strips(&SCORE(0, first), right, sums);
      SYNC();
    }
    first_key += TILE;
  } while (first_key < visible_keys);

  FOR_EACH_RESULT(r, c) {
    const int query = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    const float total = totals[ROW(r)];
    if (query < queries && column < width) {
      store(y, ((batch * queries + query) * heads + head) * width + column,
            total == 0.0f && (zero_masked_rows || keys == 0) ? 0.0f : sums[r][c] / total);
    }
  }
}
)";

HeadStrides head_strides(const Extents& strides) {
  return {narrow(strides[0]), narrow(strides[1]), narrow(strides[2]), narrow(strides[3])};
}

void attend(const GpuAttention& op, const KernelCall& call, Queue& queue) {
  const PlacedView q(op.views.at(0), call, 0);
  const PlacedView k(op.views.at(1), call, 1);
  const PlacedView v(op.views.at(2), call, 2);
  Address mask;
  HeadStrides mask_strides = {};
  if (call.has_input(3)) {
    const PlacedView placed(op.views.at(3), call, 3);
    mask = placed.first;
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
  queue.launch(q.shape[0] * heads * tile_count(queries, width),
               {q.first, head_strides(q.strides), k.first, head_strides(k.strides), v.first,
                head_strides(v.strides), mask, mask_strides, call.output(0), heads,
                heads / k.shape[1], queries, keys, q.shape[3], width, op.attention.scale, offset,
                op.attention.zero_masked_rows});
}

Plan plan(const GpuAttention& op, DType dtype) {
  return {
      {Source("attention", {storage(dtype), tile_functions(), HeadStrides::kSource, kAttention})},
      [op](KernelCall& call, Queue& queue) { attend(op, call, queue); }};
}

}  // namespace

PlanList attention_plans() { return {plan_entry<GpuAttention, plan>()}; }

}  // namespace kiln::gpu
