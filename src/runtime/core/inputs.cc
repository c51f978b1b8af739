#include "runtime/core/inputs.h"

#include <algorithm>
#include <array>

#include "common/base/device_memory.h"
#include "common/base/shape.h"

namespace kiln {
namespace {

std::string_view kind_name(Kind kind) {
  static constexpr std::array kNames = {"a tensor", "a sequence", "a map", "a sequence of maps",
                                        "nothing"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string expected_shape(const Anchor& anchor) {
  std::string text;
  for (const Axis& axis : anchor.shape) {
    text += text.empty() ? "" : ", ";
    text += axis.size == Axis::kDynamic ? axis.name : std::to_string(axis.size);
  }
  return "[" + text + "]";
}

void check_elements(const Anchor& anchor, const TensorView& tensor, DType expected) {
  if (tensor.dtype != expected) {
    fail("input '{}' has type {}, but the model expects {}", anchor.name, dtype_name(tensor.dtype),
         dtype_name(expected));
  }
  if (tensor.size > 0 && !tensor.data) fail("input '{}' has no data", anchor.name);
}

void check_shape(const Anchor& anchor, IntsView shape) {
  const auto fits = [](const Axis& axis, int64_t size) {
    return axis.size == Axis::kDynamic || axis.size == size;
  };
  if (std::ranges::equal(anchor.shape, shape, fits)) return;
  fail("input '{}' has shape {}, but the model expects {}", anchor.name, shape_text(shape),
       expected_shape(anchor));
}

bool trains(const Metadata& metadata) {
  return std::ranges::count(metadata.programs, Program::Role::kSave, &Program::role) > 0;
}

/// Elsewhere the result shows whether its memory fits, but by then a training step has been taken.
void check_shape_ahead(const Anchor& anchor, const TensorView& memory) {
  if (std::ranges::equal(anchor.shape, memory.shape, {}, &Axis::size)) return;
  fail(
      "output '{}' has shape {}, but the memory given for it has {}; in training, the shape must "
      "be fixed and equal",
      anchor.name, expected_shape(anchor), shape_text(memory.shape));
}

/// `b` is a tensor.
bool overlap(const Datum& a, const Datum& b) {
  if (memory_of(a) != memory_of(b)) return false;
  const TensorView other = elements_of(b);
  const auto meets = [&](const TensorView& tensor) {
    const auto first = reinterpret_cast<uintptr_t>(tensor.data);
    const auto second = reinterpret_cast<uintptr_t>(other.data);
    return std::max(first, second) <
           std::min(first + tensor.byte_size(), second + other.byte_size());
  };
  return a.kind() == Kind::kTensor ? meets(elements_of(a))
                                   : std::ranges::any_of(a.items(), meets, view_of);
}

}  // namespace

void check_input(const Anchor& anchor, const Datum& datum) {
  if (datum.kind() == Kind::kNone && anchor.optional) return;
  if (datum.kind() != anchor.kind) {
    fail("input '{}' is {}, but the model expects {}", anchor.name, kind_name(datum.kind()),
         kind_name(anchor.kind));
  }
  if (anchor.kind == Kind::kTensor) {
    const TensorView tensor = elements_of(datum);
    check_elements(anchor, tensor, anchor.dtype);
    if (!anchor.optional) check_shape(anchor, tensor.shape);
  } else if (anchor.kind == Kind::kSequence) {
    for (const Tensor& item : datum.items()) check_elements(anchor, view_of(item), anchor.dtype);
  } else {
    check_elements(anchor, view_of(datum.items()[0]), anchor.key_dtype);
    check_elements(anchor, view_of(datum.items()[1]), anchor.dtype);
  }
}

void check_inputs(const Metadata& metadata, const Program& program, std::span<const Datum> inputs) {
  if (inputs.size() != program.inputs.size()) {
    std::vector<Anchor> anchors;
    for (const int anchor : program.inputs) anchors.push_back(metadata.anchors[anchor]);
    fail("{} inputs were given, but the model's are {}", inputs.size(), quoted_names(anchors));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_input(metadata.anchors[program.inputs[i]], inputs[i]);
  }
}

bool is_same_memory(const Datum& a, const Datum& b) {
  if (a.kind() != Kind::kTensor || b.kind() != Kind::kTensor) return false;
  const TensorView x = elements_of(a), y = elements_of(b);
  return x.data == y.data && x.size > 0 && memory_of(a) == memory_of(b) && x.dtype == y.dtype &&
         std::ranges::equal(x.shape, y.shape);
}

void check_output_memory(const Metadata& metadata, const Program& program,
                         std::span<const Datum> inputs, std::span<const Datum> outputs) {
  if (outputs.size() != program.outputs.size()) {
    fail("memory was given for {} outputs, but the model has {}", outputs.size(),
         program.outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].kind() != Kind::kTensor) continue;
    const Anchor& anchor = metadata.anchors[program.outputs[i]];
    const TensorView memory = elements_of(outputs[i]);
    if (anchor.kind != Kind::kTensor || anchor.optional || anchor.dtype == DType::kString) {
      fail("output '{}' is not a tensor of numbers, so it cannot use given memory", anchor.name);
    }
    if (memory.dtype != anchor.dtype) {
      fail("output '{}' has type {}, but the memory given for it has {}", anchor.name,
           dtype_name(anchor.dtype), dtype_name(memory.dtype));
    }
    if (trains(metadata)) check_shape_ahead(anchor, memory);
    if (memory.size > 0 && !memory.data) fail("the memory for output '{}' is null", anchor.name);
    const auto meets = [&](const Datum& other) { return overlap(other, outputs[i]); };
    const auto meets_part = [&](const Datum& input) {
      return meets(input) && !is_same_memory(input, outputs[i]);
    };
    if (std::ranges::any_of(inputs, meets_part) || std::ranges::any_of(outputs.first(i), meets)) {
      fail("the memory given for output '{}' overlaps an input or another output", anchor.name);
    }
  }
}

void check_output_shape(const std::string& name, const Datum& memory, const Datum& result) {
  const IntsView given = elements_of(memory).shape, shape = elements_of(result).shape;
  if (!std::ranges::equal(given, shape)) {
    fail("output '{}' has shape {}, but the memory given for it has {}", name, shape_text(shape),
         shape_text(given));
  }
}

void fill_output_memory(const std::string& name, const Datum& memory, const Datum& result) {
  check_output_shape(name, memory, result);
  copy_elements(result, memory);
}

std::string quoted_names(const std::vector<Anchor>& anchors) {
  std::string text;
  for (const Anchor& anchor : anchors) text += (text.empty() ? "'" : ", '") + anchor.name + "'";
  return text.empty() ? "none" : text;
}

}  // namespace kiln
