#include "compiler/driver/quantization.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/op_defs/blocks.h"
#include "compiler/backends/cpu/bfloat16.h"
#include "compiler/backends/cpu/filter_format.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/pipeline.h"
#include "compiler/ir/walk.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/widen.h"
#include "compiler/quantize/kinds.h"
#include "compiler/quantize/plan.h"
#include "compiler/quantize/quantize.h"
#include "compiler/quantize/speed.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/simd/bfloat16.h"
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

void check_layer_names(Graph& graph, const std::vector<std::string>& names) {
  std::set<std::string> unknown(names.begin(), names.end());
  for_each_node(graph, [&](const Node& node) { unknown.erase(node.origin().name); });
  if (!unknown.empty()) {
    fail("'{}' is to stay in float, but the model has no layer of that name", *unknown.begin());
  }
}

void check_compute_type(const CompileOptions& options) {
  if (options.compute_type.value_or(DType::kFloat32) == DType::kFloat32) return;
  if (options.compute_type != DType::kBfloat16) {
    fail("the compute type must be float32 or bfloat16, not {}", dtype_name(*options.compute_type));
  }
  if (options.backend != CompileOptions().backend) {
    fail("the backend '{}' cannot compute in bfloat16; only cpu does", options.backend);
  }
}

/// The options, with the layers that their profile keeps in float32 or else, also, in bfloat16.
QuantizeOptions with_tuned_layers(QuantizeOptions options, bool also_bfloat16) {
  if (!options.profile) return options;
  const auto add = [&](const std::vector<std::string>& names) {
    options.float_layers.insert(options.float_layers.end(), names.begin(), names.end());
  };
  add(options.profile->float_layers);
  if (also_bfloat16) add(options.profile->bfloat16_layers);
  return options;
}

void allow_bfloat16(Graph& graph, const QuantizeOptions& options) {
  for_each_node(graph, [&](Node& node) {
    if (!is_exempt(node, options)) node.allow_bfloat16();
  });
}

/// Makes the graph ready for the quantize pass, and returns the options to give it.
QuantizeOptions prepare_for_quantizing(const frontend::ImportedModel& model,
                                       const CompileOptions& compile) {
  if (compile.gradients || compile.training) {
    fail(
        "a package that trains or gives gradients cannot be quantized; train in float, and "
        "quantize the trained model");
  }
  for_each_graph(*model.graph, &widen_half_floats);
  prepare(*model.graph);
  return with_tuned_layers(compile.quantize, true);
}

bool looks_up_a_table(const Node& node) {
  return node.op().as<Gather>() && node.input(0).is_invariant() &&
         is_float(node.output().dtype()) && node.input(0).rank() == 2;
}

/// For a layer with constant weights.
void add_times(Node& node, bool is_dynamic, LayerChoice& layer) {
  const LayerTimes plain = estimate_times(node, {is_dynamic, !is_dynamic, !is_dynamic});
  double in_float = plain.in_float, in_halves = plain.in_float / cpu::bfloat16_speedup();
  if (const auto* conv = node.op().as<Conv>(); conv && cpu::has_tuned_conv(node)) {
    const cpu::ConvFilter filter = cpu::conv_filter(cpu::filter_format(*conv, node.input(1)));
    const Dims& shape = node.output().shape();
    const cpu::Extent size = cpu::known_extent({shape.begin() + 2, shape.end()});
    const ConvAlgorithm algorithm = cpu::choose_conv_algorithm(filter, size);
    if (cpu::is_winograd(algorithm)) in_float /= cpu::bfloat16_break_even(filter, algorithm, size);
    if (algorithm == ConvAlgorithm::kDepthwise) in_halves = in_float;
  }
  node.allow_bfloat16();
  layer.float32_time += in_float;
  layer.bfloat16_time += cpu::suits_bfloat16(node) ? std::min(in_float, in_halves) : in_float;
  layer.integer_time += plain.in_integers / (is_depthwise(node) ? 1 : integer_speedup());
}

}  // namespace

DType compute_type_of(const CompileOptions& options) {
  const Profile* profile = options.quantize.profile.get();
  return options.compute_type.value_or(profile ? profile->compute_type : DType::kFloat32);
}

bool loses_precision(const CompileOptions& options) {
  return quantizes(options.quantize) || compute_type_of(options) != DType::kFloat32;
}

void reduce_precision(const frontend::ImportedModel& model, const CompileOptions& options) {
  check_compute_type(options);
  refuse_idle_options(options.quantize, loses_precision(options));
  if (!loses_precision(options)) return;
  check_kinds(*model.graph, options.quantize);
  if (compute_type_of(options) == DType::kBfloat16) {
    allow_bfloat16(*model.graph, with_tuned_layers(options.quantize, false));
  }
  if (quantizes(options.quantize))
    quantize_graph(*model.graph, prepare_for_quantizing(model, options));
}

void check_float_layers(const frontend::ImportedModel& model, const CompileOptions& options) {
  const std::vector<std::string> names = with_tuned_layers(options.quantize, true).float_layers;
  if (!names.empty()) check_layer_names(*model.graph, names);
}

std::vector<QuantizableLayer> quantizable_layers(const ModelSource& model,
                                                 const CompileOptions& options) {
  return with_model_context(model, [&] {
    const frontend::ImportedModel imported = read_float_model(model, options);
    check_kinds(*imported.graph, options.quantize);
    std::vector<QuantizableLayer> layers;
    for (LayerPlan& plan :
         prepare_plans(*imported.graph, prepare_for_quantizing(imported, options))) {
      layers.push_back(std::move(plan.summary));
    }
    return layers;
  });
}

std::vector<LayerChoice> layer_choices(const ModelSource& model, const CompileOptions& options) {
  return with_model_context(model, [&] {
    const frontend::ImportedModel imported = read_float_model(model, options);
    std::map<const Node*, LayerPlan> plans;
    for (LayerPlan& plan :
         prepare_plans(*imported.graph, prepare_for_quantizing(imported, options))) {
      plans.emplace(plan.node, std::move(plan));
    }
    // One node of the model may have become several.
    std::vector<LayerChoice> layers;
    std::map<std::string, size_t> places;
    for_each_node(*imported.graph, [&](Node& node) {
      const bool multiplies = node.op().is_any<Conv, MatMul, BlockMatMul, Attention>() &&
                              is_float(node.output().dtype());
      if (!multiplies && !looks_up_a_table(node)) return;
      const Origin& origin = node.origin();
      const auto [place, is_new] = places.try_emplace(origin.name, layers.size());
      if (is_new)
        layers.push_back({origin.name, origin.op_type, is_exempt(node, options.quantize)});
      const auto plan = plans.find(&node);
      if (plan == plans.end() || !node.input(1).constant()) return;
      LayerChoice& layer = layers[place->second];
      layer.is_quantized |= plan->second.summary.reason.empty();
      add_times(node, plan->second.treatment == LayerPlan::Treatment::kDynamic, layer);
    });
    return layers;
  });
}

}  // namespace kiln
