#include "compiler/driver/partitioned.h"

#include <algorithm>

#include "common/base/integer.h"
#include "common/base/thread_pool.h"
#include "common/package/footprint.h"
#include "compiler/driver/jobs.h"
#include "compiler/driver/pipeline.h"
#include "compiler/partition/bounds.h"
#include "compiler/partition/planner.h"
#include "compiler/passes/recognize_bags.h"
#include "compiler/yaml/fields.h"
#include "kiln/operators.h"

namespace kiln {
namespace {

using partition::Assignment;
using partition::BackendOption;
using partition::Config;
using partition::DeviceSpec;
using partition::Target;

CompileOptions with_options(CompileOptions options, const Config& config,
                            const std::vector<BackendOption>& settings) {
  for (const auto& [key, value] : settings) {
    if (yaml::folded(key.name) != "favorsize") {
      config.fail_at(key.line, "unknown backend option '{}'; there is only favorSize", key.name);
    }
    options.favor_size = value;
  }
  return options;
}

void note_operators(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph) {
    names.insert(yaml::folded(node.origin().op_type));
    for (const auto& region : node.regions()) note_operators(*region, names);
  }
}

RunFootprint footprint_at(const std::map<std::string, int64_t>& symbols,
                          const Executable& executable) {
  return run_footprint(executable, [&](const std::string& meaning) {
    return symbols.contains(meaning) ? symbols.at(meaning) : 1;
  });
}

class Compiler {
 public:
  Compiler(const frontend::ImportedModel& model, const CompileOptions& options,
           const Registry& registry, Config config, const partition::SizeBounds& bounds)
      : model_(model),
        options_(options),
        registry_(registry),
        config_(std::move(config)),
        bounds_(bounds) {
    std::set<std::string> operators;
    for (const SupportedOperator& op : supported_operators()) {
      operators.insert(yaml::folded(op.name));
    }
    note_operators(*model.graph, operators);
    for (const DeviceSpec& spec : config_.devices) {
      targets_.push_back(
          {spec,
           {backend_for(spec, {}, partition::kFast), backend_for(spec, {}, partition::kSmall)},
           {config_, spec, operators}});
    }
    for (const partition::PartitionSpec& spec : config_.partitions) {
      with_options(options, config_, spec.options);
    }
  }

  bool first_device_runs_all() const {
    return std::ranges::none_of(
        *model_.graph, [&](const Node& node) { return targets_[0].refusal(node).has_value(); });
  }

  PackageContents compile() {
    // Only hosts have a kernel for bags, and only they run the loops that some bags come as.
    recognize_bag_loops(*model_.graph);
    if (std::ranges::all_of(config_.devices, &DeviceSpec::is_host)) recognize_bags(*model_.graph);
    for (Target& target : targets_) target.roofline = roofline_of(target);
    partition::Planner planner(planner_model(), config_, targets_);
    symbols_ = bounds_.by_meaning();
    while (true) {
      const std::vector<Assignment>& assignments = planner.assignments();
      partition::Pieces cut = planner.cut();
      std::vector<LoweredPart> parts = lower_pieces(assignments, cut.pieces);
      std::vector<partition::Load> loads;
      for (size_t i = 0; i < parts.size(); ++i) loads.push_back(weigh(assignments[i], parts[i]));
      if (!planner.confirm(loads)) continue;

      PackageContents contents = assemble(model_, std::move(parts), cut.outputs);
      for (int i = 0; i < std::ssize(assignments); ++i) add_copies(assignments[i], i, contents);
      return contents;
    }
  }

 private:
  bool has_device_file() const { return options_.devices.has_value(); }

  std::shared_ptr<Backend> backend_for(const DeviceSpec& device,
                                       const std::vector<BackendOption>& more,
                                       partition::Form form) const {
    const CompileOptions options =
        with_options(with_options(options_, config_, device.options), config_, more);
    // What a device file limits is memory, which larger weights take whenever they are made.
    const bool is_small = options.favor_size || form == partition::kSmall;
    return with_context([&] { return config_.place(device.line); },
                        [&] {
                          const BackendEntry& entry = registry_.at(device.backend);
                          return entry.make_backend(
                              entry, is_small ? LargerWeights::kNever : LargerWeights::kInPackage);
                        });
  }

  Roofline roofline_of(const Target& target) const {
    const DeviceSpec& spec = target.spec;
    const int hosts =
        std::max<int>(std::ranges::count_if(config_.devices, &DeviceSpec::is_host), 1);
    const int threads = spec.threads > 0      ? spec.threads
                        : !spec.cores.empty() ? static_cast<int>(spec.cores.size())
                                              : std::max(available_cores() / hosts, 1);
    Roofline roofline{partition::perf_of(spec, *target.backends[0], threads), threads,
                      [this](const Dim& size) { return bounds_.extent(size); }};
    if (!has_device_file()) roofline.perf.memory = partition::kUnlimited;
    for (const partition::PartitionSpec& part : config_.partitions) {
      for (const auto& [name, line] : part.in_sram) {
        const auto has_name = [&, &wanted = name](const Node& node) {
          return std::ranges::count(node.outputs(), wanted, &Value::name) > 0;
        };
        if (std::ranges::none_of(*model_.graph, has_name)) {
          config_.fail_at(line, "the optimized model has no tensor '{}'", name);
        }
        roofline.in_sram.insert(name);
      }
    }
    return roofline;
  }

  int first_weight() const {
    return static_cast<int>(model_.graph->inputs().size() - model_.weights.size());
  }

  /// Null unless the model's value is one.
  const frontend::Weight* weight_at(int value) const {
    const int index = value - first_weight();
    return index >= 0 && index < std::ssize(model_.weights) ? &model_.weights[index] : nullptr;
  }

  partition::Planner::Model planner_model() const {
    partition::Planner::Model model{.graph = *model_.graph, .node_names = model_.node_names};
    for (int value = first_weight(); weight_at(value); ++value) {
      model.weights.push_back(model_.graph->inputs()[value]);
      if (weight_at(value)->is_state) model.state.push_back(model.weights.back());
    }
    return model;
  }

  std::vector<LoweredPart> lower_pieces(const std::vector<Assignment>& assignments,
                                        std::vector<partition::Piece>& pieces) const {
    std::vector<std::string> names;
    for (const Assignment& each : assignments) names.push_back("partition '" + each.name + "'");
    std::vector<LoweredPart> parts(pieces.size());
    const int jobs = options_.jobs;
    run_jobs(names, jobs > 0 ? jobs : available_cores(), [&](int index) {
      const Assignment& each = assignments[index];
      const std::shared_ptr<Backend> backend = backend_for(
          config_.devices[each.part.devices[0]],
          each.spec ? each.spec->options : std::vector<BackendOption>(), each.part.form);
      const partition::Piece piece = std::move(pieces[index]);
      Indices state;
      for (int i = 0; i < std::ssize(piece.inputs); ++i) {
        if (weight_at(piece.inputs[i]) && weight_at(piece.inputs[i])->is_state) state.push_back(i);
      }
      optimize(*piece.graph, *backend);
      parts[index] = {{each.name}, lower(*piece.graph, *backend, state), piece.inputs};
    });
    return parts;
  }

  /// Fills in the part's description, and returns its memory and its inputs.
  partition::Load weigh(const Assignment& each, LoweredPart& part) const {
    const LoweredGraph& lowered = part.lowered;
    const RunFootprint run = footprint_at(symbols_, lowered.main);
    Forecast& forecast = part.partition.forecast;
    forecast = {.weight_bytes = static_cast<uint64_t>(constant_bytes(lowered.main)),
                .output_bytes = static_cast<uint64_t>(run.results),
                .reason = each.reason};
    int64_t inputs = 0;
    for (size_t i = 0; i < run.arguments.size(); ++i) {
      const bool is_weight =
          i >= lowered.main_inputs.size() || weight_at(part.inputs[lowered.main_inputs[i]]);
      (is_weight ? forecast.weight_bytes : forecast.input_bytes) += run.arguments[i];
      if (!is_weight && run.arguments[i] > 0) ++inputs;
    }

    const int contexts = config_.contexts * each.part.replicas;
    int64_t working =
        checked_mul(contexts, forecast.input_bytes + run.results + run.activations + each.scratch);
    for (const auto& [executable, weights] : lowered.loads) {
      const DeviceSpec& device = config_.devices[each.part.devices[0]];
      if (each.part.devices.size() > 1 && !device.is_host) {
        fail(
            "partition '{}' cannot be copied onto other GPUs, since its weights are replaceable "
            "or are widened at load",
            each.name);
      }
      // A host reads the weights that it is given where they lie.
      const RunFootprint load = footprint_at(symbols_, executable);
      int64_t passing = load.activations;
      for (const int64_t bytes : load.arguments) passing += device.is_host ? 0 : bytes;
      forecast.weight_bytes += constant_bytes(executable);
      working = std::max(working, passing);
    }
    part.partition.memory_bytes = forecast.weight_bytes + working;
    place(each, 0, part.partition);
    return {static_cast<int64_t>(part.partition.memory_bytes), contexts * inputs};
  }

  void place(const Assignment& each, size_t copy, Partition& partition) const {
    const DeviceSpec& device = config_.devices[each.part.devices[copy]];
    partition.device = device.name;
    partition.backend = device.backend;
    partition.placement = {device.index,
                           device.cores,
                           device.threads,
                           static_cast<uint64_t>(device.memory.value_or(0)),
                           has_device_file() ? config_.contexts * each.part.replicas : 0,
                           each.spec ? each.spec->threads : 0};
    partition.forecast.seconds = each.seconds[copy];
  }

  void add_copies(const Assignment& each, int original, PackageContents& contents) const {
    for (size_t copy = 1; copy < each.part.devices.size(); ++copy) {
      Partition partition = contents.partitions[original];
      place(each, copy, partition);
      partition.name += "@" + partition.device;
      partition.copy_of = original;
      partition.forecast.reason = fmt::format("a copy of '{}'", each.name);
      contents.partitions.push_back(std::move(partition));
    }
  }

  const frontend::ImportedModel& model_;
  const CompileOptions& options_;
  const Registry& registry_;
  Config config_;
  const partition::SizeBounds& bounds_;
  std::vector<Target> targets_;
  /// The bound of each symbol, by its meaning.
  std::map<std::string, int64_t> symbols_;
};

Config with_host_behind(const Backend& backend) {
  return {.devices = {{.name = backend.device(), .backend = backend.name()},
                      {.name = kHost, .backend = CompileOptions().backend, .is_host = true}},
          .strategy = partition::Strategy::kSupport};
}

}  // namespace

PackageContents compile_for_devices(const frontend::ImportedModel& model,
                                    const CompileOptions& options, const Registry& registry) {
  const std::optional<DeviceFile>& devices = options.devices;
  if (options.jobs < 0) fail("jobs is {}, and cannot be negative", options.jobs);
  if (devices && options.backend != CompileOptions().backend) {
    fail("the device file names the backends, so '{}' cannot be chosen as well", options.backend);
  }
  const std::shared_ptr<Backend> backend = make_backend(options, registry);
  const bool may_cut = devices || !backend->shares_host_memory();
  const partition::SizeBounds bounds(*model.graph, options.max_dims);
  if (may_cut) prepare(*model.graph);
  if (devices) {
    const auto is_limited = [](const DeviceSpec& device) { return device.memory.has_value(); };
    if (std::ranges::any_of(config_of(*devices).devices, is_limited))
      bounds.require_bounded_inputs();
    return Compiler(model, options, registry, config_of(*devices), bounds).compile();
  }
  if (may_cut) {
    Compiler compiler(model, options, registry, with_host_behind(*backend), bounds);
    if (!compiler.first_device_runs_all()) return compiler.compile();
  }
  optimize(*model.graph, *backend);
  PackageContents contents = lower(model, *backend);
  if (!options.max_dims.empty()) {
    const Call& call = contents.plans[contents.main_program()].calls[0];
    const Executable& main = contents.executables[call.executable];
    const RunFootprint run = footprint_at(bounds.by_meaning(), main);
    contents.partitions[0].memory_bytes = constant_bytes(main) + run.activations + run.results;
  }
  return contents;
}

}  // namespace kiln
