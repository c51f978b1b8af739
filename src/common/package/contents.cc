#include "common/package/contents.h"

#include <algorithm>

#include "common/base/shape.h"
#include "common/package/checksum.h"

namespace kiln {
namespace {

/// As much of a value's type as does not depend on sizes.
struct Form {
  DType dtype = DType::kFloat32;
  size_t rank = 0;
  bool is_container = false;
  bool operator==(const Form&) const = default;
};

template <class T>
T& at(std::span<T> table, int index) {
  if (index < 0 || index >= std::ssize(table)) fail("index {} is out of range", index);
  return table[index];
}

/// Follows the forms of the values through a program, and so into and out of the variables.
void check_plan(const PackageContents& contents, const Program& program, const ExecutionPlan& plan,
                std::span<std::optional<Form>> variables) {
  std::vector<Form> values;
  const auto value = [&](int index) { return at(std::span(values), index); };
  const auto of_anchor = [&](int index) {
    const Anchor& anchor = at(std::span(contents.anchors), index);
    if (anchor.rank_varies) return Form{anchor.dtype, 0, true};
    return Form{anchor.dtype, anchor.shape.size(), anchor.optional || anchor.kind != Kind::kTensor};
  };
  for (const int input : program.inputs) values.push_back(of_anchor(input));
  for (const int variable : plan.reads) {
    if (!at(variables, variable)) fail("it reads a variable that nothing has loaded");
    values.push_back(*variables[variable]);
  }
  for (const Call& call : plan.calls) {
    at(std::span(contents.partitions), call.partition);
    const Executable& executable = at(std::span(contents.executables), call.executable);
    const auto of_buffer = [&](int index) {
      const Buffer& buffer = executable.buffers[index];
      return Form{buffer.dtype, buffer.shape.size(), buffer.is_container};
    };
    const Routine& routine = executable.routines[0];
    if (!std::ranges::equal(call.arguments, routine.arguments, {}, value, of_buffer)) {
      fail("it does not match executable '{}'", executable.name);
    }
    for (const int result : routine.results) values.push_back(of_buffer(result));
  }
  if (!std::ranges::equal(plan.outputs, program.outputs, {}, value, of_anchor) ||
      plan.writes.size() != plan.written.size()) {
    fail("it does not match its outputs");
  }
  for (size_t i = 0; i < plan.writes.size(); ++i) {
    at(variables, plan.writes[i]) = value(plan.written[i]);
  }
}

}  // namespace

std::optional<int> PackageContents::find_program(Program::Role role) const {
  const auto found = std::ranges::find(programs, role, &Program::role);
  return found == programs.end() ? std::nullopt : std::optional<int>(found - programs.begin());
}

bool PackageContents::is_replaced_by(const std::string& name, const Tensor& value) const {
  if (const std::optional<int> load = find_program(Program::Role::kLoad)) {
    for (const int index : programs[*load].inputs) {
      const Anchor& anchor = anchors[index];
      if (anchor.name != name) continue;
      Ints shape;
      for (const Axis& axis : anchor.shape) shape.push_back(axis.size);
      if (value.dtype() == anchor.dtype && value.shape() == shape) return true;
      fail("weight '{}' is {}{}, but the package expects {}{}", name, dtype_name(value.dtype()),
           shape_text(value.shape()), dtype_name(anchor.dtype), shape_text(shape));
    }
  }
  const auto fixed = fixed_weights.find(name);
  if (fixed == fixed_weights.end()) {
    if (name.starts_with(kOptimizerPrefix)) return false;
    fail("the package has no replaceable weight '{}'; --replaceable chooses them when compiling",
         name);
  }
  if (fixed->second == tensor_checksum(value)) return false;
  fail("weight '{0}' is compiled in, and cannot be replaced; recompile with --replaceable '{0}'",
       name);
}

void check_plans(const PackageContents& contents) {
  const std::vector<Program>& programs = contents.programs;
  const bool is_in_order = std::ranges::adjacent_find(programs, std::ranges::greater_equal(),
                                                      &Program::role) == programs.end();
  if (!is_in_order || !contents.find_program(Program::Role::kMain) ||
      contents.plans.size() != programs.size()) {
    fail("the package's programs are malformed");
  }
  for (const Partition& partition : contents.partitions) {
    constexpr int kMostContexts = 1 << 12;
    if (partition.copy_of >= std::ssize(contents.partitions) ||
        partition.placement.contexts > kMostContexts) {
      fail("partition '{}' is malformed", partition.name);
    }
  }
  size_t writes = 0;
  for (const ExecutionPlan& plan : contents.plans) writes += plan.writes.size();
  if (static_cast<size_t>(contents.variable_count) > writes)
    fail("one of its weights is never loaded");

  std::vector<std::optional<Form>> variables(contents.variable_count);
  for (size_t i = 0; i < programs.size(); ++i) {
    with_context([&] { return fmt::format("program '{}' is malformed", programs[i].name); },
                 [&] { check_plan(contents, programs[i], contents.plans[i], variables); });
  }
}

}  // namespace kiln
