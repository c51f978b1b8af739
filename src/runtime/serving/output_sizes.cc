#include "runtime/serving/output_sizes.h"

#include "common/base/shape.h"

namespace kiln::serving {
namespace {

int merge_lengths(int a, int b) {
  if (a == TracedSize::kNoLength || a == b) return b;
  return b == TracedSize::kNoLength ? a : TracedSize::kUnknown;
}

/// Appends the shapes of the call's results to `shapes`, which has those of the execution plan's
/// values.
void trace_call(const Executable& executable, const Call& call, std::vector<TracedShape>& shapes) {
  Ints values;
  std::vector<int> lengths;
  for (const SizeRegister& size : executable.sizes) {
    values.push_back(size.constant);
    const bool is_constant = size.op == SizeRegister::Op::kConstant;
    lengths.push_back(is_constant ? TracedSize::kNoLength : TracedSize::kUnknown);
  }

  const Routine& routine = executable.routines[0];
  for (const Routine::Binding& binding : routine.bindings) {
    const TracedShape& shape = shapes[call.arguments[binding.argument]];
    if (binding.axis >= std::ssize(shape)) continue;
    values[binding.size] = shape[binding.axis].value;
    lengths[binding.size] = shape[binding.axis].length;
  }
  for (const int index : routine.entry.computed) {
    const SizeRegister& size = executable.sizes[index];
    lengths[index] =
        merge_lengths(merge_lengths(lengths[size.a], lengths[size.b]), lengths[size.c]);
    try {
      values[index] = evaluate(size, values);
    } catch (const Error&) {
      values[index] = -1;
    }
  }

  for (const int result : routine.results) {
    TracedShape& shape = shapes.emplace_back();
    for (const int size : executable.buffers[result].shape) {
      shape.push_back({values[size], lengths[size]});
    }
  }
}

}  // namespace

std::vector<TracedShape> trace_output_sizes(const PackageContents& contents,
                                            std::vector<TracedShape> inputs) {
  const ExecutionPlan& plan = contents.plans[contents.main_program()];
  std::vector<TracedShape> shapes = std::move(inputs);
  shapes.resize(shapes.size() + plan.reads.size());
  for (const Call& call : plan.calls) {
    trace_call(contents.executables[call.executable], call, shapes);
  }
  std::vector<TracedShape> outputs;
  for (const int value : plan.outputs) outputs.push_back(shapes[value]);
  return outputs;
}

}  // namespace kiln::serving
