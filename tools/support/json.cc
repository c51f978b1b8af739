#include "support/json.h"

#include <nlohmann/json.hpp>

#include "support/text.h"

namespace kiln::tool {
namespace {

using Json = nlohmann::ordered_json;

/// Bytes of a name that are not UTF-8 become U+FFFD.
std::string to_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json describe(const Anchor& anchor) {
  Json shape;
  if (anchor.kind == Kind::kTensor) shape = Json::array();
  for (const Axis& axis : anchor.shape) {
    shape.push_back(axis.size == Axis::kDynamic ? Json(axis.name) : Json(axis.size));
  }
  return {{"name", anchor.name},
          {"dtype", dtype_name(anchor.dtype)},
          {"shape", shape},
          {"type", type_text(anchor)},
          {"handle", anchor.handle},
          {"direction", anchor.direction == Anchor::Direction::kInput ? "input" : "output"},
          {"programs", anchor.programs},
          {"per_replica", anchor.per_replica},
          {"repeats", anchor.repeats},
          {"stays_on_host", anchor.stays_on_host}};
}

Json describe(const Program& program) {
  return {{"name", program.name},
          {"role", role_name(program.role)},
          {"inputs", program.inputs},
          {"outputs", program.outputs}};
}

Json describe(const Blob& blob) {
  return {{"kind", blob.kind_name()}, {"name", blob.name()}, {"bytes", blob.byte_size()}};
}

Json describe(const Partition& partition) {
  return {{"name", partition.name},
          {"device", partition.device},
          {"backend", partition.backend},
          {"memory_bytes", partition.memory_bytes},
          {"memory_limit", partition.placement.memory_limit},
          {"cores", partition.placement.cores},
          {"contexts", partition.placement.contexts},
          {"copy_of", partition.copy_of < 0 ? Json() : Json(partition.copy_of)},
          {"weight_bytes", partition.forecast.weight_bytes},
          {"input_bytes", partition.forecast.input_bytes},
          {"output_bytes", partition.forecast.output_bytes},
          {"predicted_ms", partition.forecast.seconds * 1e3},
          {"reason", partition.forecast.reason}};
}

Json describe(const DeviceUsage& usage) {
  return {{"name", usage.device}, {"peak_bytes", usage.peak_bytes}, {"runs", usage.runs}};
}

Json describe(const Layer& layer) {
  return {{"node", layer.node},       {"kernel", layer.kernel}, {"inputs", layer.inputs},
          {"outputs", layer.outputs}, {"type", layer.type},     {"partition", layer.partition}};
}

template <class T>
Json describe(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace

std::string package_json(const Package& package) {
  return to_text({{"inputs", describe(package.inputs())},
                  {"outputs", describe(package.outputs())},
                  {"anchors", describe(package.anchors())},
                  {"programs", describe(package.programs())},
                  {"blobs", describe(package.blobs())},
                  {"partitions", describe(package.partitions())},
                  {"plugins", package.plugins()},
                  {"layers", describe(package.layers())}});
}

std::string benchmark_json(const Package& package, const Benchmark& benchmark) {
  Json inputs = describe(package.inputs());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Datum& input = benchmark.inputs[i];
    if (input.kind() == Kind::kTensor) inputs[i]["shape"] = input.tensor().shape();
  }
  Json layers = describe(package.layers());
  for (Json& layer : layers) layer["median_ms"] = 0.0;
  Json inner_layers = Json::array();
  for (const LayerTime& time : benchmark.layers) {
    if (time.layer < 0) inner_layers.push_back({{"node", time.node}, {"kernel", time.kernel}});
    (time.layer < 0 ? inner_layers.back() : layers[time.layer])
        .update({{"median_ms", time.seconds * 1e3},
                 {"calls", time.calls},
                 {"result", time.details.type},
                 {"operations", time.details.operations},
                 {"portable", time.details.is_portable}});
  }
  const Benchmark::Latency& latency = benchmark.latency;
  return to_text(
      {{"inputs", inputs},
       {"threads", benchmark.threads},
       {"runs", benchmark.runs},
       {"latency_ms",
        {{"min", latency.min * 1e3},
         {"p50", latency.p50 * 1e3},
         {"p90", latency.p90 * 1e3},
         {"p99", latency.p99 * 1e3},
         {"max", latency.max * 1e3},
         {"mean", latency.mean * 1e3}}},
       {"runs_per_second", 1 / latency.mean},
       {"memory_bytes",
        {{"planned", benchmark.planned_bytes}, {"peak_resident", benchmark.peak_resident_bytes}}},
       {"devices", describe(benchmark.devices)},
       {"layers", layers},
       {"inner_layers", inner_layers}});
}

std::string blobs_json(const std::vector<Blob>& blobs) {
  return to_text({{"blobs", describe(blobs)}});
}

}  // namespace kiln::tool
