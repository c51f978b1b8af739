#include <numbers>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/fourier.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

Dim size_at_least(Value x, int64_t least, std::string_view what) {
  const Dim size = read_sizes(reshape(x, {})).at(0);
  x.graph().require(Relation::kAtMost, least, size,
                    fmt::format("the {} must be at least {}, but is {{b}}", what, least));
  return max(size, least);
}

Value as_real(Value x) { return cast(reshape(x, {}), DType::kFloat64); }
Value real_range(Graph& graph, const Dim& count) {
  return cast(iota(graph, count), DType::kFloat64);
}

DType read_output_type(const NodeContext& node) {
  return node.find<DType>("output_datatype").value_or(DType::kFloat32);
}

Values discrete_fourier_transform(const NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.opset() < 20        ? node.get_int("axis", 1)
                       : node.optional_input(2) ? node.constant_int(2)
                                                : -2;
  Dft op{x.dim(axis), node.get_flag("inverse"), node.get_flag("onesided")};
  if (const Value length = node.optional_input(1)) {
    op.length = size_at_least(length, 1, "length of the transform");
  } else if (op.inverse && op.one_sided) {
    op.length = (op.length - 1) * 2;
  }
  return {dft(op, x, axis)};
}

Values short_time_fourier_transform(const NodeContext& node) {
  Graph& graph = node.graph();
  // PyTorch leaves out the axis of a real number's one part.
  const Value signal = node.input(0).rank() == 2 ? unsqueeze(node.input(0), {2}) : node.input(0);
  expect_rank(signal, 3, "signal");
  const Value window = node.optional_input(2);
  expect_rank(window, 1, "window");
  Dim length = window ? window.dim(0) : signal.dim(1);
  if (const Value frame_length = node.optional_input(3)) {
    const Dim given = size_at_least(frame_length, 1, "frame length");
    if (window) graph.require(Relation::kEqual, length, given, "the window and frame lengths");
    if (!window) length = given;
  }
  const Dim step = size_at_least(node.input(1), 1, "frame step");
  graph.require(Relation::kAtMost, length, signal.dim(1), "the lengths of a frame and the signal");

  const Dim frame_count = floor_div(signal.dim(1) - length, step) + 1;
  const Value starts = unsqueeze(iota(graph, frame_count) * size_scalar(graph, step), {1});
  Value frames = gather(signal, starts + iota(graph, length), 1);
  if (window) frames = frames * unsqueeze(window, {1});
  return {dft({length, false, node.get_flag("onesided", true)}, frames, 2)};
}

/// a0 - a1 cos(t) + a2 cos(2 t), over one period of t.
Value cosine_window(const NodeContext& node, double a0, double a1, double a2) {
  Graph& graph = node.graph();
  const Dim size = size_at_least(node.input(0), 0, "size of the window");
  const Dim period = max(node.get_flag("periodic", true) ? size : size - 1, 1);
  const Value angle =
      real_range(graph, size) * (2 * std::numbers::pi) / as_real(size_scalar(graph, period));
  Value window = a0 - unary(UnaryFn::kCos, angle) * a1;
  if (a2 != 0) window = window + unary(UnaryFn::kCos, angle * 2) * a2;
  return cast(window, read_output_type(node));
}

Values hann_window(const NodeContext& node) { return {cosine_window(node, 0.5, 0.5, 0)}; }
Values hamming_window(const NodeContext& node) {
  return {cosine_window(node, 25.0 / 46, 21.0 / 46, 0)};
}
Values blackman_window(const NodeContext& node) { return {cosine_window(node, 0.42, 0.5, 0.08)}; }

/// Triangles whose corners are evenly spaced in mels, and then moved down to whole bins.
Values mel_weight_matrix(const NodeContext& node) {
  constexpr double kCornerHertz = 700;
  Graph& graph = node.graph();
  const Dim bands = size_at_least(node.input(0), 0, "number of mel bins");
  const Dim length = size_at_least(node.input(1), 0, "length of the transform");
  const Dim sample_rate = size_at_least(node.input(2), 1, "sample rate");
  const auto real = [&](const Dim& size) { return as_real(size_scalar(graph, size)); };

  // Mels are a multiple of log(1 + hertz / 700).
  const Value low = as_real(node.input(3)) + kCornerHertz;
  const Value high = as_real(node.input(4)) + kCornerHertz;
  const Value fractions = real_range(graph, bands + 2) / real(bands + 2);
  const Value hertz = low * exp(fractions * log(high / low)) - kCornerHertz;
  const Value corners = unary(UnaryFn::kFloor, hertz * real(length + 1) / real(sample_rate));

  const Value peaks = slice(corners, 0, 1, bands);
  const Value rise = binary(BinaryFn::kMax, peaks - slice(corners, 0, 0, bands), 1);
  const Value fall = binary(BinaryFn::kMax, slice(corners, 0, 2, bands) - peaks, 1);
  const Value offsets = unsqueeze(real_range(graph, floor_div(length, Dim(2)) + 1), {1}) - peaks;
  return {cast(relu(minimum(offsets / rise, -offsets / fall) + 1), read_output_type(node))};
}

}  // namespace

Operators signal_operators() {
  return {
      {"BlackmanWindow", 17, blackman_window},    {"DFT", 17, discrete_fourier_transform},
      {"HammingWindow", 17, hamming_window},      {"HannWindow", 17, hann_window},
      {"MelWeightMatrix", 17, mel_weight_matrix}, {"STFT", 17, short_time_fourier_transform},
  };
}

}  // namespace kiln::frontend::onnx
