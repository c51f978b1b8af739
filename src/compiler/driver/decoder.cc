#include "compiler/driver/decoder.h"

#include <algorithm>

#include "common/base/memory.h"
#include "common/op_defs/cpu/blocks.h"
#include "common/op_defs/cpu/int8.h"
#include "common/op_defs/gpu/ops.h"
#include "compiler/backends/builtin.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/host_compiler.h"
#include "compiler/driver/pipeline.h"
#include "compiler/driver/quantization.h"
#include "compiler/generation/step.h"
#include "compiler/ops/elementwise.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/widen.h"

namespace kiln {
namespace {

/// For a model whose folder does not say, and whose tables set no lower limit.
constexpr int64_t kUsualContext = 32768;
/// Masks are probed at the last position, which takes time and memory in proportion.
constexpr int64_t kLongestContext = 1 << 20;

bool is_decoder(const PackageContents& main) {
  const auto has_input = [&](auto is_wanted) {
    return std::ranges::any_of(main.programs[main.main_program()].inputs,
                               [&](int anchor) { return is_wanted(main.anchors[anchor].name); });
  };
  return has_input(generation::names_past) &&
         has_input([](const std::string& name) { return name.ends_with("input_ids"); });
}

void check_suits_generation(const CompileOptions& options) {
  const std::pair<bool, std::string_view> obstacles[] = {
      {options.backend != CompileOptions().backend &&
           compiler_registry().at(options.backend).is_host(),
       "for the reference backend"},
      {options.devices.has_value(), "for several devices"},
      {options.gradients || options.training, "with gradients"},
      {!options.replaceable.empty() || options.all_replaceable || !options.initializers.empty(),
       "with weights to replace"},
      {!options.dims.empty() || !options.input_shapes.empty() || !options.frozen_inputs.empty(),
       "with fixed sizes or frozen inputs"},
      {!options.for_generation, "with generation turned off"}};
  for (const auto& [is_met, text] : obstacles) {
    if (is_met) fail("it was compiled {}", text);
  }
}

bool rounds_activations(const Graph& graph) {
  return std::ranges::any_of(graph, [](const Node& node) {
    if (const auto* product = node.op().as<PackedBlockMatMul>()) return product->rounds_input;
    if (const auto* product = node.op().as<GpuBlockMatMul>()) return product->product.rounds_input;
    return node.op().is_any<PackedIntegerMatMul>();
  });
}

class DecoderCompiler {
 public:
  DecoderCompiler(const CompileOptions& options, const PackageContents& main, bool has_encoder)
      : options_(options), backend_(make_backend(options, compiler_registry())) {
    for (const Executable& executable : main.executables) {
      weights_.insert(weights_.end(), executable.constants.begin(), executable.constants.end());
    }
    // A profile describes the main program alone.
    options_.compute_type = compute_type_of(options);
    if (has_encoder && std::exchange(options_.quantize.profile, nullptr))
      options_.quantize.activations = Activations::kDynamic;
  }

  void compile_step(const ModelSource& file, Decoder& decoder) {
    frontend::ImportOptions importing = import_options(options_);
    inputs_.attach_to(importing);
    frontend::ImportedModel model = import(file, importing);
    remove_dead_code(*model.graph);
    inputs_.find_presents(model);
    const auto named = std::ranges::find(model.output_names, "logits");
    keep_outputs(model, {named == model.output_names.end() ? model.output_names[0] : *named});
    const auto is_half = [](const auto& past) { return past.input.dtype() == DType::kFloat16; };
    const bool has_half_cache = std::ranges::all_of(inputs_.pasts(), is_half);
    widen_half_floats(*model.graph);
    prepare(*model.graph);
    generation::build_step(model, inputs_, host_compiler(options_), decoder);
    decoder.step = finish(model, "step/");
    if (has_half_cache || rounds_activations(*model.graph)) decoder.cache_dtype = DType::kFloat16;
  }

  void compile_source(const ModelSource& file, Decoder& decoder) {
    frontend::ImportOptions importing = import_options(options_);
    importing.bind_input = generation::bind_for_source;
    frontend::ImportedModel model = import(file, importing);
    std::vector<std::string> names;
    for (const generation::StepInputs::Layer& layer : inputs_.layers(true)) {
      for (const std::string& past : {layer.keys->name, layer.values->name}) {
        names.push_back("present" + past.substr(std::min(past.find('.'), past.size())));
      }
    }
    keep_outputs(model, names);
    Values outputs = model.graph->outputs();
    for (Value& output : outputs) output = cast(output, DType::kFloat32);
    model.graph->set_outputs(outputs);
    decoder.source = finish(model, "source/");
  }

 private:
  frontend::ImportedModel import(const ModelSource& file, frontend::ImportOptions importing) const {
    importing.for_profile = false;
    importing.spills_weights = true;
    frontend::ImportedModel model = import_model(file, importing);
    model.graph->share_constants(weights_);
    model.metadata = {};
    model.varying_ranks.clear();
    return model;
  }

  static void keep_outputs(frontend::ImportedModel& model, const std::vector<std::string>& names) {
    Values outputs;
    for (const std::string& name : names) {
      const auto found = std::ranges::find(model.output_names, name);
      if (found == model.output_names.end()) fail("the decoder has no output '{}'", name);
      outputs.push_back(model.graph->outputs()[found - model.output_names.begin()]);
    }
    model.graph->set_outputs(std::move(outputs));
    model.output_names = names;
    remove_dead_code(*model.graph);
  }

  std::shared_ptr<const PackageContents> finish(const frontend::ImportedModel& model,
                                                std::string_view prefix) const {
    reduce_precision(model, options_);
    optimize(*model.graph, *backend_);
    auto contents = std::make_shared<PackageContents>(lower(model, *backend_));
    for (Executable& executable : contents->executables) executable.name.insert(0, prefix);
    return contents;
  }

  CompileOptions options_;
  std::shared_ptr<Backend> backend_;
  std::vector<Tensor> weights_;
  generation::StepInputs inputs_;
};

}  // namespace

std::optional<Decoder> compile_decoder(const ModelSource& model,
                                       const generation::ModelFolder* folder,
                                       const CompileOptions& options, const PackageContents& main) {
  const bool has_encoder = folder && (folder->step || folder->first_step);
  if (!has_encoder && !is_decoder(main)) return std::nullopt;
  Decoder decoder{.context_length = std::min(
                      (folder ? folder->context_length : std::nullopt).value_or(kUsualContext),
                      kLongestContext)};
  if (folder) {
    decoder.stop_tokens = folder->stop_tokens;
    decoder.start_tokens = folder->start_tokens;
  }
  try {
    check_suits_generation(options);
    if (has_encoder && !(folder->step && folder->first_step)) {
      fail(
          "its folder needs decoder_model_merged.onnx, or else both decoder_model.onnx and "
          "decoder_with_past_model.onnx");
    }
    DecoderCompiler compiler(options, main, has_encoder);
    compiler.compile_step(has_encoder ? ModelSource(*folder->step) : model, decoder);
    if (has_encoder != (decoder.source_width > 0)) {
      fail("{}", has_encoder ? "its decoder keeps no keys and values of the encoder's output"
                             : "it reads an encoder's output; compile the folder that holds both");
    }
    if (has_encoder) compiler.compile_source(*folder->first_step, decoder);
    return decoder;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    return Decoder{.refusal = error.what()};
  }
}

}  // namespace kiln
