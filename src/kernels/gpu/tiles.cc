#include "kernels/gpu/tiles.h"

#include <bit>

#include "kernels/gpu/source.h"

namespace kiln::gpu {

namespace {

constexpr int kSpan = 4;

}  // namespace

int64_t tile_count(const Queue& queue, int64_t rows, int64_t columns) {
  const int tile = kSpan << std::countr_zero(static_cast<unsigned>(queue.threads(0))) / 2;
  return ceil_div(rows, tile) * ceil_div(columns, tile);
}

std::string tile_functions() {
  static_assert(kMaxThreads == 256 && kMinThreads == 16);
  return define("SPAN", kSpan) + std::string(Operand::kSource) + R"(
// Threads form a square of this side, and a strip is as deep.
#define SIDE (THREADS == 256 ? 16 : THREADS == 64 ? 8 : 4)
#define TILE (SIDE * SPAN)
// A strip is [SIDE][PITCH]. The padding spreads a warp's transposed writes over the banks.
#define PITCH (TILE + SPAN)

// A thread's results are neighbors, so that it can read its part of a strip's line as one vector.
#define ROW(r) (THREAD / SIDE * SPAN + (r))
#define COLUMN(c) (THREAD % SIDE * SPAN + (c))
// The rows that a thread stages, each at the depth THREAD % SIDE.
#define STAGED_ROW(turn) (THREAD / SIDE + (turn) * SIDE)
#define FOR_EACH_RESULT(r, c) UNROLL for (int r = 0; r < SPAN; ++r) UNROLL for (int c = 0; c < SPAN; ++c)

// Visits at least one strip, so that every thread plainly meets the barriers inside.
#define FOR_EACH_STRIP(k, depth) for (int k = 0; k == 0 || k < (depth); k += SIDE)

// The work-group's matrix, and its first row and column there.
typedef struct { int matrix; int row; int column; } Tile;

FUNCTION Tile find_tile(int rows, int columns) {
  const int across = (columns + TILE - 1) / TILE;
  const int down = (rows + TILE - 1) / TILE;
  Tile tile;
  tile.matrix = GROUP / across / down;
  tile.row = GROUP / across % down * TILE;
  tile.column = GROUP % across * TILE;
  return tile;
}

// Copies a strip, with zeros past the operand's edges. Threads line up along its contiguous axis.
FUNCTION void stage(IN_SHARED float* strip, GLOBAL const stored* x, Operand operand, int first,
                    int first_k, int depth) {
  const bool along_depth = operand.depth_stride == 1;
  UNROLL for (int turn = 0; turn < SPAN; ++turn) {
    const int i = along_depth ? STAGED_ROW(turn) : THREAD % TILE;
    const int k = along_depth ? THREAD % SIDE : THREAD / TILE + turn * (THREADS / TILE);
    const bool is_inside = first + i < operand.count && first_k + k < depth;
    strip[k * PITCH + i] =
        is_inside ? load(x, (first + i) * operand.stride + (first_k + k) * operand.depth_stride) : 0.0f;
  }
}

FUNCTION void multiply_strips(IN_SHARED const float* left, IN_SHARED const float* right,
                              float sums[SPAN][SPAN]) {
  UNROLL for (int k = 0; k < SIDE; ++k) {
    FOR_EACH_RESULT(r, c) sums[r][c] += left[k * PITCH + ROW(r)] * right[k * PITCH + COLUMN(c)];
  }
}

// A product's terms are summed 256 at a time, so that a long one does not round each to its total.
#define DECLARE_SUMS \
  float sums[SPAN][SPAN], totals[SPAN][SPAN]; \
  FOR_EACH_RESULT(r, c) sums[r][c] = totals[r][c] = 0.0f
#define ADD_STRIPS(left, right, k) \
  multiply_strips(left, right, sums); \
  if (((k) + SIDE) % 256 == 0) FOR_EACH_RESULT(r, c) totals[r][c] += sums[r][c], sums[r][c] = 0.0f
#define SUM(r, c) (totals[r][c] + sums[r][c])
)";
}

}  // namespace kiln::gpu
