#include "run/layer_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "support/text.h"

namespace kiln::tool {
namespace {

constexpr size_t kSlowestLayers = 10;

double median(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::string kernel_text(const LayerTime& layer) {
  return layer.kernel + (layer.details.is_portable ? " *" : "");
}

/// The columns that both tables begin with.
Row timing_cells(const LayerTime& layer, double total) {
  const double rate = layer.details.operations / layer.own_seconds / 1e9;
  return {duration_text(layer.own_seconds), fmt::format("{:.1f}%", 100 * layer.own_seconds / total),
          layer.details.operations > 0 && layer.own_seconds > 0 ? fmt::format("{:.1f}", rate) : "",
          std::to_string(layer.calls), kernel_text(layer)};
}

void sort_by_time(std::vector<LayerTime>& layers) {
  std::ranges::stable_sort(layers, std::greater(), &LayerTime::own_seconds);
}

std::vector<LayerTime> totals_by_kernel(const std::vector<LayerTime>& layers) {
  std::vector<LayerTime> totals;
  for (const LayerTime& layer : layers) {
    auto sum = std::ranges::find(totals, kernel_text(layer), kernel_text);
    if (sum == totals.end()) {
      sum = totals.insert(
          sum, {.kernel = layer.kernel, .details = {.is_portable = layer.details.is_portable}});
    }
    sum->calls += layer.calls;
    sum->own_seconds += layer.own_seconds;
    sum->details.operations += layer.details.operations;
  }
  sort_by_time(totals);
  return totals;
}

}  // namespace

std::vector<LayerTime> time_layers(const Package& package, RunnerOptions options,
                                   std::span<const Datum> inputs, size_t runs) {
  // Details take time, so they come from a run of their own.
  std::vector<LayerTime> layers;
  std::map<uintptr_t, size_t> positions;
  const Trace detailed({.user_events = false, .max_events = SIZE_MAX, .details = true});
  options.trace = detailed;
  Runner(package, options).run_in_order(inputs);
  for (const Trace::Event& event : detailed.events()) {
    const Trace::Event::Details details = event.details.value_or(Trace::Event::Details());
    const auto [position, is_new] = positions.emplace(event.instruction, layers.size());
    if (is_new)
      layers.push_back({.node = event.name,
                        .kernel = event.category,
                        .layer = event.layer,
                        .details = {details.type, 0, details.is_portable}});
    layers[position->second].details.operations += details.operations;
    ++layers[position->second].calls;
  }
  detailed.clear();

  const Trace trace({.user_events = false, .max_events = SIZE_MAX});
  options.trace = trace;
  const Runner runner(package, options);
  runner.run_in_order(inputs);
  // One more entry takes any instruction that only a later run reaches, as after a random branch.
  std::vector whole(layers.size() + 1, std::vector<double>(runs));
  std::vector own = whole;
  for (size_t run = 0; run < runs; ++run) {
    trace.clear();
    runner.run_in_order(inputs);
    std::vector<size_t> enclosing;
    for (const Trace::Event& event : trace.events()) {
      const auto found = positions.find(event.instruction);
      const size_t index = found == positions.end() ? layers.size() : found->second;
      const double seconds = std::chrono::duration<double>(event.duration).count();
      enclosing.resize(event.depth);
      if (!enclosing.empty()) own[enclosing.back()][run] -= seconds;
      enclosing.push_back(index);
      own[index][run] += seconds;
      whole[index][run] += seconds;
    }
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    layers[i].own_seconds = std::max(median(own[i]), 0.0);
    layers[i].seconds = median(whole[i]);
  }
  return layers;
}

void print_layer_times(std::vector<LayerTime> layers) {
  double total = 1e-12;
  for (const LayerTime& layer : layers) total += layer.own_seconds;
  std::vector<Row> rows = {{"Time", "Share", "GFLOP/s", "Calls", "Kernel"}};
  for (const LayerTime& sum : totals_by_kernel(layers)) rows.push_back(timing_cells(sum, total));
  print_table(">>>>~", std::move(rows));

  sort_by_time(layers);
  rows = {{"Time", "Share", "GFLOP/s", "Calls", "Kernel", "Result", "Slowest layers"}};
  for (const LayerTime& layer : std::span(layers).first(std::min(layers.size(), kSlowestLayers))) {
    Row& row = rows.emplace_back(timing_cells(layer, total));
    row.insert(row.end(), {layer.details.type, layer.node});
  }
  fmt::print("\n");
  print_table(">>>>~~~", std::move(rows));
  if (std::ranges::any_of(layers, [](const LayerTime& each) { return each.details.is_portable; })) {
    fmt::print("* A portable kernel, which is not tuned.\n");
  }
}

}  // namespace kiln::tool
