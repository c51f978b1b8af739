#include <algorithm>

#include "compiler/frontend/errors.h"
#include "compiler/frontend/loop_builder.h"
#include "compiler/frontend/onnx/operators/containers.h"
#include "compiler/frontend/onnx/scope.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/containers.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend::onnx {
namespace {

Values inputs_from(const NodeContext& node, int first) {
  Values values;
  for (int i = first; i < node.input_count(); ++i) values.push_back(node.input(i));
  return values;
}

Values import_body(const NodeContext& node, Region& body, const Values& arguments) {
  Values results = node.scope().import_subgraph(node, "body", body, arguments);
  if (std::ranges::count(results, Value()) > 0) fail("its body leaves out one of its outputs");
  return results;
}

/// The iteration as a size, so that slices at it can have a static shape.
Value iteration_as_size(Value iteration, Value limit) {
  if (known_sizes(iteration)) return iteration;
  const std::optional<Dims> known = limit ? known_sizes(limit) : std::nullopt;
  const int64_t count =
      known ? std::clamp<int64_t>(known->front().range().max, 1, kMaxSize) : kMaxSize;
  Graph& graph = iteration.graph();
  const Dim size = graph.new_size("the iteration", {0, count - 1});
  graph.add_all(ReadSizes{{{size}}}, {iteration});
  return size_scalar(graph, size);
}

/// A body gets its counter and its condition as scalars, or as vectors of one if it declares them
/// so. `rank` is for a body that declares none.
Value as_declared(const NodeContext& node, size_t position, Value scalar, int rank) {
  const AttributeProto* body = node.attribute("body");
  if (body && body->graph && position < body->graph->inputs.size()) {
    const auto& shape = body->graph->inputs[position].type.shape;
    if (shape) rank = shape->empty() ? 0 : 1;
  }
  return with_rank(scalar, rank);
}

/// ONNX says to ignore the body's condition if the loop is given none. But onnxscript writes
/// `for ... break` so, and ONNX Runtime obeys it.
Values import_loop(const NodeContext& node) {
  LoopStart start{.condition = node.optional_input(1), .carried = inputs_from(node, 2)};
  if (node.optional_input(0)) start.limit = as_index(node.input(0), "the trip count");
  const int condition_rank = start.condition ? start.condition.rank() : 0;
  const auto iterate = [&](Region& body, Value iteration, const Values& carried) {
    Values arguments = {
        as_declared(node, 0, iteration_as_size(iteration, start.limit), 0),
        as_declared(node, 1, scalar(body.graph(), 1, DType::kBool), condition_rank)};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Values results = import_body(node, body, arguments);
    if (results.empty()) fail("its body has no outputs");
    return LoopStep{results.front(), {results.begin() + 1, results.end()}};
  };
  return build_loop(node.scope().region(), start, iterate);
}

/// An attribute with an entry for each of `count` tensors, which are 0 by default.
Ints per_tensor(const NodeContext& node, std::string_view name, size_t count) {
  Ints values = node.get_ints(name, Ints(count, 0));
  if (values.size() != count) {
    fail("attribute '{}' must have {} entries, but has {}", name, count, values.size());
  }
  return values;
}

struct ScanInputs {
  Values states;
  Values tensors;
};

ScanInputs split_scan_inputs(const NodeContext& node, const Values& inputs) {
  const auto count = node.get<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) {
    fail("attribute 'num_scan_inputs' is {}, but it has {} inputs", count, inputs.size());
  }
  return {{inputs.begin(), inputs.end() - count}, {inputs.end() - count, inputs.end()}};
}

Dim common_size(const Values& tensors, const Ints& axes, std::string_view what) {
  const Dim size = tensors[0].dim(axes[0]);
  for (size_t i = 1; i < tensors.size(); ++i) {
    tensors[0].graph().require(Relation::kEqual, size, tensors[i].dim(axes[i]), what);
  }
  return size;
}

/// The final states, and then the outputs stacked along axis 0.
Values scan(const NodeContext& node, Region& outer, const ScanInputs& inputs, const Dim& length,
            const Ints& axes, const Ints& backward) {
  const LoopStart start{.limit = size_scalar(outer.graph(), length), .carried = inputs.states};
  return build_loop(outer, start, [&](Region& body, Value iteration, const Values& states) {
    Values arguments = states;
    for (size_t i = 0; i < inputs.tensors.size(); ++i) {
      const Value index =
          backward[i] != 0 ? size_scalar(body.graph(), length - 1) - iteration : iteration;
      arguments.push_back(gather(body.localize(inputs.tensors[i]), index, axes[i]));
    }
    return LoopStep{{}, import_body(node, body, arguments)};
  });
}

/// At opset 8 every tensor has a batch axis in front, and each sample may have its own length.
Values import_batched_scan(const NodeContext& node) {
  const Value lengths = node.optional_input(0);
  const Values inputs = inputs_from(node, 1);
  const ScanInputs whole = split_scan_inputs(node, inputs);
  const size_t count = whole.tensors.size();
  const Ints backward = per_tensor(node, "directions", count);
  const Dim batch = common_size(inputs, Ints(inputs.size(), 0), "the batch sizes");
  const Dim longest = common_size(whole.tensors, Ints(count, 1), "the lengths of the scan inputs");

  const LoopStart start{.limit = size_scalar(node.graph(), batch)};
  return build_loop(node.scope().region(), start, [&](Region& body, Value index, const Values&) {
    const auto sample_of = [&](Value x) { return gather(body.localize(x), index, 0); };
    Values sample;
    for (const Value input : inputs) sample.push_back(sample_of(input));
    Dim length = longest;
    if (lengths) {
      length = read_sizes(as_index(sample_of(lengths), "a sample's length")).front();
      body.graph().require(Relation::kAtMost, 0, length,
                           "a sample's length cannot be negative, but is {b}");
      body.graph().require(Relation::kAtMost, length, longest, "a sample's length and the inputs'");
    }
    Values results =
        scan(node, body, split_scan_inputs(node, sample), length, Ints(count, 0), backward);
    for (Value& output : std::span(results).subspan(whole.states.size())) {
      Dims after(output.rank(), 0);
      after[0] = longest - output.dim(0);
      output = pad(output, Dims(output.rank(), 0), after);
    }
    return LoopStep{{}, results};
  });
}

Values import_scan(const NodeContext& node) {
  if (node.opset() < 9) return import_batched_scan(node);
  const ScanInputs inputs = split_scan_inputs(node, node.inputs());
  const Ints axes = per_tensor(node, "scan_input_axes", inputs.tensors.size());
  const Dim length = common_size(inputs.tensors, axes, "the lengths of the scan inputs");
  Values results = scan(node, node.scope().region(), inputs, length, axes,
                        per_tensor(node, "scan_input_directions", inputs.tensors.size()));

  const std::span outputs = std::span(results).subspan(inputs.states.size());
  const Ints output_axes = per_tensor(node, "scan_output_axes", outputs.size());
  const Ints backward = per_tensor(node, "scan_output_directions", outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value& y = outputs[i];
    if (backward[i] != 0) y = slice(y, 0, length - 1, length, -1);
    Ints perm = axis_range(1, y.rank());
    perm.insert(perm.begin() + normalize_axis(output_axes[i], y.rank()), 0);
    y = transpose(y, perm);
  }
  return results;
}

Values import_sequence_map(const NodeContext& node) {
  Region& outer = node.scope().region();
  const Values inputs = node.inputs();
  const Value length = length_of(inputs[0], outer);
  for (const Value input : std::span(inputs).subspan(1)) {
    if (input.type().is_tensor()) continue;
    node.graph().add_all(Guard{true, "its sequences differ in length"},
                         {equal(length, length_of(input, outer))});
  }
  const LoopStart start{.limit = length, .collect = Loop::Collect::kInSequence};
  return build_loop(outer, start, [&](Region& body, Value index, const Values&) {
    Values arguments;
    for (const Value input : inputs) {
      const Value local = body.localize(input);
      arguments.push_back(local.type().is_tensor() ? local : item_at(local, index, body));
    }
    return LoopStep{{}, import_body(node, body, arguments)};
  });
}

}  // namespace

Operators loop_operators() {
  return {
      {"Loop", 1, import_loop},
      {"Scan", 8, import_scan},
      {"SequenceMap", 17, import_sequence_map},
  };
}

}  // namespace kiln::frontend::onnx
