#include "compiler/frontend/onnx/inputs.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "compiler/frontend/errors.h"
#include "compiler/frontend/onnx/tensor_proto.h"
#include "kiln/metadata.h"

namespace kiln::frontend::onnx {
namespace {

using TypeForm = TypeProto::Form;
using Dimensions = std::vector<TypeProto::Dimension>;

/// What exporters write, in any case, for an axis that they know nothing about.
constexpr std::string_view kPlaceholders[] = {"none",    "null", "unk", "unknown",
                                              "dynamic", "any",  "var", "dynamicdimension"};

bool is_placeholder(std::string_view name) {
  std::string lower;
  for (const unsigned char c : name) lower += static_cast<char>(std::tolower(c));
  return std::ranges::none_of(lower, [](unsigned char c) { return std::isalpha(c) != 0; }) ||
         std::ranges::count(kPlaceholders, lower) > 0;
}

const TypeProto& element_of(const TypeProto& proto) {
  if (!proto.element) fail("its type does not say what it holds");
  return *proto.element;
}

void check_rank(size_t rank) {
  if (rank > kMaxRank) fail("its rank is {}, and the limit is {}", rank, kMaxRank);
}

void check_size(int64_t size) {
  if (size < 0 || size > kMaxSize) fail("the size {} is not between 0 and {}", size, kMaxSize);
}

/// Whether the sizes agree wherever both are fixed.
bool fits(const Type& declared, const Ints& shape) {
  return !declared.ranked || std::ranges::equal(declared.shape, shape, [](const Dim& a, int64_t b) {
    return a == Type::kVaries || b == Axis::kDynamic || a == b;
  });
}

std::string declared_text(const Type& type) {
  Type shown = type;
  for (Dim& size : shown.shape) {
    if (size == Type::kVaries) size = Dim::symbol(0, "?");
  }
  return shown.text();
}

template <class Options>
void check_known(const Options& options, const std::vector<std::string>& known,
                 std::string_view what) {
  for (const auto& option : options) {
    if (std::ranges::count(known, option.first) > 0) continue;
    fail("the model has no {} named '{}'; it has {}", what, option.first,
         known.empty() ? "none" : quoted_list(known));
  }
}

class InputBuilder {
 public:
  InputBuilder(Graph& graph, const ImportOptions& options) : graph_(graph), options_(options) {}

  Value add(const ValueInfoProto& info) {
    const std::string name(info.name);
    Type type = declared_type(info.type);
    if (options_.bind_input) return options_.bind_input(graph_, name, type);
    if (const auto given = options_.input_shapes.find(name); given != options_.input_shapes.end()) {
      apply_shape(given->second, type);
    }
    const auto frozen = options_.frozen_inputs.find(name);
    if (!type.is_tensor()) {
      if (frozen == options_.frozen_inputs.end()) return graph_.add_input(type, name);
      fail("only a tensor can be frozen, and this is {}", declared_text(type));
    }
    const Dimensions written = info.type.shape.value_or(Dimensions(type.shape.size()));
    fix_axes(name, written, type.shape);
    if (frozen != options_.frozen_inputs.end()) return freeze(type, frozen->second);
    if (!type.ranked) {
      throw NeedsSpecialization(
          fmt::format(
              "the model does not give its rank; pass --shape {}=... (input_shapes in the API)",
              name),
          {.shapes = {name}});
    }
    UnbackedSymbols sizes = name_axes(name, written, type.shape);
    return graph_.add_input(type, name, std::move(sizes));
  }

  void check_dims() const {
    for (const auto& [name, size] : options_.dims) {
      if (!used_dims_.contains(name))
        check_known(std::array{std::pair(name, size)}, axis_names_, "dynamic axis");
    }
  }

  FixedAxes fixed_axes;

 private:
  static std::string positional_name(const std::string& input, size_t axis) {
    return fmt::format("{}:{}", input, axis);
  }

  static std::string axis_name(const std::string& input, const Dimensions& written, size_t axis) {
    const std::string_view param = written[axis].param;
    return param.empty() ? positional_name(input, axis) : std::string(param);
  }

  static void apply_shape(const Ints& shape, Type& type) {
    check_rank(shape.size());
    if (!fits(type, shape)) {
      fail("the shape {} does not fit the model's {}", shape_text(shape), declared_text(type));
    }
    type.shape.resize(shape.size(), Type::kVaries);
    type.ranked = true;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == Axis::kDynamic) continue;
      check_size(shape[axis]);
      type.shape[axis] = shape[axis];
    }
  }

  void fix_axes(const std::string& input, const Dimensions& written, Dims& shape) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (written[axis].value >= 0) continue;
      const std::string name = axis_name(input, written, axis);
      if (std::ranges::count(axis_names_, name) == 0) axis_names_.push_back(name);
      for (const std::string& key : {name, positional_name(input, axis)}) {
        const auto fixed = options_.dims.find(key);
        if (fixed == options_.dims.end()) continue;
        check_size(fixed->second);
        if (shape[axis] != Type::kVaries && shape[axis] != fixed->second) {
          fail("axis {} is given two sizes, {} and {}", axis, shape[axis].text(), fixed->second);
        }
        shape[axis] = fixed->second;
        used_dims_.insert(key);
        fixed_axes[{input, axis}] = name;
      }
    }
  }

  UnbackedSymbols name_axes(const std::string& input, const Dimensions& written, Dims& shape) {
    UnbackedSymbols sizes;
    Ints fixed;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != Type::kVaries) {
        fixed.push_back(shape[axis].offset());
        continue;
      }
      const std::string_view param = written[axis].param;
      const bool is_declared =
          !options_.ignore_axis_names && !is_placeholder(param) &&
          std::ranges::count(written, param, &TypeProto::Dimension::param) == 1;
      shape[axis] = graph_.facts().new_symbol(axis_name(input, written, axis),
                                              fmt::format("axis {} of input '{}'", axis, input), {},
                                              is_declared);
      sizes.symbols.push_back(shape[axis]);
    }
    checked_element_count(fixed);
    return sizes;
  }

  Value freeze(const Type& type, const Tensor& tensor) {
    check_rank(tensor.shape().size());
    if (tensor.dtype() != type.dtype || !fits(type, tensor.shape())) {
      fail("it is frozen to {}{}, but the model expects {}", dtype_name(tensor.dtype()),
           shape_text(tensor.shape()), declared_text(type));
    }
    return graph_.add_constant(tensor.clone());
  }

  Graph& graph_;
  const ImportOptions& options_;
  std::vector<std::string> axis_names_;
  std::set<std::string> used_dims_;
};

}  // namespace

Type declared_type(const TypeProto& proto) {
  if (proto.form == TypeForm::kUnknown) fail("its type is missing, or is an opaque type");
  if (proto.form == TypeForm::kTensor) {
    Type type{.dtype = dtype_from_onnx(proto.data_type), .ranked = proto.shape.has_value()};
    for (const auto& size : proto.shape.value_or(Dimensions())) {
      if (size.value >= 0) check_size(size.value);
      type.shape.emplace_back(std::max(size.value, Type::kVaries));
    }
    check_rank(type.shape.size());
    return type;
  }
  Type type = declared_type(element_of(proto));
  if (proto.form == TypeForm::kOptional && !type.optional) {
    type.optional = true;
  } else if (proto.form == TypeForm::kSequence && type.is_tensor()) {
    type.kind = Kind::kSequence;
  } else if (proto.form == TypeForm::kSequence && type.kind == Kind::kMap && !type.optional) {
    type.kind = Kind::kMapSequence;
  } else if (proto.form == TypeForm::kMap && type.is_tensor()) {
    type = {type.dtype, {}, Kind::kMap, false, false, dtype_from_onnx(proto.data_type)};
  } else {
    fail("a container that holds {} is not supported", declared_text(type));
  }
  return type;
}

FixedAxes define_model_inputs(Scope& scope, const ImportOptions& options) {
  const GraphProto& graph = scope.model().graph();
  std::set<std::string_view> initialized;
  for (const TensorProto& initializer : graph.initializers) initialized.insert(initializer.name);

  std::vector<const ValueInfoProto*> inputs;
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const ValueInfoProto& input : graph.inputs) {
    const std::string name(input.name);
    // An initializer that is listed as an input is a default, which only freezing overrides.
    if (initialized.contains(name) && !options.frozen_inputs.contains(name)) continue;
    if (name.empty()) fail("an input of the model has no name");
    if (!seen.insert(input.name).second) fail("the model has two inputs named '{}'", name);
    inputs.push_back(&input);
    names.push_back(name);
  }
  check_known(options.frozen_inputs, names, "input");
  check_known(options.input_shapes, names, "input");

  InputBuilder builder(scope.region().graph(), options);
  for (const ValueInfoProto* input : inputs) {
    with_context([&] { return fmt::format("input '{}'", input->name); },
                 [&] { scope.define(input->name, builder.add(*input)); });
  }
  builder.check_dims();
  return builder.fixed_axes;
}

}  // namespace kiln::frontend::onnx
