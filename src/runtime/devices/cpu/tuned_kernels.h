#pragma once

#include "common/op_defs/cpu/float.h"
#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/cpu/simd/axis_view.h"
#include "kernels/interface/kernel.h"
#include "kernels/portable/kernels.h"

// The instructions that run on `kernels/cpu`. Each family is defined in the file of its name.

namespace kiln::cpu {

/// All of them. An instruction that none accepts runs on a portable kernel.
const KernelList& tuned_kernels();

/// Matmuls, attention and recurrent layers.
KernelList layer_kernels();
/// Convolutions.
KernelList image_kernels();
/// Pools, resizing, and sampling at points and in boxes.
KernelList resampling_kernels();
/// Ops that only move elements, and casts.
KernelList copy_kernels();
/// Gathers, scatters, and ops that find indices.
KernelList index_kernels();
/// Elementwise programs, integer arithmetic, norms, reductions and running sums.
KernelList vector_kernels();
/// Pairwise distances and their gradients.
KernelList distance_kernels();

/// The ops of `common/op_defs/cpu/int8.h`, max pools of bytes, and conversions to and from bytes.
KernelList integer_kernels();
/// Embedding bags, and matmuls with compressed weights.
KernelList weight_only_kernels();
/// Matmuls with weights in blocks, and attention over a cache.
KernelList decoder_kernels();
/// The gradients of clamps and of window ops, and optimizer steps.
KernelList training_kernels();

/// Accepts an instruction whose first input has this type, and whose op `is_tuned`, if that is
/// given.
template <DType kDType>
bool reads(const KernelQuery& query) {
  return query.input(0) == kDType;
}

template <DType kDType, class Op, bool (*is_tuned)(const Op&)>
bool reads(const KernelQuery& query) {
  return reads<kDType>(query) && is_tuned(from_attributes<Op>(query.attributes));
}

inline constexpr KernelEntry::Accepts kReadsFloats = reads<DType::kFloat32>;

inline bool reads_floats_or_pairs(const KernelQuery& query) {
  return reads<DType::kFloat32>(query) || reads<DType::kBfloat16>(query);
}

inline bool is_paired(const TensorView& x) { return x.dtype == DType::kBfloat16; }

/// The floats or pairs of a row.
inline int64_t row_stride(const TensorView& x) { return x.dim(-1) / (is_paired(x) ? 2 : 1); }

/// The axes in [begin, end) as the middle of three.
inline AxisView around(const TensorView& x, int64_t begin, int64_t end) {
  return {x.size_between(0, begin), x.size_between(begin, end), x.size_between(end, x.rank())};
}

/// Throws unless the steps use known functions and earlier operands.
void check_program(const ElementwiseProgram& program);

/// An optional input's elements, or null.
template <class T>
const T* elements_or_null(const KernelCall& call, int index) {
  return call.has_input(index) ? call.input(index).as<T>() : nullptr;
}

inline const float* floats_or_null(const KernelCall& call, int index) {
  return elements_or_null<float>(call, index);
}

inline Epilogue epilogue(const EpilogueAttrs& epilogue, const float* bias, const float* residual,
                         int64_t channels) {
  return {bias,         residual,      channels,
          epilogue.low, epilogue.high, epilogue.post.steps.empty() ? nullptr : &epilogue.post};
}

/// The entry for an op with an `EpilogueAttrs`, whose program is checked as the package loads.
template <class Op, void (*run)(const Op&, KernelCall&)>
constexpr KernelEntry epilogue_kernel(KernelEntry::Accepts accepts = nullptr) {
  const auto prepare = [](const Attributes& attributes) {
    check_program(from_attributes<Op>(attributes).epilogue.post);
    return kernel<Op, run>().prepare(attributes);
  };
  return {Op::kName, schema_of<Op>, prepare, accepts};
}

}  // namespace kiln::cpu
