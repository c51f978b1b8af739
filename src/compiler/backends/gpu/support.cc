#include "compiler/backends/gpu/support.h"

#include <algorithm>

#include "common/op_defs/elementwise.h"
#include "common/op_defs/index.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/shape.h"
#include "common/op_defs/trace.h"
#include "kernels/gpu/plan.h"

namespace kiln::gpu {
namespace {

using UnsupportedReason = std::optional<std::string>;

bool is_movable(DType dtype) { return dtype != DType::kString && element_size(dtype) <= 8; }

/// Whether the op looks at the elements of this input, or of its results if `input` is past them.
bool computes_with(const Node& node, int input) {
  if (node.op().is_any<Gather, GatherElements, GatherNd>()) return input == 1;
  if (const auto* scatter = node.op().as<ScatterElements>())
    return input == 1 || scatter->combine != Combine::kReplace;
  if (const auto* scatter = node.op().as<ScatterNd>())
    return input == 1 || scatter->combine != Combine::kReplace;
  if (const auto* resample = node.op().as<Resample>())
    return resample->interpolation != Interpolation::kNearest &&
           (input == 0 || input >= std::ssize(node.inputs()));
  // Its kernel reads integers of four bits too.
  if (node.op().as<Dequantize>() && (input == 0 || input == 2) && node.input(input))
    return node.input(input).dtype() != DType::kInt4 && node.input(input).dtype() != DType::kUint4;
  return !node.op().is_any<Reshape, Transpose, Expand, Tile, Slice, Concat, Pad, Select>();
}

UnsupportedReason unsupported_operands(const Type& type, bool computes) {
  if (!type.is_tensor()) return "it has no sequences, maps or optionals";
  if (!is_movable(type.dtype) || (computes && !is_arithmetic(type.dtype))) {
    return fmt::format("it does not compute in {}", dtype_name(type.dtype));
  }
  if (type.rank() > kMaxGpuRank) return fmt::format("it takes at most {} axes", kMaxGpuRank);
  if (type.size().range().min > kMaxElements) {
    return fmt::format("it takes at most {} elements in a tensor", kMaxElements);
  }
  return std::nullopt;
}

UnsupportedReason unsupported_window(const Window& window) {
  // Far beyond any real window, and far enough within 32 bits to leave room for the image.
  constexpr int64_t kMaxReach = 1 << 24;
  if (window.rank() > 3) return "its windows have at most three axes";
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (std::max({window.size[axis], window.strides[axis], window.dilations[axis],
                  window.pads_before[axis].range().min, window.pads_after[axis].range().min}) >
        kMaxReach) {
      return fmt::format("its windows reach at most {} pixels", kMaxReach);
    }
  }
  return std::nullopt;
}

UnsupportedReason unsupported_quantization(const Node& node) {
  if (node.input(1).dtype() != DType::kFloat32) return "it takes only float32 scales";
  const auto* quantize = node.op().as<Quantize>();
  if (quantize && bit_width(quantize->to) > 16) return "it quantizes to at most 16 bits";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> unsupported_reason(const Node& node) {
  const Op& op = node.op();
  if (!find_plan(op.name()) &&
      !op.is_any<Reshape, MatMul, BlockMatMul, Resample, Conv, Attention, TracePoint>()) {
    return fmt::format("it has no kernel for {}", op.name());
  }
  Values operands = node.inputs();
  std::ranges::copy(node.outputs(), std::back_inserter(operands));
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!operands[i]) continue;
    if (UnsupportedReason found = unsupported_operands(operands[i].type(), computes_with(node, i)))
      return found;
  }

  if (op.is_any<MatMul, Conv, Pool>() && !is_float(node.output().dtype())) {
    return fmt::format("it has {} only for floats", op.name());
  }
  if (const auto* conv = op.as<Conv>()) {
    const std::optional<Ints> filter = to_ints(node.input(1).shape());
    if (!filter || product(*filter) == 0) return "it needs a filter of a fixed, nonzero size";
    return unsupported_window(conv->window);
  }
  if (const auto* pool = op.as<Pool>()) return unsupported_window(pool->window);
  const auto is_known = [](Value x) { return !x || x.constant(); };
  if (op.as<Resample>() && !std::ranges::all_of(std::span(node.inputs()).subspan(1), is_known)) {
    return "it resizes only by scales and regions that are constants";
  }
  if (op.is_any<Quantize, Dequantize>()) return unsupported_quantization(node);
  return std::nullopt;
}

}  // namespace kiln::gpu
