#include "compiler/quantize/quantize.h"

#include <algorithm>

#include "common/base/interrupt.h"
#include "common/op_defs/blocks.h"
#include "common/op_defs/elementwise.h"
#include "compiler/ir/walk.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/fold_affine.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/stored_weights.h"
#include "compiler/quantize/blocks.h"
#include "compiler/quantize/layers.h"
#include "compiler/quantize/weight_only.h"
#include "kernels/portable/kernels.h"

namespace kiln {
namespace {

using Treatment = LayerPlan::Treatment;

void require_one_of(std::string_view option, std::optional<DType> dtype,
                    std::initializer_list<DType> allowed) {
  if (!dtype || std::ranges::count(allowed, *dtype) > 0) return;
  std::string list;
  for (const DType& choice : allowed) {
    list += list.empty() ? "" : &choice + 1 == allowed.end() ? " or " : ", ";
    list += dtype_name(choice);
  }
  fail("the quantization option '{}' must be {}, not {}", option, list, dtype_name(*dtype));
}

void check(const QuantizeOptions& options) {
  using enum DType;
  require_one_of("precision", options.precision, {kInt8, kInt16});
  require_one_of("bias_precision", options.bias_precision, {kInt8, kInt16, kInt32});
  require_one_of("weights", options.weights, {kFloat16, kBfloat16, kInt8, kInt4});
  require_one_of("tables", options.tables, {kUint8, kUint4});
  if (options.block_size < 2 || options.block_size > kMaxSize) {
    fail("the quantization option 'block_size' cannot be {}", options.block_size);
  }
  const bool is_percentile = options.percentile > 50 && options.percentile <= 100;
  if (!is_percentile) {
    fail("the quantization option 'percentile' must be above 50 and at most 100, not {}",
         options.percentile);
  }
  if (options.calibration != Calibration::kPercentile &&
      options.percentile != QuantizeOptions().percentile) {
    fail("the quantization option 'percentile' has no effect unless 'calibration' is percentile");
  }
  if (asks_for_blocks(options) &&
      (options.block_size % kActivationBlock != 0 || options.precision != kInt8)) {
    fail(
        "with integer weights and dynamic activations, 'block_size' must be a multiple of {} and "
        "'precision' int8",
        kActivationBlock);
  }
  if (options.activations == Activations::kStatic && !options.profile) {
    fail("static activations need a profile; make one with `kiln profile`");
  }
}

Values widen_half_weights(Node& node) {
  return node.op().as<Cast>() && is_stored_weight(node.output())
             ? fold_with(portable::kernels(), node)
             : Values();
}

/// Throws one error that lists the layers with this treatment, if there are any.
void refuse_all(const std::vector<LayerPlan>& plans, Treatment treatment,
                std::string_view heading) {
  constexpr int kMaxListed = 20;
  std::string list;
  int count = 0;
  for (const LayerPlan& plan : plans) {
    if (plan.treatment != treatment || ++count > kMaxListed) continue;
    list += fmt::format("\n  {}: {}", plan.node->origin().text(), plan.summary.reason);
  }
  if (count > kMaxListed) list += fmt::format("\n  and {} more", count - kMaxListed);
  if (count > 0) fail("{}:{}", heading, list);
}

}  // namespace

bool quantizes(const QuantizeOptions& options) {
  return options.profile || options.activations != Activations::kAuto || options.weights ||
         options.tables || options.assert_all_quantized;
}

void refuse_idle_options(const QuantizeOptions& options, bool loses_precision) {
  const auto require_default = [&](std::string_view name, auto member, bool has_effect,
                                   std::string_view need) {
    if (has_effect || options.*member == QuantizeOptions().*member) return;
    if (quantizes(options))
      fail("the quantization option '{}' has no effect without {}", name, need);
    fail("the quantization option '{}' has no effect, since nothing is to be quantized; give {}",
         name, need);
  };
  using Options = QuantizeOptions;
  const bool is_static = options.profile != nullptr;
  const bool is_integer = is_static || options.activations != Activations::kAuto;
  const bool rounds_weights = is_integer || (options.weights && !is_float(*options.weights));
  require_default("schema", &Options::schema, is_static, "a profile");
  require_default("bias_precision", &Options::bias_precision, is_static, "a profile");
  require_default("calibration", &Options::calibration, is_static, "a profile");
  require_default("percentile", &Options::percentile, is_static, "a profile");
  require_default("correct_bias", &Options::correct_bias, is_static, "a profile");
  require_default("precision", &Options::precision, is_integer, "a profile or dynamic activations");
  require_default("per_channel", &Options::per_channel, rounds_weights,
                  "a profile, dynamic activations or integer weights");
  require_default("block_size", &Options::block_size,
                  options.weights == DType::kInt4 || asks_for_blocks(options),
                  "int4 weights, or int8 weights with dynamic activations");
  require_default("float_kinds", &Options::float_kinds, loses_precision,
                  "a way to quantize, or bfloat16");
  require_default("float_layers", &Options::float_layers, loses_precision,
                  "a way to quantize, or bfloat16");
}

std::vector<LayerPlan> prepare_plans(Graph& graph, const QuantizeOptions& options) {
  check(options);
  for_each_graph(graph, [&](Graph& part) {
    if (options.profile || options.weights || options.activations == Activations::kDynamic) {
      rewrite(part, {widen_half_weights});
    }
    fold_affine(part);
    simplify(part);
  });
  return plan_layers(graph, options);
}

void quantize_graph(Graph& graph, const QuantizeOptions& options) {
  const std::vector<LayerPlan> plans = prepare_plans(graph, options);
  refuse_all(plans, Treatment::kRefused,
             "these layers cannot be quantized, and stay in float only if float_layers names them");
  if (options.assert_all_quantized) {
    refuse_all(plans, Treatment::kFloat, "all layers were to be quantized, but these are not");
  }
  StaticActivations activations(options);
  if (options.profile) activations.round_between_layers(graph, plans);
  for (const LayerPlan& plan : plans) {
    poll_interrupt();
    if (plan.treatment == Treatment::kBlocks) continue;
    with_context([origin = plan.node->origin()] { return origin.text(); },
                 [&] { quantize_layer(plan, options, activations); });
  }
  quantize_in_blocks(plans, options);
  if (options.activations == Activations::kDynamic) {
    for_each_graph(graph, [&](Graph& part) { round_inputs_of_blocks(part, options); });
  }
  quantize_tables(graph, options);
  for_each_graph(graph, &remove_dead_code);
}

}  // namespace kiln
