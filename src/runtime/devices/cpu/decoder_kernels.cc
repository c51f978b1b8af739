#include <algorithm>

#include "kernels/cpu/blocks/float_matmul.h"
#include "kernels/cpu/blocks/matmul.h"
#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/cache/attention.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

const uint8_t* packed_blocks(const TensorView& packed, const BlockPacking& packing, int64_t k,
                             int64_t n) {
  if ((packing.bits != 4 && packing.bits != 8) || packed.size != BlockLayout(packing, k).size(n)) {
    fail("its weights have an unknown format");
  }
  return packed.as<uint8_t>();
}

void run(const PackedBlockMatMul& op, KernelCall& call) {
  const TensorView a = call.input(0);
  const TensorView c = call.output(0);
  const int64_t n = c.dim(-1), k = a.dim(-1);
  if (k < 1 || op.input_limit < 1 || op.input_limit > kByteLimit)
    fail("its input has an unknown format");
  const Matmul gemm = {
      c.size / n,    n, k,
      a.as<float>(), k, nullptr,
      c.as<float>(), n, epilogue(op.epilogue, floats_or_null(call, 2), floats_or_null(call, 3), n)};
  const uint8_t* packed = packed_blocks(call.input(1), op.packing, k, n);
  op.rounds_input ? block_matmul(gemm, {op.packing, packed, op.input_limit}, call.workspace())
                  : float_block_matmul(gemm, op.packing, packed, call.workspace());
}

void run(const PackedBlockColumns& op, KernelCall& call) {
  const uint8_t* packed = packed_blocks(call.input(0), op.packing, op.depth, op.columns);
  const TensorView indices = call.input(1);
  for (int64_t i = 0; i < indices.size; ++i) {
    const int64_t index = indices.as<int64_t>()[i];
    if (index < -op.columns || index >= op.columns) {
      fail("index {} is out of range for an axis of size {}", index, op.columns);
    }
    unpack_column(op.packing, packed, op.depth, index < 0 ? index + op.columns : index,
                  call.output(0).as<float>() + i * op.depth);
  }
}

void run(const CachedAttention& op, KernelCall& call) {
  const RaggedBatch* batch = call.ragged_batch();
  if (!batch || op.slot.end() > (op.reads_source ? batch->source_width : batch->width)) {
    fail("it has no cache that suits it");
  }
  CachedAttentionOperands operands{.heads = call.input(0).dim(1),
                                   .q = call.input(0).as<float>(),
                                   .k = floats_or_null(call, 1),
                                   .v = floats_or_null(call, 2),
                                   .bias = floats_or_null(call, 3),
                                   .sinks = floats_or_null(call, 4),
                                   .output = call.output(0).as<float>()};
  if (const std::span caches = batch->static_caches; !caches.empty()) {
    const auto own = std::ranges::find(caches, op.slot, &StaticCache::slot);
    if (own == caches.end() || op.reads_source) fail("it has no cache that suits it");
    operands.static_cache = &*own;
  }
  if (operands.bias) {
    operands.bias_length = call.input(3).dim(1);
    operands.bias_stride = call.input(3).dim(0) == 1 ? 0 : operands.bias_length;
  }
  cached_attention(op, operands, *batch, call.workspace());
}

}  // namespace

struct DecoderKernels {
  static constexpr std::array kEntries = {epilogue_kernel<PackedBlockMatMul, run>(),
                                          kernel<PackedBlockColumns, run>(),
                                          kernel<CachedAttention, run>()};
};

KernelList decoder_kernels() { return list_of<DecoderKernels>(); }

}  // namespace kiln::cpu
