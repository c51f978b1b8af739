#pragma once

#include <array>

#include "common/op_defs/attributes.h"
#include "common/op_defs/blocks.h"
#include "common/op_defs/fused.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/resize.h"
#include "common/op_defs/window.h"

// The ops that only the gpu backend makes. Unless one says otherwise, all its tensors are float32,
// or all are float16, and the arithmetic is float32 either way. Each states its result's shape,
// since the nodes that it replaces have already required what must hold of the sizes.

namespace kiln {

/// The most axes that a GPU kernel steps through.
inline constexpr int kMaxGpuRank = 8;

/// Elementwise ops in one pass over inputs that broadcast to `shape`.
struct GpuElementwise {
  static constexpr std::string_view kName = "gpu.elementwise";
  static constexpr std::array kInPlace = {kAnyInput};
  ElementwiseProgram program;
  Dims shape;
  void fields(auto& visit) { visit("program", program), visit("shape", shape); }
};

/// (a, b, bias, residual): `MatMul` on views of a and b, which have one rank. The last two inputs
/// are optional, and a residual has as many elements as the result.
struct GpuMatMul {
  static constexpr std::string_view kName = "gpu.matmul";
  static constexpr std::array kInPlace = {3};
  StridedView a;
  StridedView b;
  Dims shape;
  EpilogueAttrs epilogue;
  void fields(auto& visit) {
    visit("a", a), visit("b", b), visit("shape", shape), visit("finish", epilogue);
  }
};

/// (x, levels, bias, residual, scales, zero points): `BlockMatMul` of float32, with the bias and
/// the residual of `GpuMatMul`. The scales may be float16.
struct GpuBlockMatMul {
  static constexpr std::string_view kName = "gpu.block_matmul";
  static constexpr std::array kInPlace = {3};
  BlockMatMul product;
  Dims shape;
  EpilogueAttrs epilogue;
  void fields(auto& visit) {
    visit("product", product), visit("shape", shape), visit("finish", epilogue);
  }
};

/// `Resample` of any type that it takes, with its constant operands as members.
struct GpuResample {
  static constexpr std::string_view kName = "gpu.resample";
  Resample resample;
  bool has_scale = false;
  double scale = 1;
  double crop_start = 0;
  double crop_end = 1;
  void fields(auto& visit) {
    visit("resample", resample), visit("has_scale", has_scale), visit("scale", scale);
    visit("crop_start", crop_start), visit("crop_end", crop_end);
  }
};

/// (x, filter, bias, residual), as `GpuMatMul`, with one to three spatial axes. The view of x and
/// the result are [batch, spatial..., channels], and the filter is [window..., input channels /
/// groups, output channels].
struct GpuConv {
  static constexpr std::string_view kName = "gpu.conv";
  static constexpr std::array kInPlace = {3};
  StridedView x;
  Window window;
  int64_t groups = 1;
  /// Whether each thread sums one result by itself, as suits groups too narrow to fill a tile.
  bool is_direct = false;
  Dims shape;
  EpilogueAttrs epilogue;
  void fields(auto& visit) {
    visit("x", x), visit("window", window), visit("groups", groups);
    visit("is_direct", is_direct), visit("shape", shape), visit("finish", epilogue);
  }
};

/// `Attention` on views of its inputs. The result is [B, L, H, E], which is how the next layer
/// wants it.
struct GpuAttention {
  static constexpr std::string_view kName = "gpu.attention";
  Attention attention;
  std::vector<StridedView> views;
  void fields(auto& visit) { visit("attention", attention), visit("views", views); }
};

}  // namespace kiln
