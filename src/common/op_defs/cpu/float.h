#pragma once

#include "common/op_defs/attributes.h"
#include "common/op_defs/cpu/conv_algorithm.h"
#include "common/op_defs/fused.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/sampling.h"
#include "common/op_defs/window.h"
#include "kiln/dtype.h"

// The ops that only the cpu backend makes. They compute in float32, or with `in_bfloat16` multiply
// in that and sum in float32. Most state their result's shape, since the nodes that they replace
// have already required what must hold of the sizes.

namespace kiln {

/// [K, N] to a vector of 16-column panels.
struct PackMatrix {
  static constexpr std::string_view kName = "cpu.pack_matrix";
  bool in_bfloat16 = false;
  void fields(auto& visit) { visit("in_bfloat16", in_bfloat16); }
};

/// (a [..., K], packed, bias, residual). The last two are optional, and a residual has as many
/// elements as the result. In bfloat16, `a` and the result may have that type too.
struct PackedMatMul {
  static constexpr std::string_view kName = "cpu.matmul";
  static constexpr std::array kInPlace = {3};
  Dims shape;
  EpilogueAttrs epilogue;
  bool in_bfloat16 = false;
  DType to = DType::kFloat32;
  void fields(auto& visit) {
    visit("shape", shape), visit("finish", epilogue), visit("in_bfloat16", in_bfloat16),
        visit("to", to);
  }
};

/// A convolution's filter, and the form that it is packed in. Lists are (height, width) or (depth,
/// height, width).
struct FilterFormat {
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  Ints size;
  Ints strides;
  Ints dilations;
  ConvAlgorithm algorithm = ConvAlgorithm::kDirect;
  /// If positive, a processor that multiplies at least so many times as fast in bfloat16 as in
  /// float32 uses `kDirectBfloat16` instead. Only the load program may pack such a filter.
  float bfloat16_from = 0;

  void fields(auto& visit) {
    visit("input_channels", input_channels), visit("output_channels", output_channels);
    visit("groups", groups), visit("size", size), visit("strides", strides);
    visit("dilations", dilations), visit("algorithm", algorithm),
        visit("bfloat16_from", bfloat16_from);
  }
};

/// A filter in `Conv`'s layout to a vector.
struct PackFilter {
  static constexpr std::string_view kName = "cpu.pack_filter";
  FilterFormat format;
  void fields(auto& visit) { visit("format", format); }
};

/// (x, packed, bias, residual), as `PackedMatMul`. Images are [batch, spatial..., channels], with
/// one to three spatial axes. A single one is the width.
struct PackedConv {
  static constexpr std::string_view kName = "cpu.conv";
  static constexpr std::array kInPlace = {3};
  FilterFormat format;
  Dims padding;  ///< Before the start of each axis of the format.
  /// Whether `x` has its channels first instead.
  bool planar_input = false;
  Dims shape;
  EpilogueAttrs epilogue;
  /// Only float32 in a chain.
  DType to = DType::kFloat32;

  void fields(auto& visit) {
    visit("format", format), visit("padding", padding), visit("planar_input", planar_input);
    visit("shape", shape), visit("finish", epilogue), visit("to", to);
  }
};

/// (x, residual, then the packed filter and the bias of each stage): convolutions that each feed
/// the next, as `cpu::ConvChainParams` allows, and perhaps a pool. The residual is the last
/// stage's.
struct ConvChain {
  static constexpr std::string_view kName = "cpu.conv_chain";
  std::vector<PackedConv> stages;
  std::vector<Pool> pools;  ///< At most one.
  Dims shape;

  int input_count() const { return 2 + 2 * static_cast<int>(stages.size()); }
  void fields(auto& visit) {
    visit("stages", stages), visit("pools", pools), visit("shape", shape);
  }
};

/// (the inputs of each part in turn): chains that write their channels side by side, in place of a
/// `Concat`. No part has a pool, and one with no stages copies its `x`.
struct ConvConcat {
  static constexpr std::string_view kName = "cpu.conv_concat";
  std::vector<ConvChain> parts;
  Dims shape;
  void fields(auto& visit) { visit("parts", parts), visit("shape", shape); }
};

/// Elementwise ops in one pass over inputs that broadcast to `shape`. An input may also be bool,
/// which the program reads as masks, or uint8 or int8, which it reads as floats.
struct Fused {
  static constexpr std::string_view kName = "cpu.elementwise";
  static constexpr std::array kInPlace = {kAnyInput};
  ElementwiseProgram program;
  Dims shape;
  /// For bool, uint8 or int8, the program gives masks, which become 0 or 1.
  DType to = DType::kFloat32;
  void fields(auto& visit) { visit("program", program), visit("shape", shape), visit("to", to); }
};

/// Joins a view of each input along `axis`, in place of several slices, transposes and broadcasts.
/// It takes elements of any type.
struct CopyViews {
  static constexpr std::string_view kName = "cpu.copy_views";
  std::vector<StridedView> views;
  int64_t axis = 0;
  Dims shape;
  void fields(auto& visit) { visit("views", views), visit("axis", axis), visit("shape", shape); }
};

/// (x, gain, bias): `InstanceNorm` with the channels last, where each run of `group_size` channels
/// shares its moments.
struct GroupNorm {
  static constexpr std::string_view kName = "cpu.group_norm";
  static constexpr std::array kInPlace = {0};
  float epsilon = 1e-5F;
  int64_t group_size = 1;
  void fields(auto& visit) { visit("epsilon", epsilon), visit("group_size", group_size); }
};

/// `SamplePoints`, with the channels last in the images and the result.
struct SamplePixels : SamplePoints {
  static constexpr std::string_view kName = "cpu.sample_points";
};

/// The sampled average of `RoiPool`, likewise.
struct RoiAlign : RoiPool {
  static constexpr std::string_view kName = "cpu.roi_align";
};

/// `Attention` on views of its inputs, of which those of q, k and v have contiguous rows. The
/// result is [B, L, H, E], which is how the next layer wants it.
struct StridedAttention {
  static constexpr std::string_view kName = "cpu.attention";
  Attention attention;
  std::vector<StridedView> views;
  /// Only on processors with instructions for it.
  bool in_bfloat16 = false;
  void fields(auto& visit) {
    visit("attention", attention), visit("views", views), visit("in_bfloat16", in_bfloat16);
  }
};

/// The same for a `RaggedAttention`, whose slots follow the mask.
struct StridedRaggedAttention : StridedAttention {
  static constexpr std::string_view kName = "cpu.ragged_attention";
};

/// `MatMul` on views of its inputs, each with the result's rank.
struct StridedMatMul {
  static constexpr std::string_view kName = "cpu.batched_matmul";
  StridedView a;
  StridedView b;
  Dims shape;
  bool in_bfloat16 = false;
  void fields(auto& visit) {
    visit("a", a), visit("b", b), visit("shape", shape), visit("in_bfloat16", in_bfloat16);
  }
};

/// (projection, packed weights, initial_h, initial_c, lengths): a standard `Lstm`.
struct PackedLstm {
  static constexpr std::string_view kName = "cpu.lstm";
  bool reverse = false;
  int64_t hidden = 0;
  bool has_lengths = false;
  void fields(auto& visit) {
    visit("reverse", reverse), visit("hidden", hidden), visit("has_lengths", has_lengths);
  }
};

/// (projection, packed weights, initial_h, hidden_bias, lengths): a standard `Gru`.
struct PackedGru {
  static constexpr std::string_view kName = "cpu.gru";
  bool reverse = false;
  int64_t hidden = 0;
  bool linear_before_reset = false;
  bool has_lengths = false;
  void fields(auto& visit) {
    visit("reverse", reverse), visit("hidden", hidden);
    visit("linear_before_reset", linear_before_reset), visit("has_lengths", has_lengths);
  }
};

}  // namespace kiln
