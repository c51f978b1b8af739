#include "compiler/driver/verify.h"

#include <map>

#include "common/op_defs/blocks.h"
#include "common/op_defs/quantize.h"
#include "compiler/backends/builtin.h"
#include "compiler/driver/accuracy.h"
#include "compiler/driver/comparer.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/partitioned.h"
#include "compiler/driver/pipeline.h"
#include "compiler/driver/quantization.h"
#include "compiler/ir/structure.h"
#include "compiler/ops/shape.h"
#include "kiln/io.h"

namespace kiln {
namespace {

/// A model's outputs, and the named tensors that it computes on the way.
struct NamedValues {
  /// In the order of computing.
  std::vector<std::string> names;
  /// Null for a name that several values have.
  std::map<std::string, Value> values;

  explicit NamedValues(const frontend::ImportedModel& model) {
    for (const Node& node : *model.graph) {
      if (node.op().as<Input>() || node.op().as<Constant>()) continue;
      for (const Value value : node.outputs()) {
        if (value.name().empty() || !value.type().is_tensor()) continue;
        // The same tensor may also survive in its own layout, which comes later.
        const Value earlier = find(value.name());
        const bool is_unique =
            !values.contains(value.name()) || (earlier && !earlier.name_perm().empty());
        set(value.name(), is_unique ? value : Value());
      }
    }
    for (size_t i = 0; i < model.output_names.size(); ++i) {
      set(model.output_names[i], model.graph->outputs()[i]);
    }
  }

  void set(const std::string& name, Value value) {
    if (values.insert_or_assign(name, value).second) names.push_back(name);
  }

  Value find(const std::string& name) const {
    const auto found = values.find(name);
    return found == values.end() ? Value() : found->second;
  }
};

/// Gives both models the same outputs: every named value that they have in common.
void expose_common_values(frontend::ImportedModel& reference, frontend::ImportedModel& candidate) {
  const NamedValues in_reference(reference);
  const NamedValues in_candidate(candidate);
  std::vector<std::string> names;
  Values reference_outputs;
  Values candidate_outputs;
  for (const std::string& name : in_reference.names) {
    if (!in_reference.find(name) || !in_candidate.find(name)) continue;
    names.push_back(name);
    reference_outputs.push_back(in_reference.find(name));
    const Value value = in_candidate.find(name);
    const bool is_transposed = value.name() == name && !value.name_perm().empty();
    candidate_outputs.push_back(is_transposed ? transpose(value, value.name_perm()) : value);
  }
  reference.graph->set_outputs(std::move(reference_outputs));
  candidate.graph->set_outputs(std::move(candidate_outputs));
  reference.output_names = candidate.output_names = names;
}

std::shared_ptr<Backend> reference_backend() {
  return make_backend({.backend = "reference"}, compiler_registry());
}

Package to_package(const frontend::ImportedModel& model, const Backend& backend) {
  return make_package(lower(model, backend));
}

NamedData run_reference(const frontend::ImportedModel& reference, const NamedData& feeds,
                        const VerifyOptions& options) {
  return Runner(to_package(reference, *reference_backend()),
                {.threads = 1, .plugins = options.compile.plugins})
      .run(feeds);
}

NamedData run_candidate(const Package& package, const NamedData& feeds,
                        const VerifyOptions& options) {
  return Runner(package, {.threads = options.threads, .plugins = options.compile.plugins})
      .run(feeds);
}

Verification compare(const frontend::ImportedModel& reference, const std::vector<Package>& packages,
                     const NamedData& inputs, const VerifyOptions& options) {
  const NamedData feeds = generate_inputs(packages.back(), inputs);
  const NamedData expected = run_reference(reference, feeds, options);
  Comparer comparer(options.tolerance);
  for (const Package& package : packages) {
    const NamedData actual = run_candidate(package, feeds, options);
    for (const Anchor& output : package.outputs()) {
      comparer.add(output.name, actual.at(output.name), expected.at(output.name));
    }
  }
  return comparer.result();
}

/// Whether its layers round what they read. A difference in the last bit may then round the other
/// way, and grow from layer to layer until it is as large as the rounding itself.
bool rounds_activations(const frontend::ImportedModel& model) {
  return std::ranges::any_of(*model.graph, [](const Node& node) {
    return node.origin().allows_bfloat16 ||
           node.op().is_any<Quantize, FakeQuantizeRows, BlockMatMul>();
  });
}

/// Names the quantized tensors, which are all that integer layers keep. Returns their names.
std::vector<std::string> name_quantized_values(Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph) {
    if (!node.op().as<Quantize>()) continue;
    if (node.output().name().empty()) {
      node.output().set_name(
          fmt::format("quantized tensor {}, at {}", names.size() + 1, node.origin().text()));
    }
    names.push_back(node.output().name());
  }
  return names;
}

/// Has all that reads an output of the reference read the candidate's value for it instead.
void restart_from(const NamedData& values, const frontend::ImportedModel& reference) {
  Graph& graph = *reference.graph;
  const Values outputs = graph.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Datum& given = values.at(reference.output_names[i]);
    if (!outputs[i].type().is_tensor() || outputs[i].is_invariant() ||
        !outputs[i].node().new_sizes().empty())
      continue;
    for (const Value::Use use : std::vector(outputs[i].uses())) {
      if (use.user->op().as<Return>()) continue;
      graph.insert_before(*use.user);
      graph.replace_input(*use.user, use.input,
                          reshape(graph.add_constant(given.tensor()), outputs[i].shape()));
    }
  }
  graph.insert_at_end();
}

/// Compares each tensor with what the reference makes of the candidate's own earlier tensors.
Verification compare_step_by_step(const frontend::ImportedModel& reference, const Package& exposed,
                                  const Package& unexposed,
                                  const std::vector<std::string>& quantized,
                                  const NamedData& inputs, const VerifyOptions& options) {
  // A few steps of 8 bits, as one step through a steep function can become.
  constexpr double kRoundingTolerance = 0.05;
  const NamedData feeds = generate_inputs(unexposed, inputs);
  const NamedData actual = run_candidate(exposed, feeds, options);
  restart_from(actual, reference);
  const NamedData expected = run_reference(reference, feeds, options);
  Comparer comparer(options.tolerance.value_or(kRoundingTolerance));
  for (const std::string& name : quantized) comparer.allow_rounding_in(name);
  for (const Anchor& output : exposed.outputs()) {
    comparer.add(output.name, actual.at(output.name), expected.at(output.name));
  }
  for (const auto& [name, output] : run_candidate(unexposed, feeds, options)) {
    comparer.add(name, output, actual.at(name));
  }
  return comparer.result();
}

/// Null unless the partitioner has a part in compiling it. Inner tensors would not fit the devices,
/// so only the outputs are compared.
std::optional<Verification> verify_partitioned(const std::function<frontend::ImportedModel()>& read,
                                               const NamedData& inputs,
                                               const VerifyOptions& options) {
  const Package package = make_package(compile_for_devices(read(), options.compile));
  if (package.partitions()[0].forecast.reason.empty()) return std::nullopt;
  const frontend::ImportedModel reference = read();
  optimize(*reference.graph, *reference_backend());
  VerifyOptions whole = options;
  if (!whole.tolerance && loses_precision(options.compile)) whole.tolerance = error_budget(options);
  return compare(reference, {package}, inputs, whole);
}

}  // namespace

Verification verify_backend(const std::function<frontend::ImportedModel()>& read_model,
                            const Backend& backend, const NamedData& inputs,
                            const VerifyOptions& options) {
  frontend::ImportedModel reference = read_model();
  frontend::ImportedModel candidate = read_model();
  const bool rounds = rounds_activations(reference);
  const std::vector<std::string> quantized = name_quantized_values(*reference.graph);
  name_quantized_values(*candidate.graph);
  optimize(*reference.graph, *reference_backend());
  optimize(*candidate.graph, backend);

  // Extra outputs come after the graph's passes, and so cannot hide their faults. They do change
  // how memory is shared, so the package is also run as a user would get it.
  const Package unexposed = to_package(candidate, backend);
  expose_common_values(reference, candidate);
  const Package exposed = to_package(candidate, backend);
  return rounds ? compare_step_by_step(reference, exposed, unexposed, quantized, inputs, options)
                : compare(reference, {exposed, unexposed}, inputs, options);
}

Verification verify(const ModelSource& model, const NamedData& inputs,
                    const VerifyOptions& options) {
  const std::shared_ptr<Backend> backend = make_backend(options.compile, compiler_registry());
  const auto read = [&] {
    frontend::ImportedModel imported = read_model(model, options.compile);
    skip_padding(*imported.graph, options.compile);
    return imported;
  };
  const auto check_kernels = [&](const NamedData& feeds) {
    return with_model_context(model, [&] {
      if (options.compile.devices || !backend->shares_host_memory()) {
        if (auto result = verify_partitioned(read, feeds, options)) return *std::move(result);
      }
      return verify_backend(read, *backend, feeds, options);
    });
  };
  if (!loses_precision(options.compile)) {
    if (options.max_error)
      fail("a budget for the error needs quantization options or a compute type");
    return check_kernels(inputs);
  }
  if (options.max_error && !(*options.max_error >= 0))
    fail("a budget must be 0 or more, not {}", *options.max_error);
  CompileOptions plain = options.compile;
  plain.quantize = {};
  plain.for_generation = false;
  const NamedData feeds =
      typical_inputs(compile(model, plain), inputs, options.compile.quantize.profile.get());
  Verification result = check_kernels(feeds);
  // A trained model is much less steady on noise than on its own data.
  VerifyOptions budgeted = options;
  if (inputs.empty() && !options.max_error) budgeted.max_error = 2 * error_budget(options);
  result.accuracy = measure_accuracy(model, feeds, budgeted);
  return result;
}

}  // namespace kiln
