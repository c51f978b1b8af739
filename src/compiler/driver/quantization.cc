#include "compiler/driver/quantization.h"

#include <algorithm>

#include "compiler/driver/compile.h"
#include "compiler/driver/pipeline.h"
#include "compiler/quantize/kinds.h"
#include "compiler/quantize/quantize.h"
#include "kiln/operators.h"
#include "kiln/profile.h"

namespace kiln {
namespace {

void check_kinds(const Graph& graph, const QuantizeOptions& options) {
  for (const std::string& kind : options.float_kinds) {
    const auto has_kind = [&](const Node& node) { return node.origin().op_type == kind; };
    if (is_glow_kind(kind) || std::ranges::any_of(graph, has_kind) ||
        std::ranges::count(supported_operators(), kind, &SupportedOperator::name) > 0) {
      continue;
    }
    fail(
        "'{}' is to stay in float, but is neither an ONNX operator, such as Conv or Gemm, nor "
        "one of Glow's kinds, such as Convolution or FullyConnected",
        kind);
  }
}

/// Makes the graph ready for the quantize pass, and returns the options to give it.
QuantizeOptions prepare_for_quantizing(const frontend::ImportedModel& model,
                                       const CompileOptions& compile) {
  if (compile.gradients || compile.training) {
    fail(
        "a package that trains or gives gradients cannot be quantized; train in float, and "
        "quantize the trained model");
  }
  QuantizeOptions options = compile.quantize;
  check_kinds(*model.graph, options);
  if (options.profile) {
    const std::vector<std::string>& tuned = options.profile->float_layers;
    options.float_layers.insert(options.float_layers.end(), tuned.begin(), tuned.end());
  }
  prepare(*model.graph);
  return options;
}

}  // namespace

void quantize_model(const frontend::ImportedModel& model, const CompileOptions& options) {
  if (!quantizes(options.quantize)) return refuse_idle_options(options.quantize);
  quantize_graph(*model.graph, prepare_for_quantizing(model, options));
}

std::vector<QuantizableLayer> quantizable_layers(const ModelSource& model,
                                                 const CompileOptions& options) {
  return with_model_context(model, [&] {
    const frontend::ImportedModel imported = read_float_model(model, options);
    return list_layers(*imported.graph, prepare_for_quantizing(imported, options));
  });
}

}  // namespace kiln
