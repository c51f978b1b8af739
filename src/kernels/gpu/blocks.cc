#include "common/op_defs/blocks.h"

#include "kernels/gpu/indexing.h"
#include "kernels/gpu/program.h"
#include "kernels/gpu/tiles.h"

// Kernels that read a matrix in a `BlockFormat`. It stays packed in the device's memory.

namespace kiln::gpu {
namespace {

KILN_GPU_STRUCT(Packing, int bits; int block_size; int depth; int blocks; int row_bytes;
                int scale_type;);

constexpr std::string_view kWeight = R"(
#define MATRIX BUFFER(levels), BUFFER(scales), BUFFER(zero_points), Packing packing
#define WEIGHT(row, k) weight(row, k, levels_memory, levels_offset, scales_memory, scales_offset, \
                              zero_points_memory, zero_points_offset, packing)

FUNCTION float weight(int row, int k, MATRIX) {
  INPUT(unsigned char, levels); INPUT(char, scales); INPUT(unsigned char, zero_points);
  const int bit = k * packing.bits;
  const int level = levels[row * packing.row_bytes + bit / 8] >> bit % 8 & (1 << packing.bits) - 1;
  const int block = row * packing.blocks + k / packing.block_size;
  const int zero = zero_points_memory ? zero_points[block] : 1 << packing.bits - 1;
  return (level - zero) * load_float(scales, block, packing.scale_type);
}
)";

constexpr std::string_view kBlockMatMul = R"(
KERNEL(block_matmul)(BUFFER(x), MATRIX, int rows, int columns, EPILOGUE) {
  INPUT(stored, x);
  SHARED float left[SIDE * PITCH];
  SHARED float right[SIDE * PITCH];
  const Tile tile = find_tile(rows, columns);
  const Operand x_rows = {rows, packing.depth, 1};

  DECLARE_SUMS;
  FOR_EACH_STRIP(first, packing.depth) {
    stage(left, x, x_rows, tile.row, first, packing.depth);
    const int k = first + THREAD % SIDE;
    UNROLL for (int turn = 0; turn < SPAN; ++turn) {
      const int column = tile.column + STAGED_ROW(turn);
      right[THREAD % SIDE * PITCH + STAGED_ROW(turn)] =
          column < columns && k < packing.depth ? WEIGHT(column, k) : 0.0f;
    }
    SYNC();
    ADD_STRIPS(left, right, first);
    SYNC();
  }

  FOR_EACH_RESULT(r, c) {
    const int row = tile.row + ROW(r);
    const int column = tile.column + COLUMN(c);
    if (row < rows && column < columns) FINISH(row * columns + column, column, SUM(r, c));
  }
}
)";

// For too few rows to fill a tile, as in decoding: a team of threads shares each result.
constexpr int kDotTeam = kMinThreads;
constexpr int64_t kMostDotRows = 8;

constexpr std::string_view kBlockDots = R"(
KERNEL(block_dots)(BUFFER(x), MATRIX, int rows, int columns, EPILOGUE) {
  INPUT(stored, x);
  SHARED float shares[THREADS];
  // The rows that meet one column are neighbors, so that its weights are fetched once.
  const int result = GROUP * (THREADS / TEAM) + THREAD / TEAM;
  const int row = result % rows;
  const int column = result / rows;
  float sum = 0.0f;
  for (int k = THREAD % TEAM; k < packing.depth && column < columns; k += TEAM) {
    sum += load(x, row * packing.depth + k) * WEIGHT(column, k);
  }
  shares[THREAD] = sum;
  SYNC();
  if (THREAD % TEAM != 0 || column >= columns) return;
  for (int member = 1; member < TEAM; ++member) sum += shares[THREAD + member];
  FINISH(row * columns + column, column, sum);
}
)";

constexpr std::string_view kRoundBlocks = R"(
KERNEL(round_blocks)(BUFFER(x), BUFFER(y), int count, int depth) {
  INPUT(float, x); OUTPUT(float, y);
  if (ELEMENT >= count) return;
  const int start = ELEMENT % depth / BLOCK * BLOCK;
  const int first = ELEMENT - ELEMENT % depth + start;
  float largest = 0.0f;
  for (int i = 0; i < min(BLOCK, depth - start); ++i) largest = MAXIMUM(largest, fabs(x[first + i]));
  const float scale = largest / LIMIT;
  y[ELEMENT] = rint(fmin(fmax(x[ELEMENT] / (scale > 0.0f ? scale : 1.0f), -LIMIT), LIMIT)) * scale;
}
)";

constexpr std::string_view kBlockRows = R"(
KERNEL(block_rows)(BUFFER(y), MATRIX, BUFFER(indices), FAULTS, int index_type, int count, int rows) {
  OUTPUT(float, y); INPUT(char, indices);
  if (ELEMENT >= count) return;
  const int row = CHECKED(load_integer(indices, ELEMENT / packing.depth, index_type), rows);
  y[ELEMENT] = row < 0 ? 0.0f : WEIGHT(row, ELEMENT % packing.depth);
}
)";

enum BlockKernel : uint8_t { kTileKernel, kDotKernel, kRoundKernel };

std::string matrix_functions() {
  return fmt::format("{}{}{}", any_type_access(), Packing::kSource, kWeight);
}

/// `first`, and then the arguments of `MATRIX`, for levels in input 1 and scales in input `scales`.
std::vector<Argument> with_matrix(Address first, const BlockFormat& format, const KernelCall& call,
                                  int scales) {
  if (format.block_size < 1) fail("its weights have an unknown format");
  // A kernel counts a row's bits.
  to_int32(format.depth * format.bits);
  return {first, call.input(1), call.input(scales), optional_input(call, scales + 1),
          Packing{to_int32(format.bits), to_int32(format.block_size), to_int32(format.depth),
                  to_int32(format.blocks()), to_int32(format.row_bytes()),
                  static_cast<int>(call.input(scales).dtype)}};
}

void block_matmul(const GpuBlockMatMul& op, const KernelCall& call, Queue& queue) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  Address source{x.data};
  if (op.product.rounds_input) {
    source = queue.scratch(x.byte_size());
    const Argument arguments[] = {x, source, x.size, x.dim(-1)};
    queue.launch(kRoundKernel, queue.groups_for(x.size, kRoundKernel), arguments);
  }
  const int64_t columns = y.dim(-1), rows = y.size / columns;
  std::vector<Argument> arguments = with_matrix(source, op.product.format, call, 4);
  arguments.insert(arguments.end(), {rows, columns});
  const bool is_tiled = rows > kMostDotRows;
  launch_with_epilogue(
      op.epilogue, call, queue,
      is_tiled ? tile_count(queue, rows, columns) : queue.groups_for(y.size * kDotTeam, kDotKernel),
      std::move(arguments), is_tiled ? kTileKernel : kDotKernel);
}

Plan plan(const GpuBlockMatMul& op, DType /*dtype*/) {
  const std::string common =
      storage(DType::kFloat32) + matrix_functions() + print_epilogue(op.epilogue);
  std::vector<Source> sources = {{"block_matmul", {common, tile_functions(), kBlockMatMul}},
                                 {"block_dots", {common, define("TEAM", kDotTeam), kBlockDots}}};
  if (op.product.rounds_input) {
    const std::string limit = fmt::format("#define LIMIT ((float){})\n", op.product.input_limit);
    sources.push_back({"round_blocks", {define("BLOCK", kActivationBlock), limit, kRoundBlocks}});
  }
  return {sources, [op](KernelCall& call, Queue& queue) { block_matmul(op, call, queue); }};
}

Plan plan(const BlockRows& op, DType /*dtype*/) {
  return {{Source("block_rows", {matrix_functions(), fault_functions(), kBlockRows})},
          [op](KernelCall& call, Queue& queue) {
            const TensorView indices = call.input(0);
            const TensorView y = call.output(0);
            const Queue::Signature signature = queue.sign_faults();
            std::vector<Argument> arguments = with_matrix({y.data}, op.format, call, 2);
            arguments.insert(arguments.end(), {indices, signature.fault, signature.instruction,
                                               indices.dtype, y.size, call.input(1).dim(0)});
            queue.launch(0, queue.groups_for(y.size), arguments);
          }};
}

}  // namespace

PlanList block_plans() {
  return {plan_entry<GpuBlockMatMul, plan>(), plan_entry<BlockRows, plan>()};
}

}  // namespace kiln::gpu
