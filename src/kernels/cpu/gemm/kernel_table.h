#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/simd/instruction_set.h"

// The table of GEMM micro-kernels. A new number format or instruction is a new entry.

namespace kiln {
struct WeightOnlyFormat;
}

namespace kiln::cpu {

struct BlockMicrokernelArgs;
struct IntegerMicrokernelArgs;
struct LeftOperand;
struct MicrokernelArgs;
struct RoundedBlock;
struct RowPacker;

enum class ActivationType : uint8_t {
  kFloat32,
  kBfloat16,
  kUint8,
  kInt8Blocks,
  /// Those within `kNibbleLimit`, for weights that share one zero point. Entries for `kInt8Blocks`
  /// take them too.
  kNarrowBlocks,
};

/// How the right operand is packed.
enum class WeightLayout : uint8_t {
  kFloat32,         ///< See `gemm/packing.h`.
  kPairs,           ///< Likewise, in bfloat16.
  kInt8,            ///< See `int8/format.h`.
  kHalves,          ///< float16 or bfloat16. See `WeightOnlyFormat`.
  kScaledIntegers,  ///< int8 or int4, with a scale for each block. See `WeightOnlyFormat`.
  kNibbleBlocks,    ///< See `BlockPacking`.
  kByteBlocks,
};

struct GemmKernel {
  ActivationType activations;
  WeightLayout weights;
  Features features = Features::kNone;
  /// Null if it suits every shape.
  bool (*accepts)(const GemmShape&) = nullptr;

  /// Cuts the output into blocks that suit this micro-kernel's use of the caches.
  BlockGrid (*split)(const GemmShape&, int64_t num_threads) = nullptr;
  /// The widest strip that one call computes. A strip is some whole panels of the output's columns.
  int64_t panels = 0;

  /// float32 sums, through the epilogue. `multiply_row` takes one row of a plain matrix, of any
  /// width, and sums in an order of its own.
  void (*multiply)(const MicrokernelArgs&) = nullptr;
  void (*multiply_row)(const MicrokernelArgs&) = nullptr;
  /// The longest stretch of a sum that one call takes. Two strips of weights then fill 400 KB.
  /// Measured on Skylake-SP, which has 1 MB of L2 cache.
  int64_t max_depth = 768;
  /// If set, it first turns each stretch of a block's rows into the plain matrix that `multiply`
  /// takes, in the memory that `block_scratch_size` counts.
  LeftOperand (*copy_rows)(const LeftOperand& a, int64_t rows, float* scratch) = nullptr;

  /// Exact int32 sums. If there is a `row_packer`, it first copies each block's rows.
  void (*accumulate)(const IntegerMicrokernelArgs&) = nullptr;
  const RowPacker* row_packer = nullptr;

  /// Integer sums within each block, and float32 sums of those, through the epilogue.
  void (*multiply_blocks)(const BlockMicrokernelArgs&) = nullptr;
  /// If set, it first edits each tile of rounded rows.
  void (*prepare_blocks)(RoundedBlock* blocks, int64_t count) = nullptr;

  /// Turns panels of `k` rows into float32's layout, whose micro-kernel then multiplies them.
  void (*unpack)(const WeightOnlyFormat&, const uint8_t* packed, int64_t k, int64_t panels,
                 float* floats) = nullptr;
};

// Each family's entries, with the fastest first, are defined beside its micro-kernels.

using GemmKernels = std::span<const GemmKernel>;

std::vector<GemmKernel> float_gemm_kernels();
std::vector<GemmKernel> amx_bfloat16_gemm_kernels();
std::vector<GemmKernel> bfloat16_gemm_kernels();
std::vector<GemmKernel> amx_gemm_kernels();
std::vector<GemmKernel> integer_gemm_kernels();
std::vector<GemmKernel> weight_only_gemm_kernels();
std::vector<GemmKernel> amx_block_gemm_kernels();
std::vector<GemmKernel> block_gemm_kernels();

/// Joins the entries of each instruction set, as `KILN_EACH_TARGET` lists them.
std::vector<GemmKernel> join_targets(std::initializer_list<const GemmKernels*> targets);

/// The rows of some families, in their order.
class GemmTable {
 public:
  GemmTable(std::initializer_list<std::vector<GemmKernel>> families);

  /// The first that the processor has the features for, and that accepts the shape.
  const GemmKernel& choose(ActivationType activations, WeightLayout weights,
                           const GemmShape& shape) const;

 private:
  std::vector<GemmKernel> rows_;
};

// The table has a part for each kind of product, so that a bundle links only those that it uses.

/// Every float32 entry accepts any shape.
const GemmKernel& float_gemm_kernel();
/// `shape.k` counts pairs.
const GemmKernel& bfloat16_gemm_kernel(const GemmShape& shape);
const GemmKernel& integer_gemm_kernel(const GemmShape& shape);
const GemmKernel& weight_only_gemm_kernel(WeightLayout weights, const GemmShape& shape);
const GemmKernel& block_gemm_kernel(ActivationType activations, WeightLayout weights,
                                    const GemmShape& shape);

inline const GemmKernel& real_gemm_kernel(bool in_bfloat16, const GemmShape& shape) {
  return in_bfloat16 ? bfloat16_gemm_kernel(shape) : float_gemm_kernel();
}

}  // namespace kiln::cpu
