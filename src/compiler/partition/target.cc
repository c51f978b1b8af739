#include "compiler/partition/target.h"

#include <algorithm>
#include <tuple>

#include "common/op_defs/trace.h"
#include "compiler/ir/structure.h"
#include "compiler/yaml/fields.h"

namespace kiln::partition {
namespace {

bool needs_no_kernel(const Node& node) {
  const Op& op = node.op();
  return op.as<Input>() || op.as<Constant>() || op.as<Return>() || op.as<TracePoint>();
}

bool can_lower(const Backend& backend, const Node& node) {
  if (needs_no_kernel(node) || backend.supports(node)) return true;
  if (!node.op().has_decomposition()) return false;
  const std::unique_ptr<Graph> trial = node.graph().new_region();
  Values inputs;
  for (const Value input : node.inputs()) {
    inputs.push_back(!input             ? input
                     : input.constant() ? trial->add_constant(*input.constant())
                                        : trial->add_input(input.type()));
  }
  node.op().decomposed(inputs);
  return std::ranges::all_of(*trial, [&](const Node& each) { return can_lower(backend, each); });
}

}  // namespace

std::optional<std::string> Target::refusal(const Node& node) const {
  if (needs_no_kernel(node)) return std::nullopt;
  if (!filter.admits(node)) return "the device file rules that kind of node out";
  const Backend& backend = *backends[kFast];
  if (!can_lower(backend, node)) return backend.why_unsupported(node);
  for (const auto& region : node.regions()) {
    for (const Node& inner : *region) {
      if (const std::optional<std::string> why = refusal(inner)) {
        return fmt::format("it holds {}, and {}", inner.origin().text(), *why);
      }
    }
  }
  return std::nullopt;
}

bool Target::shares_executables_with(const Target& other) const {
  const auto setting = [](const BackendOption& option) {
    return std::pair(yaml::folded(option.key.name), option.value);
  };
  return spec.backend == other.spec.backend &&
         std::ranges::equal(spec.options, other.spec.options, {}, setting, setting);
}

bool Target::is_like(const Target& other) const {
  const auto speed = [](const Roofline& each) {
    return std::tuple(each.threads, each.perf.sram_capacity, each.perf.peak_compute,
                      each.perf.dram_bandwidth, each.perf.sram_bandwidth);
  };
  return shares_executables_with(other) && filter == other.filter &&
         speed(roofline) == speed(other.roofline);
}

DevicePerf perf_of(const DeviceSpec& spec, const Backend& backend, int threads) {
  const DevicePerf own = backend.perf(spec.index, threads);
  return {spec.memory.value_or(own.memory > 0 ? own.memory : kUnlimited),
          spec.sram_capacity.value_or(own.sram_capacity),
          spec.peak_compute.value_or(own.peak_compute),
          spec.dram_bandwidth.value_or(own.dram_bandwidth),
          spec.sram_bandwidth.value_or(own.sram_bandwidth),
          spec.link_bandwidth.value_or(own.link_bandwidth)};
}

}  // namespace kiln::partition
