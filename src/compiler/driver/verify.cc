#include "compiler/driver/verify.h"

#include <map>

#include "compiler/backends/builtin.h"
#include "compiler/driver/comparer.h"
#include "compiler/driver/compile.h"
#include "compiler/driver/partitioned.h"
#include "compiler/driver/pipeline.h"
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

Verification compare(const frontend::ImportedModel& reference, const std::vector<Package>& packages,
                     const NamedData& inputs, const VerifyOptions& options) {
  const NamedData feeds = generate_inputs(packages.back(), inputs);
  const RunnerOptions runner{.threads = options.threads, .plugins = options.compile.plugins};
  const NamedData expected =
      Runner(to_package(reference, *reference_backend()), {.threads = 1, .plugins = runner.plugins})
          .run(feeds);
  Comparer comparer(options.tolerance);
  for (const Package& package : packages) {
    const NamedData actual = Runner(package, runner).run(feeds);
    for (const Anchor& output : package.outputs()) {
      comparer.add(output.name, actual.at(output.name), expected.at(output.name));
    }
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
  return compare(reference, {package}, inputs, options);
}

}  // namespace

Verification verify_backend(const std::function<frontend::ImportedModel()>& read_model,
                            const Backend& backend, const NamedData& inputs,
                            const VerifyOptions& options) {
  frontend::ImportedModel reference = read_model();
  optimize(*reference.graph, *reference_backend());
  frontend::ImportedModel candidate = read_model();
  optimize(*candidate.graph, backend);

  // Extra outputs come after the graph's passes, and so cannot hide their faults. They do change
  // how memory is shared, so the package is also run as a user would get it.
  const Package unexposed = to_package(candidate, backend);
  expose_common_values(reference, candidate);
  return compare(reference, {to_package(candidate, backend), unexposed}, inputs, options);
}

Verification verify(const ModelSource& model, const NamedData& inputs,
                    const VerifyOptions& options) {
  const std::shared_ptr<Backend> backend = make_backend(options.compile, compiler_registry());
  const auto read = [&] {
    frontend::ImportedModel imported = read_model(model, options.compile);
    skip_padding(*imported.graph, options.compile);
    return imported;
  };
  return with_model_context(model, [&] {
    if (options.compile.devices || !backend->shares_host_memory()) {
      if (auto result = verify_partitioned(read, inputs, options)) return *std::move(result);
    }
    return verify_backend(read, *backend, inputs, options);
  });
}

}  // namespace kiln
